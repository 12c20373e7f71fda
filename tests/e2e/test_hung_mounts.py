"""A file system that stops answering is named in time, under each path that plaunch or a daemon touches."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from cluster import wait_until
from mpi_programs import mpi_program

slow = pytest.mark.extended


class Mount:
    """A real FUSE server on one host. The others have a plain folder with the same files there."""

    def __init__(self, cluster, host):
        if not os.access("/dev/fuse", os.W_OK):
            pytest.skip("needs /dev/fuse")
        if not shutil.which("unionfs"):
            pytest.skip("needs unionfs-fuse, which Debian 13 does not have")
        self.path = cluster.work / "nfs"
        cluster.sh("mkdir -p nfs/bin; cp /bin/echo nfs/bin/app; echo localhost > nfs/file").clean()
        options = "allow_other,attr_timeout=0,entry_timeout=0,negative_timeout=0"
        cluster.sh("cp -a nfs served").clean()
        cluster.cover(host, self.path)  # the server wants an empty folder
        # Unlike bindfs, this one is asked at every close, as an NFS server may be.
        server = ["unionfs", "-f", "-o", options, f"{cluster.work}/served=RW", self.path]
        self.server = cluster.start(*server, on=host, user="root")
        mounts = Path(f"/proc/{cluster.pid_of(host)}/mounts")
        wait_until(lambda: f"{self.path} fuse" in mounts.read_text() or self.server.process.poll() is not None, "the mount")
        assert self.server.process.poll() is None, self.server.finish().err
        cluster.undo.callback(cluster.root, host, "umount", "-l", "-c", self.path)
        cluster.mount(host, "-t", "fusectl", "fusectl", "/sys/fs/fuse/connections")
        line = [line for line in mounts.with_name("mountinfo").read_text().splitlines() if f"{self.path} " in line][-1]
        self.requests = cluster.path_on(host, f"/sys/fs/fuse/connections/{line.split()[2].partition(':')[2]}/waiting")

    def hang(self):
        """Between requests: once the server has taken one, not even SIGKILL ends the caller's wait, unlike with NFS."""
        threads = Path(f"/proc/{self.server.pid}/task")

        def stop_if_idle():
            self.server.signal(signal.SIGSTOP)
            wait_until(lambda: all(") T " in (each / "stat").read_text() for each in threads.iterdir()), "the stop")
            is_idle = int(self.requests.read_text()) == 0
            if not is_idle:
                self.server.signal(signal.SIGCONT)
            return is_idle

        wait_until(stop_if_idle, "the server to be idle")


@pytest.fixture
def mount(cluster):
    """Whatever is stuck in it may stay until it answers again, and must then go."""
    made = []

    def make(host, hung=True):
        made.append(Mount(cluster, host))
        if hung:
            made[-1].hang()
        return made[-1]

    yield make
    for each in made:
        each.server.signal(signal.SIGCONT)


@pytest.mark.parametrize(
    "line, path",
    [
        ("plaunch -hostfile nfs/file true", "nfs/file"),
        ("plaunch --output-filename nfs/d true", "nfs/d"),
        pytest.param("plaunch --rankfile nfs/file true", "nfs/file", marks=slow),
        pytest.param("plaunch --commands nfs/file", "nfs/file", marks=slow),
        pytest.param("plaunch --topology nfs/file true", "nfs/file", marks=slow),
        pytest.param("plaunch --preload nfs/file true", "nfs/file", marks=slow),
        pytest.param("plaunch --preload-binary nfs/bin/app", "nfs/bin/app", marks=slow),
        pytest.param("plaunch --report nfs/file true", "nfs/file", marks=slow),
        pytest.param("plaunch --log-file nfs/file true", "nfs/file", marks=slow),
        pytest.param("plaunch -H n1 --ssh-args '-F nfs/file' true", "nfs/file", marks=slow),
        pytest.param("plaunch -H n1 --ssh-args '-o UserKnownHostsFile=nfs/file' true", "nfs/file", marks=slow),
        pytest.param("PATH=$PWD/nfs/bin:$PATH $(command -v plaunch) -H n1 true", "nfs/bin/ssh", marks=slow),
        pytest.param("PBS_JOBID=1 PBS_NODEFILE=nfs/file plaunch true", "nfs/file", marks=slow),
        pytest.param("PWD=$PWD/nfs/bin plaunch true", "nfs/bin", marks=slow),
        pytest.param("TMPDIR=$PWD/nfs/bin plaunch true", "nfs/bin", marks=slow),
        pytest.param("HWLOC_XMLFILE=$PWD/nfs/file plaunch true", "nfs/file", marks=slow),
        pytest.param("XDG_STATE_HOME=$PWD/nfs plaunch --detach true", "nfs/plaunch", marks=slow),
        pytest.param("XDG_STATE_HOME=$PWD/nfs plaunch-ctl ps", "nfs/plaunch", marks=slow),
        pytest.param("plaunch-ctl start lab -hostfile nfs/file", "nfs/file", marks=slow),
        pytest.param("plaunch-ctl start lab --log-file nfs/file", "nfs/file", marks=slow),
    ],
)
def test_on_this_machine(cluster, mount, line, path):
    mount("login")
    cluster.sh(line, env={"PLAUNCH_OPT_LAUNCH_TIMEOUT": "1"}).fails(125, path, "within 1 s")


@pytest.mark.parametrize("how", ["wdir", pytest.param("path", marks=slow)])
def test_on_an_inner_host_whose_subtree_is_unharmed(cluster, mount, how):
    path = mount("n1").path / "bin"
    place = ["-wdir", path] if how == "wdir" else ["-x", f"PATH={path}:/usr/bin"]
    job = ["--launch-timeout", 3, "--radix", 1, *place, "-H", "n[1-3]", "hostname"]
    cause = f"n1 got no answer from {path}{'/hostname' * (how == 'path')} within 3 s\n"
    assert cluster.plaunch(*job).fails(125).err == f"plaunch: {cause}"
    result = cluster.plaunch("--skip-bad-hosts", *job).ok()
    assert (result.lines, result.err) == (["n2", "n3"], f"plaunch: skipping n1: {cause}")


@slow
def test_the_time_out_names_the_path_that_a_host_waits_for(cluster, mount):
    path = mount("n1").path
    cluster.plaunch("--timeout", 3, "-wdir", path / "bin", "-H", "n1", "true").fails(124, f"no answer from {path}/bin")


def test_an_interpreter_that_hangs_only_as_the_rank_starts(cluster, mount):
    path = mount("n1").path
    script = cluster.write("script", f"#!{path}/bin/app\n", 0o755)
    job = ["--launch-timeout", 3, "--heartbeat-timeout", 2, "--keep-going", "--radix", 1, "-H", "n1,n2", script]
    result = cluster.plaunch(*job).fails(125)
    assert result.out == f"{script}\n"
    assert result.err == f"plaunch: rank 0 on n1 got no answer from {script} within 3 s\n"


@slow
def test_the_temporary_folder_of_a_host(cluster, mount):
    cluster.write(cluster.home / ".bashrc", f"export TMPDIR={cluster.work}/nfs/bin\n")
    path = mount("n1").path
    job = ["--launch-timeout", 3, "-H", "n1"]
    cluster.plaunch(*job, "-x", "TMPDIR=/tmp", "--preload", cluster.write("data", "x"), "true").fails(125, f"{path}/bin")
    cluster.plaunch(*job, "-x", "TMPDIR=/tmp", mpi_program("openmpi4")).fails(125, f"n1 got no answer from {path}/bin")


@slow
def test_a_stack_tool_on_a_hung_path_does_not_stop_the_daemon(cluster, mount):
    path = mount("n1").path
    job = ["--heartbeat-timeout", 2, "--timeout", 2, "--stacks", "-x", f"PATH={path}/bin", "-H", "n1", "/bin/sleep", 99]
    assert "heartbeat" not in cluster.plaunch(*job).fails(124, "no stack: taking it took too long").err


MID_JOB = [
    ("--output-filename nfs/d", "", "nfs/d/rank.0/stdout"),
    pytest.param("--log-file nfs/log", "", "nfs/log", marks=slow),
    pytest.param("--report nfs/report", "", "nfs/report", marks=slow),
    pytest.param("", "> nfs/out", "nfs/out", marks=slow),
]


def start_and_hang(cluster, mount, options, redirection, script):
    nfs = mount("login", hung=False)
    rank = f"echo first; echo up >&2; until [ -e go ]; do sleep 0.1; done; echo second; {script}"
    job = cluster.start("bash", "-c", f"exec plaunch -H n1 {options} sh -c '{rank}' {redirection}")
    job.read_until("up")
    nfs.hang()
    cluster.write("go", "")
    return job


@pytest.mark.parametrize("options, redirection, path", MID_JOB)
def test_ctrl_c_works_when_a_mount_hangs_in_mid_job(cluster, mount, options, redirection, path):
    job = start_and_hang(cluster, mount, options, redirection, "touch said; sleep 1000")
    wait_until((cluster.work / "said").exists, "the rank to write")
    job.signal(signal.SIGINT)
    job.finish().fails(130, f"{path}")


@slow
@pytest.mark.parametrize("options, redirection, path", MID_JOB)
def test_a_mount_that_hangs_in_mid_job_ends_it_in_the_end(cluster, mount, options, redirection, path):
    result = start_and_hang(cluster, mount, f"--launch-timeout 1 {options}", redirection, "").finish()
    assert result.fails(125, path).out == ("" if redirection else "first\nsecond\n")


@slow
def test_a_mount_that_stalls_for_longer_than_the_launch_time_out_loses_nothing(cluster, mount):
    nfs = mount("login", hung=False)
    job = cluster.start("plaunch", "--launch-timeout", 2, "-np", 1, "--output-filename", "nfs/d", "sh", "-c", "echo up; cat")
    job.read_lines(1)
    nfs.hang()
    os.write(job.process.stdin.fileno(), b"more\n")
    assert job.read_lines(1, "stderr") == ["plaunch: still waiting for nfs/d/rank.0/stdout after 2 s"]
    nfs.server.signal(signal.SIGCONT)
    job.finish().clean()
    assert (cluster.work / "served/d/rank.0/stdout").read_text() == "up\nmore\n"


@pytest.mark.loopback
@pytest.mark.parametrize(
    "option, path",
    [("--output-filename=d", "d/rank.0/stdout"), ("--report=pipe", "pipe"), ("--topology=pipe", "pipe")],
)
def test_the_time_out_names_a_fifo_that_nobody_opens(cluster, option, path):
    cluster.sh(f"mkdir -p d/rank.0; mkfifo {path}").clean()
    cluster.plaunch("--timeout", 1, option, "-np", 1, "true").fails(124, "--timeout of 1 s", f"no answer from {path}")


@slow
def test_the_time_out_names_a_fifo_that_nobody_reads(cluster):
    line = "mkdir -p d/rank.0; mkfifo d/rank.0/stdout; exec 3<>d/rank.0/stdout;"
    result = cluster.sh(f"{line} plaunch --timeout 1 -np 1 --output-filename d seq 30000")
    assert len(result.fails(124, "no answer from d/rank.0/stdout").lines) == 30000
