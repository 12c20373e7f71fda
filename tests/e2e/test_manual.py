"""The manual and the completions match the program, and no example of the manual is left without a test."""

import re
import subprocess

import pytest

from manual import BLOCKS, FILE_TAGS, NOT_EXAMPLES, PAGES, ROOT, RUN_TAGS, tagged
from terminal import Terminal


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?([a-zA-Z][a-z-]*)", text))


@pytest.mark.loopback
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_has_a_test_or_says_that_it_is_no_example(page):
    blocks = [block for block in BLOCKS if block.page == page.name]
    # The renderer also counts blocks that are indented, or fenced in another way.
    assert subprocess.check_output(["lowdown", "-Thtml", page], text=True).count("<pre>") == len(blocks)
    assert [block for block in blocks if block.tag not in RUN_TAGS | FILE_TAGS | NOT_EXAMPLES] == []
    assert [block for block in blocks if block.tag in NOT_EXAMPLES and re.search(r"^\$ ", block.text, re.M)] == []
    typed = " ".join(block.text for block in tagged("console") if block.page == page.name).split()
    for block in blocks:
        if block.tag in FILE_TAGS:
            assert block.saved_as and block.saved_as.split("/")[-1] in typed, block


@pytest.mark.loopback
def test_pages_refer_to_pages_that_exist_and_lead_to_the_guide():
    names = {page.stem for page in PAGES[1:]}
    assert set(re.findall(r"^\| \[.*\]\(man/(.*)\.md\)", PAGES[0].read_text(), re.M)) == names
    for page in PAGES[1:]:
        assert {".".join(each) for each in re.findall(r"\*\*(plaunch[a-z-]*)\*\*\((\d)\)", page.read_text())} <= names
    assert "**plaunch-guide**(7)" in (ROOT / "man/plaunch.1.md").read_text()


@pytest.mark.loopback
@pytest.mark.parametrize("program", ["plaunch", "plaunch-batch"])
def test_every_option_is_in_the_manual(cluster, program):
    in_help = options_in(cluster.run(program, "--help").clean().out) - {"name"}
    assert len(in_help) > 8
    assert in_help - options_in((ROOT / f"man/{program}.1.md").read_text()) == set()


def test_plaunch_ctls_commands_and_options_are_in_its_manual(cluster):
    text = cluster.run("plaunch-ctl", "--help").clean().out
    manual = (ROOT / "man/plaunch-ctl.1.md").read_text()
    commands = re.findall(r"^  ([a-z]+) ", text, re.M)
    assert len(commands) == 11 and [name for name in commands if f"\n`{name}` " not in manual] == []
    assert options_in(text) - options_in(manual) == set()


@pytest.mark.parametrize(
    "shell, setup",
    [
        (["bash", "--norc", "-i"], ". {}/bash-completion/completions/plaunch"),
        (["zsh", "-f", "-i"], "fpath=({}/zsh/vendor-completions $fpath); autoload compinit; compinit -u -D"),
    ],
)
def test_options_and_values_complete(cluster, shell, setup):
    terminal = Terminal(cluster, *shell)
    terminal.type(setup.format(cluster.state / "plaunch/share") + "; echo ready$((1 + 1))\n")
    terminal.expect("ready2")
    terminal.type("plaunch --tag-o\t--map-\tno\t-np 1 hostname\n")
    terminal.expect("[0@login] login")
    terminal.process.kill()


@pytest.mark.parametrize(
    "shell, setup",
    [
        (["bash", "--norc", "-i"], "for file in {}/bash-completion/completions/*; do . $file; done"),
        (["zsh", "-f", "-i"], "fpath=({}/zsh/vendor-completions $fpath); autoload compinit; compinit -u -D"),
    ],
)
def test_commands_pools_and_jobs_complete(cluster, shell, setup):
    cluster.run("plaunch-ctl", "start", "completed", "-H", "n1").clean()
    terminal = Terminal(cluster, *shell)
    terminal.type(setup.format(cluster.state / "plaunch/share") + "; export XDG_STATE_HOME=$PWD; echo ready$((1 + 1))\n")
    terminal.expect("ready2")
    terminal.type("plaunch --pool com\t--deta\t-np 1 sh -c 'exit 7'; echo started$((1 + 1))\n")
    terminal.expect("started2")
    terminal.type("plaunch-ctl wai\t\t; echo status=$?\n")
    terminal.expect("status=7")
    terminal.type("plaunch-ctl sto\tcom\t; echo stopped=$?\n")
    terminal.expect("stopped=0")
    terminal.process.kill()
