"""What plaunch tells of ranks that are stuck or were killed."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from cluster import wait_until
from mpi_programs import TOOLS

IS_CGROUP_1 = Path("/sys/fs/cgroup/memory").is_dir()


def stacks_of(job):
    """Asks a running job for its stacks, and ends it."""
    job.signal(signal.SIGQUIT)
    job.read_until("stacks, the rarest first")
    job.signal(signal.SIGTERM)
    return [line.strip() for line in job.finish().fails(143).err.splitlines() if line.startswith("  ")]


def test_quit_shows_the_ranks_and_the_job_goes_on(cluster):
    for tool in ("/usr/bin/eu-stack", "/usr/bin/gdb"):
        if os.path.exists(tool):
            cluster.replace_file("n2", tool, "")
    job = cluster.start("plaunch", "--stdin", "all", "-H", "n1:2,n2", "sh", "-c", "echo up; cat; true")
    job.read_lines(3)
    wait_until(lambda: cluster.states("cat") == ["S"] * 3, "the ranks to wait")
    job.signal(signal.SIGQUIT)
    lines = job.read_until("ranks 0-1: ")
    assert lines[1].split() == ["rank", "host", "state", "cpu", "memory", "silent", "for"]
    assert lines[4].split()[:3] == ["2", "n2", "sleeping"]
    assert lines[-2] == "  rank 2: no stack: none of eu-stack, gdb and py-spy is installed there"
    assert "read" in lines[-1]
    assert job.finish(b"on\n").clean().out == "on\n" * 3


@pytest.mark.parametrize("how", ["python3 train.py", "./train.py", "timeout 1h ./train.py", "./train.py; true"])
def test_py_spy_singles_out_a_python_rank_however_it_was_started(cluster, how):
    if not (TOOLS / "py-spy").exists():
        pytest.skip("py-spy comes from conda-forge, and micromamba was not there to install it")
    cluster.write("train.py", (Path(__file__).parent / "programs/stuck.py").read_text(), 0o755)
    path = f"PATH={TOOLS}/py-spy/bin:/usr/bin"
    job = cluster.start("plaunch", "-H", "n1:2,n2", "-x", path, "bash", "-c", how)
    job.read_lines(3)
    wait_until(lambda: cluster.states("pt_main_thread") == ["S"] * 3, "the ranks to wait")
    rarest, rest = stacks_of(job)
    assert rarest.startswith("rank 1: load (train.py:") and rest.startswith("ranks 0,2: step (train.py:")


def test_a_rank_that_waits_on_a_socket_is_not_taken_for_a_wrapper(cluster):
    script = "import socket, subprocess; subprocess.Popen(['sleep', '1000']); ends = socket.socketpair();"
    job = cluster.start("plaunch", "-H", "n1", "python3", "-uc", script + "print('up'); ends[0].recv(1)")
    job.read_lines(1)
    wait_until(lambda: cluster.states("python3") == ["S"], "the rank to wait")
    assert "recv" in stacks_of(job)[0]


@pytest.mark.parametrize(
    "scope, cause",
    [
        (0, "tracing it is not permitted"),
        (1, "Yama forbids tracing a program behind a wrapper; have the wrapper exec it"),
        (2, "Yama forbids tracing there (kernel.yama.ptrace_scope is 2)"),
    ],
)
def test_a_refusal_to_trace_is_explained_once(cluster, scope, cause):
    # The setting is a stand-in. The refusal is the kernel's own, for a program that its user cannot read.
    cluster.cover("n1", "/proc/sys/kernel")
    cluster.run("sh", "-c", f"cd /proc/sys/kernel && mkdir yama && echo {scope} >yama/ptrace_scope", on="n1").clean()
    cluster.write("sealed", Path(shutil.which("sleep")).read_bytes(), 0o111)
    job = cluster.sleepers("-np", 1, hosts=1, script="echo up; ./sealed 1000; true")
    wait_until(lambda: cluster.states("sealed") == ["S"], "the rank to wait")
    (line,) = stacks_of(job)
    assert line.startswith(f"rank 0: no stack: {cause}")


@pytest.fixture
def in_200_megabytes(cluster):
    """Runs plaunch in a memory cgroup."""
    group = Path("/sys/fs/cgroup", "memory" if IS_CGROUP_1 else "", f"plaunch-test-{time.monotonic_ns()}")
    try:
        group.mkdir()
        cluster.undo.callback(group.rmdir)
        (group / ("memory.limit_in_bytes" if IS_CGROUP_1 else "memory.max")).write_text("200M")
    except OSError as error:
        pytest.skip(f"needs a memory cgroup: {error}")
    yield lambda *argv: cluster.plaunch(*argv, preexec_fn=lambda: (group / "cgroup.procs").write_text("0"))
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")


def test_the_oom_killer_is_named(in_200_megabytes):
    in_200_megabytes("-np", 1, "tail", "/dev/zero").fails(
        137, "rank 0 on login was killed by", "the kernel's OOM killer"
    )


def test_the_oom_killer_is_named_behind_a_wrapper(in_200_megabytes):
    result = in_200_megabytes("-np", 1, "sh", "-c", "tail /dev/zero; exit")
    result.fails(137, "rank 0 on login exited with status 137 after the kernel's OOM killer")


def test_the_oom_killer_is_not_blamed_for_a_later_kill(cluster, in_200_megabytes):
    # The testbed hides the cgroup's own count of kills, and the host's would count other people's.
    if IS_CGROUP_1:
        cluster.cover("login", "/sys/fs/cgroup")
        cluster.root("login", "mkdir", "/sys/fs/cgroup/memory")
        cluster.mount("login", "-t", "cgroup", "-o", "memory", "cgroup", "/sys/fs/cgroup/memory")
    else:
        cluster.mount("login", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup")
    result = in_200_megabytes("-N", 1, "--commands", cluster.write("tasks", "exec tail /dev/zero\nkill -KILL $$\n"))
    result.fails(
        137, "task 0 on login was killed by the kernel's OOM killer", "task 1 on login was killed by SIGKILL\n"
    )


def test_a_host_whose_ranks_have_ended_is_not_waited_for(cluster):
    job = cluster.start("plaunch", "-H", "n1,n2,n3", "--radix", 1, "sh", "-c", "echo up; [ $RANK != 0 ] || cat")
    job.read_lines(3)
    wait_until(lambda: not cluster.processes("n2", "sh") + cluster.processes("n3", "sh"), "two ranks to end")
    job.signal(signal.SIGQUIT)
    lines = job.read_until("rank 0: ")
    assert job.finish(b"on\n").ok().out == "on\n"
    assert not any("did not answer" in line for line in lines)
