"""The manual's examples that show no output run, and its samples of JSON have the program's own form."""

import json
import re
import shutil

import pytest

from manual import ROOT, files_of, tagged
from mpi_programs import MPI_ENV, mpi_program
from pools import ctl  # noqa: F401

HOSTS = files_of("README.md")["hosts.txt"]
TOPOLOGY = ROOT / "tests/unit/launcher/two-package-4gpu.xml"
TRAIN = """import os
os.makedirs("ckpt", exist_ok=True)
open("ckpt/last", "w").close()
print(os.environ["MASTER_ADDR"])
"""


@pytest.mark.parametrize("line", [line for block in tagged("sh") for line in block.lines])
def test_a_command_runs(cluster, ctl, line):  # noqa: F811
    if re.search("sbatch|salloc|plaunch-batch", line) and not (cluster.state / "slurm").exists():
        pytest.skip("needs a testbed with --slurm")
    cluster.write("hosts.txt", HOSTS.replace("\n", " gpus=2\n") if "-pergpu" in line else HOSTS)
    cluster.write("tasks.txt", "echo one\necho two\n")
    cluster.write("train.py", TRAIN)
    cluster.write("node.xml", TOPOLOGY.read_text())
    for name in ("app", "server", "worker", "ocean", "ice"):
        shutil.copy(mpi_program("openmpi4"), cluster.work / name)
    out = cluster.sh(line, env=MPI_ENV).ok().out
    if "--detach" in line:
        out = ctl("attach", out.strip()).ok().out
    if re.search(r"\./(app|server|ocean)", line) and not re.search("--dry-run|--print", line):
        # A batch job writes to a file of its own.
        out += "".join(file.read_text() for file in cluster.work.glob("slurm-*.out"))
        ranks = [(int(rank), int(size)) for rank, size in re.findall(r"rank=(\d+) size=(\d+)", out)]
        assert ranks and sorted(ranks) == [(rank, len(ranks)) for rank in range(len(ranks))]
    else:
        assert out
    if "--collect " in line:
        assert sorted(path.parts[-3] for path in cluster.work.glob("collected/*/ckpt/last")) == ["n1", "n2"]
    if "--keep " in line:
        cluster.sh(re.sub(r"--keep \S+", "--keep 0", line), env=MPI_ENV).ok()


@pytest.mark.parametrize("block", tagged("session"), ids=str)
def test_a_session_runs(cluster, ctl, block):  # noqa: F811
    cluster.write("hosts.txt", HOSTS)
    cluster.write("app", '#!/bin/sh\necho "rank $RANK"\n', 0o755)
    assert all(line.startswith("$ ") for line in block.lines)
    result = cluster.sh("\n".join(["set -e", *(line.removeprefix("$ ") for line in block.lines)]))
    assert "rank 1" in result.clean().lines and "rank 0" in result.lines


@pytest.mark.parametrize("block", tagged("hostfile"), ids=str)
def test_a_hostfile_is_read(cluster, block):
    hosts = 20 if block.page == "plaunch-hostfile.5.md" else len(block.lines)
    assert f"on {hosts} hosts" in cluster.plaunch("--dry-run", "-f", cluster.write("hosts", block.text), "true").ok().out


def report(cluster, _):
    topology = cluster.write("node.xml", TOPOLOGY.read_text())
    cluster.plaunch("-H", "n1", "--topology", topology, "--gpus-per-rank", 1, "--report", "report.json", "true").ok()
    return cluster.report()


def list_of_jobs(_, ctl):  # noqa: F811
    ctl("wait", ctl.detach("-np", 1, "true")).clean()
    return list(ctl.jobs().values())


def line_of_the_job_log(cluster, _):
    cluster.plaunch("--commands", cluster.write("tasks", "true\n"), "--joblog", "log").clean()
    return cluster.report("log")


WRITERS = {
    "plaunch.1.md: REPORT": report,
    "plaunch-ctl.1.md: COMMANDS": list_of_jobs,
    "plaunch-training.7.md: SWEEPS": line_of_the_job_log,
}


def assert_same_form(shown, real):
    if isinstance(shown, dict):
        assert sorted(shown) == sorted(real)
        for key in shown:
            assert_same_form(shown[key], real[key])
    elif isinstance(shown, list):
        assert_same_form(shown[0], real[0])
    elif None not in (shown, real):
        assert type(shown) is type(real)


@pytest.mark.parametrize("block", tagged("json"), ids=str)
def test_a_sample_of_json_has_the_real_keys_and_types(cluster, ctl, block):  # noqa: F811
    assert_same_form(json.loads(block.text), WRITERS[str(block)](cluster, ctl))
