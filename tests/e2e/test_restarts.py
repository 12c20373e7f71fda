"""--restarts."""

import os
import signal

import pytest

from cluster import PATIENCE, wait_until

FAILS_ONCE = "[ $PLAUNCH_RESTART = 1 ] && exec sleep 5; exit 3"


@pytest.mark.loopback
def test_restarts(cluster):
    script = ["-H", "n1", "sh", "-c", "echo $PLAUNCH_RESTART; [ $PLAUNCH_RESTART = 2 ]"]
    assert cluster.plaunch("--restarts", 5, *script).ok().out == "0\n1\n2\n"
    assert cluster.plaunch("--restarts", 1, *script).fails(1).out == "0\n1\n"


def test_a_restart_moves_onto_a_spare_host(cluster):
    job = cluster.start(
        "plaunch",
        "--radix",
        1,
        "--restarts",
        1,
        "--grace",
        1,
        "--skip-bad-hosts",
        "-np",
        3,
        "-H",
        "n[1-4]",
        "sh",
        "-c",
        "hostname; [ $PLAUNCH_RESTART = 1 ] || exec sleep 1000",
    )
    assert sorted(job.read_lines(3)) == ["n1", "n2", "n3"]
    cluster.kill("n2", "plaunch-orted")
    assert job.finish().ok().lines == ["n1", "n3", "n4"]


@pytest.mark.loopback
def test_a_restart_reads_a_file_again_and_says_when_it_cannot(cluster):
    line = "plaunch -np 1 --restarts 1 sh -c 'cat; [ $PLAUNCH_RESTART = 1 ]'"
    assert cluster.sh(f"echo deck >in; {line} <in").ok().out == "deck\n" * 2
    assert cluster.sh(f"echo deck | {line}").fails(0, "stdin is not a file").out == "deck\n"


@pytest.mark.loopback
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_between_two_runs_ends_the_job(cluster, number):
    slow_to_leave = cluster.write("shell", '#!/bin/sh\nshift; sh -c "$1"; sleep 1\n', 0o755)
    job = cluster.start("plaunch", "--restarts", 1, "--remote-shell", slow_to_leave, "-H", "n1", "sh", "-c", FAILS_ONCE)
    job.read_until("exited with status 3")
    job.signal(number)
    assert job.finish().status in (3, 128 + number)


@pytest.mark.parametrize("fault", ["inner daemon", "head daemon", "cut"])
def test_a_restart_waits_for_the_ranks_that_are_out_of_reach(cluster, fault):
    saver = "trap 'sleep 2; echo saved >>log; exit' TERM; echo up; sleep 1000 & wait"
    script = f"[ $PLAUNCH_RESTART = 1 ] && {{ echo again >>log; exit; }}; [ $RANK = 2 ] && {{ {saver}; }}; echo up; cat"
    options = ["--restarts", 1, "--radix", 1, "--grace", 4, "--heartbeat-timeout", 4, "--stdin", "all"]
    job = cluster.sleepers(*options, "--skip-bad-hosts", hosts=3, script=script)
    cluster.cut("n3") if fault == "cut" else cluster.kill("n2" if fault == "inner daemon" else "login", "plaunch-orted")
    job.read_until("for the ranks that are out of reach to end")
    job.finish().ok()
    assert (cluster.work / "log").read_text().startswith("saved\nagain\n")


def test_ctrl_c_ends_the_wait_for_a_restart(cluster):
    job = cluster.sleepers("--restarts", 1, "--grace", "1h", hosts=2)
    cluster.kill("n2", "plaunch-orted")
    job.read_until("for the ranks that are out of reach to end")
    job.signal(signal.SIGINT)
    assert job.finish().fails(125).err == "plaunch: got SIGINT; not starting the job again\n"


def test_a_signal_in_that_wait_is_not_held_up_by_a_blocked_reader(cluster):
    options = ["--restarts", 1, "--grace", "1h", "--report", "-", "--oversubscribe", "-np", 600, "-H", "n1,n2"]
    job = cluster.start("plaunch", *options, "sleep", 1000)
    wait_until(lambda: len(cluster.states("sleep")) == 600, "the ranks")
    cluster.kill("n2", "plaunch-orted")
    job.read_until("for the ranks that are out of reach to end")
    job.signal(signal.SIGTERM)
    assert job.process.wait(PATIENCE) == 125
    assert b"got SIGTERM; not starting the job again" in job.process.stderr.read()


def test_no_restart_follows_a_write_error_in_that_wait(cluster):
    script = "trap 'sleep 2; exit' TERM; echo up; while :; do sleep 0.1; done 2>&-"
    job = cluster.sleepers("--restarts", 1, "--grace", "1h", hosts=2, script=script)
    cluster.kill("n2", "plaunch-orted")
    job.read_until("lost n2")
    job.process.stderr.close()
    assert job.process.wait(PATIENCE) == 125
    assert job.process.stdout.read() == b""


def test_a_restart_waits_for_a_cut_host_that_ssh_gave_up_on_first(cluster):
    script = "[ $PLAUNCH_RESTART = 1 ] && { echo again >>log; exit; }; trap 'echo ended >>log; exit' TERM; echo up; cat"
    ssh = ["--ssh", "system", "--ssh-args", "-o ServerAliveInterval=2 -o ServerAliveCountMax=1"]
    options = ["--restarts", 1, "--skip-bad-hosts", "--grace", 1, "--heartbeat-timeout", 10, "--stdin", "all"]
    job = cluster.sleepers(*ssh, *options, hosts=2, script=script)
    cluster.cut("n2")
    job.read_until("starting the job again")
    job.finish().ok()
    assert (cluster.work / "log").read_text() == "ended\nended\nagain\n"


def test_a_restart_with_no_spare_host_reports_the_loss_too(cluster):
    job = cluster.sleepers(
        "--restarts", 1, "--skip-bad-hosts", "--grace", 0, "-np", 2, "--report", "report.json", hosts=2
    )
    cluster.kill("n2", "plaunch-orted")
    job.finish().fails(125, "again (1 of 1 restart), without n2", "2 ranks do not fit")
    assert cluster.report()["error"].startswith("lost n2")


@pytest.mark.loopback
def test_a_time_out_that_cancels_a_restart_says_so(cluster):
    script = "trap '' TERM; echo up; [ $RANK = 0 ] || exec sleep 1000; read x; exit 3"
    job = cluster.sleepers("--restarts", 1, "--timeout", 5, "--grace", 6, hosts=2, script=script)
    os.write(job.process.stdin.fileno(), b"\n")
    job.finish().fails(3, "--timeout leaves no time to start the job again")
