"""The manual and the completions match the program."""

import re
import shutil
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV, mpi_program
from terminal import Terminal

ROOT = Path(__file__).parents[2]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?([a-zA-Z][a-z-]*)", text))


def examples():
    """The commands in the manual's sh blocks."""
    blocks = [
        block
        for page in [ROOT / "README.md", *sorted(ROOT.glob("man/*.md"))]
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
    ]
    return [
        line
        for block in blocks
        for line in block.replace("\\\n", "").splitlines()
        if re.search(r"\bplaunch(-batch)? ", line)
    ]


@pytest.mark.loopback
@pytest.mark.parametrize("program", ["plaunch", "plaunch-batch"])
def test_every_option_is_in_the_manual(cluster, program):
    in_help = options_in(cluster.run(program, "--help").clean().out) - {"name"}
    assert len(in_help) > 8
    assert in_help - options_in((ROOT / f"man/{program}.1.md").read_text()) == set()


@pytest.mark.parametrize("line", examples())
def test_every_example_runs(cluster, line):
    if re.search("sbatch|salloc|plaunch-batch", line) and not (cluster.state / "slurm").exists():
        pytest.skip("needs a testbed with --slurm")
    hosts = re.search(r"```hostfile\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    cluster.write("hosts.txt", hosts)
    cluster.write("tasks.txt", "echo one\necho two\n")
    cluster.write("train.py", "import os; print(os.environ['MASTER_ADDR'])")
    cluster.write("node.xml", (ROOT / "tests/unit/launcher/two-package-4gpu.xml").read_text())
    for name in ("app", "server", "worker"):
        shutil.copy(mpi_program("openmpi4"), cluster.work / name)
    out = cluster.sh(line, env=MPI_ENV).ok().out
    if re.search(r"\./(app|server)", line) and not re.search("--dry-run|--print", line):
        # A batch job writes to a file of its own.
        out += "".join(file.read_text() for file in cluster.work.glob("slurm-*.out"))
        ranks = [(int(rank), int(size)) for rank, size in re.findall(r"rank=(\d+) size=(\d+)", out)]
        assert ranks and sorted(ranks) == [(rank, len(ranks)) for rank in range(len(ranks))]
    else:
        assert out
    if "--keep " in line:
        cluster.sh(re.sub(r"--keep \S+", "--keep 0", line), env=MPI_ENV).ok()


def test_plaunch_ctls_commands_and_options_are_in_its_manual(cluster):
    text = cluster.run("plaunch-ctl", "--help").clean().out
    manual = (ROOT / "man/plaunch-ctl.1.md").read_text()
    commands = re.findall(r"^  ([a-z]+) ", text, re.M)
    assert len(commands) == 11 and [name for name in commands if f"\n`{name}` " not in manual] == []
    assert options_in(text) - options_in(manual) == set()


@pytest.mark.parametrize("page", ["README.md", "man/plaunch-ctl.1.md"])
def test_the_example_sessions_run(cluster, page):
    (session,) = re.findall(r"```session\n(.*?)```", (ROOT / page).read_text(), re.S)
    cluster.write("hosts.txt", "n1:2\nn2:2\n")
    cluster.write("app", '#!/bin/sh\necho "rank $RANK"\n', 0o755)
    result = cluster.sh("set -e\n" + session.replace("$ ", ""), env={"XDG_STATE_HOME": str(cluster.work)})
    assert "rank 1" in result.clean().lines and "rank 0" in result.lines


def test_the_hostfile_pages_example_is_read(cluster):
    text = re.search(r"```hostfile\n(.*?)```", (ROOT / "man/plaunch-hostfile.5.md").read_text(), re.S)[1]
    assert "on 20 hosts" in cluster.plaunch("--dry-run", "-f", cluster.write("hosts", text), "true").ok().out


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
