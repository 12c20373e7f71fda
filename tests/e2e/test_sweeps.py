"""Queues on bad hosts, --joblog, --task-timeout and --ranks-per-task."""

import collections
import json
import os
import re
import signal

import pytest

from cluster import wait_until
from mpi_programs import MPI_ENV, mpi_program
from pools import ctl  # noqa: F401

FAILS_ON_N2 = ["sh", "-c", "[ $(hostname) != n2 ] && sleep 0.05 && echo $PLAUNCH_TASK"]


def entries(cluster):
    log = cluster.work / "log"
    return [json.loads(line) for line in (log.read_text() if log.exists() else "").split("\n") if line.endswith("}")]


def done(cluster):
    return [entry["task"] for entry in entries(cluster) if entry["exit_code"] == 0]


@pytest.mark.parametrize("asked", [["--retries", 5], ["--skip-bad-hosts"]])
def test_a_host_that_fails_every_task_is_rested_and_named(cluster, asked):
    result = cluster.plaunch("-H", "n1:2,n2:2", "--queue", "-np", 40, *asked, *FAILS_ON_N2).fails(0, "resting n2: ")
    assert sorted(map(int, result.lines)) == list(range(40))


def test_no_task_runs_twice_unasked(cluster):
    cluster.plaunch("-H", "n1,n2", "--queue", "-np", 40, "--joblog", "log", *FAILS_ON_N2).fails(1, "resting n2: ")
    assert sorted(entry["task"] for entry in entries(cluster)) == list(range(40))
    assert len(done(cluster)) > 30


def test_a_retry_goes_to_another_host(cluster):
    result = cluster.plaunch(
        "-H", "n1:4,n2:4", "--queue", "-np", 2, "--retries", 1, "sh", "-c", "echo $PLAUNCH_TASK $(hostname); exit 1"
    )
    assert result.fails(1).lines == ["0 n1", "0 n2", "1 n1", "1 n2"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("team", [[], ["--ranks-per-task", 1]], ids=["tasks", "worlds"])
def test_a_lost_hosts_tasks_run_elsewhere(cluster, number, team):
    script = "echo up; [ $(hostname) = n1 ] || exec sleep 1000"
    job = cluster.start(
        "plaunch",
        "-H",
        "n1,n2",
        "--queue",
        "-np",
        4,
        *team,
        "--skip-bad-hosts",
        "--grace",
        0,
        "--joblog",
        "log",
        "sh",
        "-c",
        script,
    )
    job.read_lines(4)
    cluster.kill("n2", "plaunch-orted", number)
    job.finish().ok()
    assert sorted(done(cluster)) == [0, 1, 2, 3] and {entry["host"] for entry in entries(cluster)} == {"n1"}


def test_a_sweep_survives_a_bad_host_a_lost_one_and_its_own_death(cluster):
    cluster.separate_homes("n1", "n2", "n3", "n4")
    gate = "[ {0} -lt {1} ] || until [ -e gate{1} ]; do sleep 0.05; done"
    lines = [
        f"[ $(hostname) != n2 ] || exit 9; {gate.format(n, 300)}; {gate.format(n, 600)}; echo {n} >>ran" for n in range(1000)
    ]
    sweep = ["plaunch", "-H", "n[1-4]:2", "--commands", cluster.write("tasks", "\n".join(lines)), "--joblog", "log"]
    sweep += ["--skip-bad-hosts", "--grace", 0]
    job = cluster.start(*sweep)
    wait_until(lambda: len(done(cluster)) >= 250, "the first tasks")
    cluster.stop_sshd("n3")
    cluster.kill("n3", "plaunch-orted")
    job.read_until("lost n3")
    cluster.write("gate300", "")
    wait_until(lambda: len(done(cluster)) >= 550, "more tasks")
    job.signal(signal.SIGKILL)
    wait_until(lambda: not cluster.job_processes(), "the daemons' end")
    os.truncate(cluster.work / "log", (cluster.work / "log").stat().st_size - 20)
    logged, ran = set(done(cluster)), (cluster.work / "ran").read_text().split()
    cluster.write("gate600", "")

    cluster.run(*sweep).fails(0, f"skipping {len(logged)} of 1000 tasks", "skipping n3", "resting n2")
    again = set(map(int, (cluster.work / "ran").read_text().split()[len(ran) :]))
    assert again == set(range(1000)) - logged
    assert sorted(done(cluster)) == list(range(1000))
    assert cluster.run(*sweep).ok().err == "plaunch: skipping 1000 of 1000 tasks, which log shows done\n"


@pytest.mark.loopback
def test_lines_can_be_added_and_moved_and_earlier_output_stays(cluster):
    sweep = ["--commands", "tasks", "--joblog", "log", "--output-filename", "out", "--report", "report.json"]
    cluster.write("tasks", "echo a\necho b; test -e ok\necho a\n")
    assert cluster.plaunch(*sweep).fails(1).lines == ["a", "a", "b"]
    cluster.write("ok", "")
    cluster.write("log", (cluster.work / "log").read_bytes().replace(b"\n", b"\r", 1).replace(b"\n", b"\r\n") + b"\0\0")
    cluster.write("tasks", "echo a\r\necho new\r\necho a\r\necho a\r\necho b; test -e ok\r\n")
    assert cluster.plaunch(*sweep).ok().lines == ["a", "b", "new"]
    assert [rank.get("skipped", False) for rank in cluster.report()["ranks"]] == [True, False, True, False, False]
    assert (cluster.work / "out/rank.0/stdout").read_text() == "a\n"


@pytest.mark.loopback
def test_a_job_log_is_never_another_file_or_shared(cluster):
    cluster.write("tasks", "echo up; exec sleep 1000\ntrue\n")
    cluster.plaunch("--commands", "tasks", "--joblog", "tasks").fails(125, "would write over tasks")
    cluster.plaunch("--commands", "tasks", "--joblog", cluster.write("notes", "mine")).fails(125, "notes:1: this is no line")
    assert (cluster.work / "notes").read_text() == "mine"
    job = cluster.start("plaunch", "-H", "n1:2", "--commands", "tasks", "--joblog", "log")
    wait_until(lambda: done(cluster), "the quick task")
    cluster.plaunch("--commands", "tasks", "--joblog", "log").fails(125, "another job is using the job log")
    cluster.plaunch("--commands", "tasks", "--joblog", "log", "--report", "log").fails(125)
    cluster.plaunch("--commands", "tasks", "--joblog", "new", "--report", "new").fails(125, "needs a file of its own")
    job.signal(signal.SIGINT)
    job.finish().fails(130, "1 of 2 tasks done, and 1 left")
    assert done(cluster) == [1]
    cluster.plaunch("--queue", "-np", 1, "--joblog", "/dev/full", "true").fails(125, "cannot write the job log /dev/full")


@pytest.mark.loopback
@pytest.mark.parametrize("team", [[], ["--ranks-per-task", 2]], ids=["tasks", "worlds"])
def test_a_task_that_takes_too_long_fails_alone(cluster, team):
    tasks = cluster.write("tasks", "sleep 1000\ntrap 'exit 0' TERM; sleep 1000 & wait\ntrap '' TERM; sleep 1000\ntrue\n")
    result = cluster.plaunch("-H", "n1:8", *team, "--commands", tasks, "--task-timeout", 2, "--grace", 1, "--joblog", "log")
    result.fails(124, "tasks 0-2 on n1 reached the --task-timeout of 2 s")
    assert done(cluster) == [3]


# MPICH 4 often hangs in MPI_Finalize across these hosts.
@pytest.mark.parametrize("library", ["openmpi4", "openmpi5", "mpich5"])
def test_each_task_is_an_mpi_job_that_may_span_hosts(cluster, library, shape):
    options = ["-H", "n1:3,n2:2,n3:1", "--queue", "-np", 5, "--ranks-per-task", 2, "--tag-output"]
    result = cluster.plaunch(*shape, *options, mpi_program(library), env=MPI_ENV).ok()
    found = re.findall(r"\[(\d)@(n\d)\] rank=(\d) size=2", result.out)
    assert sorted((task, rank) for task, _, rank in found) == [(task, rank) for task in "01234" for rank in "01"]
    assert {host for task, host, _ in found if task == "1"} == {"n1", "n2"}


@pytest.mark.loopback
def test_tasks_of_several_ranks_have_their_own_ports_gpus_and_ends(cluster):
    show = "echo $PLAUNCH_TASK $RANK/$WORLD_SIZE $LOCAL_RANK $CUDA_VISIBLE_DEVICES $(cat $PLAUNCH_STAGE/data) $MASTER_PORT"
    script = f"{show}; touch up$PLAUNCH_TASK$RANK; until [ $(ls up* | wc -l) = 4 ]; do sleep 0.05; done"
    script += "; [ $PLAUNCH_TASK = 0 ] || { [ $RANK = 1 ] && exit 5; exec sleep 1000; }"
    options = ["-f", cluster.write("hosts", "n1 gpus=5"), "-pergpu", "--preload", cluster.write("data", "x")]
    result = cluster.plaunch(*options, "--queue", "-np", 2, "--ranks-per-task", 2, "sh", "-c", script)
    result.fails(5, "1 of 2 tasks failed", "task 1 on n1 exited with status 5")
    assert [line.rpartition(" ")[0] for line in result.lines] == [
        "0 0/2 0 0,1 x",
        "0 1/2 1 0,1 x",
        "1 0/2 0 2,3 x",
        "1 1/2 1 2,3 x",
    ]
    assert sorted(collections.Counter(line.split()[-1] for line in result.lines).values()) == [2, 2]
    cluster.plaunch("-H", "n1:3", "--queue", "-np", 2, "--ranks-per-task", 4, "true").fails(
        125, "4 ranks do not fit in 3 slots"
    )


def test_tasks_of_several_ranks_share_a_pool_and_answer_signals(cluster, ctl):  # noqa: F811
    pool = ctl.pool("n1:2\nn2:2\n")
    other = pool.hold(1)
    job = pool.start("--queue", "-np", 3, "--ranks-per-task", 2, "sh", "-c", "hostname; exec sleep 1000")
    assert job.read_lines(2) == ["n2", "n2"]
    other.finish().clean()
    assert job.read_lines(2) == ["n1", "n1"]
    job.signal(signal.SIGQUIT)
    job.read_until("4 ranks running")
    job.signal(signal.SIGINT)
    job.finish().fails(130, "0 of 3 tasks done, and 3 left")
    pool.wait_until_free()


def test_a_few_tasks_of_several_ranks_can_still_leave_a_bad_host(cluster):
    options = ["-H", "n2:4,n1:4", "--queue", "-np", 2, "--ranks-per-task", 2, "--retries", 1]
    assert cluster.plaunch(*options, *FAILS_ON_N2).clean().lines == ["0", "0", "1", "1"]
