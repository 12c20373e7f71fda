"""PBS, LSF and OAR, as stand-ins that behave as their documentation or source says. None of them really runs here.

A stand-in puts a process inside the job by confining it to CPU 0, as a cpuset would, and logs what it was asked.
"""

import os
import signal

import pytest

from cluster import wait_until

# blaunch(8): as rsh. The task gets the caller's environment, and then what LSF sets for its host.
BLAUNCH = """#!/bin/bash
echo "$(hostname) $1" >>{work}/calls
env -0 >{work}/environment.$1
exec ssh "$1" exec bash {work}/res "$(printf %q "$2")"
"""
RES = """host=$(hostname)
mapfile -d '' variables <{work}/environment.$host
mkdir -p {work}/tmp.$host
exec taskset -c 0 env -i "${{variables[@]}}" TMPDIR={work}/tmp.$host $(cat {work}/$host.set 2>/dev/null) /bin/sh -c "$1"
"""
# oarsh(1): ssh into the job's cpuset, from any of its hosts.
OARSH = """#!/bin/sh
echo "$(hostname) $1" >>{work}/calls
exec ssh "$1" "taskset -pc 0 \\$\\$ >/dev/null; $2"
"""
# pbs_attach(8): -j JOB -p PID takes in every process of that one's session.
PBS_ATTACH = """#!/bin/sh
[ "$1 $2 $3" = "-j 7.server -p" ] || {{ echo "$0: tm_attach: no matching job found" >&2; exit 1; }}
echo "$(hostname) attached" >>{work}/calls
for pid in $(pgrep -s $(ps -o sid= -p "$4")); do taskset -apc 0 $pid >/dev/null; done
"""
QSTAT = """#!/bin/sh
printf 'Job Id: 7.server\\n    exec_host = n1/0+n2/0*2+n3/0\\n'
printf '    exec_vnode = (n1:ncpus=1:mem=1048576kb)+(n2:ncpus=2:mem=1048576kb)+(n3:n\\n\\tcpus=1:mem=1048576kb)\\n'
"""
CPUS = "echo $(hostname) $(sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status)"

pytestmark = pytest.mark.skipif(
    not {0, 1} <= os.sched_getaffinity(0), reason="needs the CPUs 0 and 1, to tell a confined process"
)


class Job:
    """An allocation of n1, n2 and n3 with a slot each, seen from n1."""

    def __init__(self, cluster, system):
        self.cluster = cluster
        self.nodes = cluster.write("nodes", "n1\nn2\nn3\n")
        self.env = {"PATH": f"{cluster.work}:{cluster.login_environment['PATH']}"}
        if system == "lsf":
            self.install(blaunch=BLAUNCH, res=RES)
            self.env.update(LSB_JOBID="7", LSB_MCPU_HOSTS="n1 1 n2 1 n3 1 ", LSB_DJOB_HOSTFILE=self.nodes)
        elif system == "oar":
            self.install(oarsh=OARSH)
            self.env.update(OAR_JOB_ID="7", OAR_NODEFILE=self.nodes)
        else:
            self.install(pbs_attach=PBS_ATTACH, qstat=QSTAT)
            self.env.update(PBS_JOBID="7.server", PBS_NODEFILE=self.nodes, NCPUS="1", OMP_NUM_THREADS="1")

    def install(self, **commands):
        for name, text in commands.items():
            self.cluster.write(name, text.format(work=self.cluster.work), 0o755)

    def start(self, *argv, **env):
        return self.cluster.start(*argv, on="n1", env={**self.env, **env})

    def plaunch(self, *argv, **env):
        return self.start("plaunch", *argv, **env).finish()

    def calls(self):
        file = self.cluster.work / "calls"
        return sorted(file.read_text().splitlines()) if file.exists() else []


@pytest.fixture(params=["pbs", "lsf", "oar"])
def job(cluster, request):
    return Job(cluster, request.param)


def test_daemons_are_inside_the_job(job, shape):
    assert job.plaunch(*shape, "-H", "n2,n3", "sh", "-c", CPUS).clean().lines == ["n2 0", "n3 0"]
    assert len(job.calls()) == 2


@pytest.mark.parametrize("system, calls", [("lsf", ["n1 n2", "n1 n3"]), ("oar", ["n1 n2", "n2 n3"])])
def test_only_oarsh_is_called_from_an_inner_host(cluster, system, calls):
    job = Job(cluster, system)
    job.plaunch("--radix", 1, "true").clean()
    assert job.calls() == calls


def test_ssh_serves_when_it_is_asked_for(job):
    result = job.plaunch("-v", "--ssh", "system", "hostname").ok()
    assert result.lines == ["n1", "n2", "n3"] and job.calls() == []
    assert "daemons start by SSH, since --ssh was given" in result.err


@pytest.mark.parametrize("system, command", [("pbs", "pbs_attach"), ("lsf", "blaunch"), ("oar", "oarsh")])
def test_ssh_serves_where_the_command_is_missing(cluster, system, command):
    job = Job(cluster, system)
    (cluster.work / command).unlink()
    result = job.plaunch("-v", "hostname").ok()
    assert result.lines == ["n1", "n2", "n3"]
    assert [line for line in result.err.splitlines() if "daemons start by SSH, since" in line and command in line]


@pytest.mark.parametrize(
    "body, why",
    [
        ('exec ssh -n "$@"', "no stdin"),
        ('sleep 1000 | ssh "$@"', "no daemon answered"),
        ("echo 'Failed while executing tasks' >&2; exit 1", "Failed while executing tasks"),
    ],
    ids=["closes stdin", "holds stdin", "refuses"],
)
def test_ssh_serves_where_the_command_cannot_carry_the_link(cluster, body, why):
    job = Job(cluster, "lsf")
    job.install(blaunch=f"#!/bin/sh\n{body}\n")
    result = job.plaunch("-v", "--launch-timeout", 20, "hostname").ok()
    assert result.lines == ["n1", "n2", "n3"]
    assert [line for line in result.err.splitlines() if "n2: using SSH, since" in line and why in line]


def test_both_causes_are_named_when_ssh_fails_too(cluster):
    job = Job(cluster, "lsf")
    job.install(blaunch="#!/bin/sh\necho 'Failed while executing tasks' >&2; exit 1\n")
    cluster.stop_sshd("n3")
    job.plaunch("hostname").fails(125, "n3", "connection refused", "Failed while executing tasks")


def test_a_broken_ssh_configuration_does_not_stop_the_systems_own_command(cluster):
    job = Job(cluster, "oar")
    job.install(oarsh=OARSH.replace("exec ssh", f"exec ssh -F {cluster.write('plain', '')}"))
    cluster.write(cluster.home / ".ssh/config", "NoSuchKeyword yes\n")
    assert job.plaunch("-H", "n2", "sh", "-c", CPUS).clean().lines == ["n2 0"]


def test_what_lsf_sets_on_each_host_wins(cluster):
    job = Job(cluster, "lsf")
    cluster.write("n2.set", "CUDA_VISIBLE_DEVICES=1")
    show = ["sh", "-c", "echo $(hostname) ${TMPDIR##*/} $CUDA_VISIBLE_DEVICES"]
    env = dict(CUDA_VISIBLE_DEVICES="3", TMPDIR="/tmp")
    assert job.plaunch(*show, **env).clean().lines == ["n1 tmp 3", "n2 tmp.n2 1", "n3 tmp.n3"]
    assert job.plaunch("--gpus-per-rank", 1, *show, **env).ok().lines == ["n1 tmp 3", "n2 tmp.n2 1"]


def test_the_submitters_login_does_not_travel_with_blaunch(cluster):
    show = ["-H", "n2,n3", "--clean-env", "sh", "-c", "echo $MASTER_ADDR $PRIVATE $DISPLAY"]
    env = dict(SSH_CONNECTION="10.77.0.9 5000 10.77.0.1 22", PRIVATE="x", DISPLAY=":0")
    assert Job(cluster, "lsf").plaunch(*show, **env).clean().lines == ["10.77.0.3"] * 2


def test_a_slot_of_a_larger_host_is_one_core_and_not_a_certain_one(cluster):
    job = Job(cluster, "lsf")
    every = cluster.sh(CPUS, on="n1").ok().out.strip()
    assert job.plaunch("-H", "n1", "sh", "-c", CPUS + " $OMP_NUM_THREADS").clean().lines == [f"{every} 1"]
    job.plaunch("-np", 1, "--cpus-per-rank", 2, "true").fails(125, "the batch system granted")


def test_pbs_grants_chunks_and_its_thread_count_is_not_the_users(cluster):
    job = Job(cluster, "pbs")
    (cluster.work / "pbs_attach").unlink()
    threads = ["sh", "-c", "echo $(hostname) $OMP_NUM_THREADS"]
    assert job.plaunch("-H", "n1,n3", *threads, NCPUS="64", OMP_NUM_THREADS="64").clean().lines == ["n1 1", "n3 1"]
    assert job.plaunch("-H", "n3", *threads, OMP_NUM_THREADS="5").clean().lines == ["n3 5"]
    job.plaunch("-np", 1, "--mem-per-rank", "2G", "true").fails(125, "memory")


def test_an_attached_daemon_has_the_gpus_that_pbs_wrote_down(cluster):
    job = Job(cluster, "pbs")
    file = cluster.write("7.server.env", "")
    cluster.replace_file("n2", file, "CUDA_VISIBLE_DEVICES=GPU-b\nCUDA_DEVICE_ORDER=PCI_BUS_ID")
    show = ["sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES"]
    assert job.plaunch(*show, CUDA_VISIBLE_DEVICES="GPU-a").clean().lines == ["n1 GPU-a", "n2 GPU-b", "n3"]


def test_a_daemon_that_pbs_will_not_attach_runs_outside(cluster):
    result = Job(cluster, "pbs").plaunch("-v", "hostname", PBS_JOBID="8.server").ok()
    assert result.lines == ["n1", "n2", "n3"]
    assert "n2: stays outside the batch job: " in result.err and "no matching job found" in result.err


def test_a_pool_and_a_kept_tree_are_inside_the_job_and_end_with_it(job):
    job.start("plaunch-ctl", "start", "inner").finish().ok()
    for way in (["--pool", "inner"], ["--keep", "1h"], ["--keep", "1h"]):
        assert job.plaunch(*way, "-H", "n2,n3", "sh", "-c", CPUS).clean().lines == ["n2 0", "n3 0"]
    assert len(job.calls()) == 4
    os.unlink(job.nodes)
    job.cluster.assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_the_systems_signal_to_a_daemons_process_group_leaves_nothing(cluster, number):
    job = Job(cluster, "lsf").start("plaunch", "sh", "-c", "setsid sleep 1000 & echo up; exec sleep 1000")
    job.read_lines(3)
    wait_until(lambda: len(cluster.states("sleep")) == 6, "the ranks' children")
    (guardian,) = cluster.processes("n2", "plaunch-guard")
    os.killpg(os.getpgid(guardian.pid), number)
    status = job.finish().status
    assert status != 0 if number == signal.SIGKILL else status == 128 + number
    cluster.assert_nothing_left()


@pytest.mark.parametrize(
    "env, variable",
    [
        ({"PBS_JOBID": "7.server"}, "PBS_NODEFILE"),
        ({"LSB_JOBID": "7"}, "LSB_MCPU_HOSTS"),
        ({"JOB_ID": "7", "NSLOTS": "4"}, "PE_HOSTFILE"),
        ({"OAR_JOB_ID": "7", "OAR_NODEFILE": "gone"}, "OAR_NODEFILE"),
    ],
)
def test_an_allocation_that_cannot_be_read_never_runs_on_the_login_node(cluster, env, variable):
    assert cluster.plaunch("hostname", env=env).fails(125, variable).out == ""
