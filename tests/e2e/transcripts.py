"""Types the commands of the manual's console blocks into one shell, and compares what they print with the page."""

import re
from dataclasses import dataclass
from pathlib import Path

from manual import files_of, tagged
from mpi_programs import MPI_ENV

END = "@@ end of a command, with status "
# Each column that depends on the machine or the moment, and what it must look like.
VARYING_COLUMNS = {
    "id": r"[0-9a-f]{12}",
    "age": r"\d+[sm]",
    "login": r"\d+ ms",
    "cores": r"\d+(/\d+)?",
    "memory": r"[\d.]+[KMGT](/[\d.]+[KMGT])?",
    "gpus": r"\d+(/\d+)?|-",
}


@dataclass
class Step:
    command: str
    output: str


def sections():
    """The first console block of each section that has any."""
    return list({str(block): block for block in reversed(tagged("console"))}.values())[::-1]


def steps_of(section):
    text = "".join(block.text for block in tagged("console") if str(block) == str(section))
    assert text.startswith("$ ")
    return [Step(*parts) for parts in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M)]


def save_files(cluster, page):
    for name, text in files_of(page).items():
        if "/" in name:
            cluster.run("mkdir", "-p", Path(name).parent).clean()
        cluster.write(name, text)


def start_typing(cluster, section):
    # Each command gets the status of the one before it, for `echo $?`.
    script = "exec 2>&1 </dev/null\n" + "".join(
        f'{step.command}\nstatus=$?; echo "{END}$status"; (exit $status)\n' for step in steps_of(section)
    )
    return cluster.start("bash", "-c", script, env=MPI_ENV)


def without_varying_cells(lines):
    headings, rows = [], []
    for line in lines:
        cells = re.split(r" {2,}", line.strip())
        if len(cells) > 1 and cells[0] in ("host", "id"):
            headings = cells
        elif len(cells) == len(headings):
            cells = [
                "..." if name in VARYING_COLUMNS and re.fullmatch(VARYING_COLUMNS[name], cell) else cell
                for name, cell in zip(headings, cells)
            ]
        rows.append("  ".join(cells) if headings else line)
    return rows


def comparable(step, output):
    """Leaves out only what differs from one run to the next."""
    if "--commands" in step.command:
        # A task runs wherever a slot frees first.
        output = re.sub(r"(task \d+ on )n\d+", r"\1...", output)
    if "--restarts" in step.command:
        # The other rank may have finished already.
        output = output.replace("; ending the other rank", "")
    # The daemon's own open files depend on the build, and PyTorch's notes on its version.
    output = re.sub(r"enough for \d+ ranks", "enough for ... ranks", output)
    output = re.sub(r"^\S+ \[Gloo\] Rank \d+ is connected .*\n", "", output, flags=re.M)
    lines = without_varying_cells(output.splitlines())
    if not step.command.startswith("plaunch ") or "--check" in step.command:
        return lines
    # plaunch's own lines keep their order, as do those of one tagged rank.
    own = [line for line in lines if line.startswith(("plaunch: ", "  "))]
    of_ranks = [line for line in lines if line not in own]
    return own + sorted(of_ranks, key=lambda line: line.split()[0] if line.startswith("[") else line)


def assert_as_shown(cluster, section, result, may_fail=False):
    """A command must succeed, unless the page goes on to show its status. Returns the statuses."""
    steps = steps_of(section)
    text = result.out.replace(str(cluster.home), "/home/tester")
    printed = re.findall(rf"(.*?){END}(\d+)\n", text, re.S)
    assert [comparable(step, output) for step, (output, _) in zip(steps, printed)] == [
        comparable(step, step.output) for step in steps
    ], text
    for step, (_, status), following in zip(steps, printed, [*steps[1:], None]):
        assert status == "0" or may_fail or (following and following.command == "echo $?"), step.command
    return [int(status) for _, status in printed]
