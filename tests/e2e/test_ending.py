"""However a job ends, it ends everywhere. The cluster fixture checks that nothing is left."""

import os
import signal
import stat
import time
from pathlib import Path

import pytest

from cluster import PATIENCE, names, wait_until

DEAF = "trap '' INT TERM HUP; setsid sleep 1000 & echo up; exec sleep 1000"


@pytest.mark.loopback
def test_the_first_failure_ends_the_job(cluster, shape):
    script = "trap 'exit 4' TERM; [ $RANK = 1 ] && exit 3; sleep 1000 & wait"
    result = cluster.plaunch(*shape, "-H", "n[1-4]", "--report", "report.json", "sh", "-c", script).fails(3)
    assert result.err == "plaunch: rank 1 on n2 exited with status 3; ending the other 3 ranks\n"
    assert cluster.report()["ranks"][1]["exit_code"] == 3
    assert cluster.report()["exit_code"] == 3 and 0 not in [rank["exit_code"] for rank in cluster.report()["ranks"]]


@pytest.mark.loopback
def test_a_crash_is_named_after_its_last_output(cluster, shape):
    script = "[ $RANK = 2 ] || exec sleep 1000; printf 'last words'; kill -SEGV $$"
    result = cluster.plaunch(*shape, "-H", "n[1-4]", "sh", "-c", script).fails(
        139, "rank 2 on n3 was killed by SIGSEGV"
    )
    assert result.out == "last words"


@pytest.mark.loopback
def test_buried_last_words_are_repeated(cluster):
    script = "if [ $RANK = 0 ]; then read x; echo 'bad input' >&2; exit 1; fi;"
    script += " trap 'seq 99; exit' TERM; echo up; sleep 999 & wait"
    job = cluster.start("plaunch", "-H", "n1,n2", "sh", "-c", script)
    job.read_lines(1)
    assert job.finish(b"\n").fails(1).err.endswith("the last that rank 0 wrote to stderr:\n  [0] bad input\n")


@pytest.mark.loopback
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_every_rank(cluster, number):
    job = cluster.sleepers(
        "--radix", 2, hosts=4, script=f"trap 'echo got; exit' {number.value}; echo up; while :; do sleep 1; done"
    )
    job.signal(number)
    assert job.finish().fails(128 + number).lines == ["got"] * 4


@pytest.mark.loopback
def test_user_signals_are_passed_on(cluster):
    job = cluster.sleepers(
        hosts=2, script="trap 'echo one' USR1; trap 'exit 0' USR2; echo up; while :; do sleep 1; done 2>&-"
    )
    job.signal(signal.SIGUSR1)
    assert job.read_lines(2) == ["one", "one"]
    job.signal(signal.SIGUSR2)
    job.finish().clean()


@pytest.mark.loopback
def test_ranks_behind_a_wrapper_get_the_grace_time_to_save(cluster, shape):
    saver = cluster.write("saver", "trap 'sleep 3; echo saved; exit' TERM; echo up; sleep 1000 & wait")
    job = cluster.sleepers(*shape, hosts=4, script=f"sh {saver}; : echo up")
    job.signal(signal.SIGTERM)
    assert job.finish().fails(143).lines == ["saved"] * 4


def test_ranks_that_ignore_ctrl_c_are_killed_after_the_grace_time(cluster, shape):
    job = cluster.sleepers(*shape, "--grace", 1, script=DEAF)
    began = time.monotonic()
    job.signal(signal.SIGINT)
    job.finish().fails(130)
    assert time.monotonic() - began >= 1
    assert cluster.job_processes() == []


def test_a_second_ctrl_c_cuts_the_grace_time_short(cluster):
    job = cluster.sleepers("--grace", "1h", script=DEAF)
    job.signal(signal.SIGINT)
    job.read_until("got SIGINT")
    assert not job.ends_within(0.3)
    job.signal(signal.SIGINT)
    job.finish().fails(130)
    assert cluster.states("sleep") == []


def test_ctrl_c_while_hosts_are_awaited(cluster):
    cluster.firewall("n2", "drop")
    job = cluster.start("plaunch", "-v", "--launch-timeout", "1h", "-H", "n1,n2", "hostname")
    job.read_until("n1: ready")
    job.signal(signal.SIGINT)
    assert job.finish().fails(130).out == ""


def test_ctrl_c_in_one_job_leaves_another_alone(cluster):
    first, second = cluster.sleepers(), cluster.sleepers(script="setsid sleep 1000 & exec sleep 1000")
    first.signal(signal.SIGINT)
    first.finish().fails(130)
    assert len(cluster.states("sleep")) == 12 and second.process.poll() is None
    second.signal(signal.SIGINT)
    second.finish().fails(130)


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_killing_plaunch_ends_the_ranks(cluster, shape, ssh):
    job = cluster.sleepers(*shape, "--ssh", ssh, "--grace", 1, "--preload", cluster.write("file", "x"), script=DEAF)
    job.signal(signal.SIGKILL)
    wait_until(lambda: not cluster.job_processes(), "every process to end")


@pytest.mark.parametrize(
    "host, victim, phrase",
    [
        ("n1", "plaunch-orted", "lost n1 (started from this machine): its daemon was killed by SIGKILL"),
        ("n2", "plaunch-orted", "lost n2"),
        ("n1", "plaunch-guard", "n1 had its daemon's guardian, plaunch-guard, killed"),
        ("login", "plaunch-guard", "this machine had its daemon's guardian, plaunch-guard, killed"),
        ("n1", "sshd", "lost n1"),
        ("login", "plaunch-orted", "lost the head daemon on this machine: its daemon was killed by SIGKILL"),
    ],
)
def test_the_death_of_any_process_ends_the_job(cluster, shape, host, victim, phrase):
    job = cluster.sleepers(*shape, "--grace", 1, "--preload", cluster.write("file", "x"), script=DEAF)
    if victim == "sshd":
        (guardian,) = cluster.processes(host, "plaunch-guard")
        os.kill(int(Path(f"/proc/{guardian.pid}/stat").read_text().split()[3]), signal.SIGKILL)
    else:
        cluster.kill(host, victim)
    job.finish().fails(125, phrase)


@pytest.mark.parametrize("host, phrase", [("n1", "lost n1"), ("login", "lost the head daemon")])
def test_a_frozen_daemon_is_given_up(cluster, shape, host, phrase):
    job = cluster.sleepers(*shape, "--heartbeat-timeout", 2)
    cluster.kill(host, "plaunch-orted", signal.SIGSTOP)
    job.finish().fails(125, phrase, "no heartbeat for 2 s")
    cluster.kill(host, "plaunch-orted", signal.SIGCONT)


def test_a_host_that_is_cut_off_ends_its_own_ranks(cluster, shape):
    job = cluster.sleepers(*shape, "--heartbeat-timeout", 2, "--grace", 1, script=DEAF)
    cluster.cut("n1")
    job.finish().fails(125, "lost n1", "no heartbeat for 2 s")
    wait_until(lambda: not cluster.job_processes(), "the cut host to end its ranks")


def test_a_short_cut_is_survived(cluster, shape):
    job = cluster.sleepers(*shape, "--heartbeat-timeout", 10, script="echo up; sleep 1; echo more; sleep 3")
    mend = cluster.cut("n1")
    time.sleep(2)
    mend()
    assert job.finish().clean().lines == ["more"] * 6


def test_a_grandchild_cannot_hold_the_job_open(cluster, shape):
    script = "trap '' TERM; (env -i setsid sleep 1000 &); echo done"
    assert cluster.plaunch(*shape, "-H", "login,n[1-3]", "sh", "-c", script).clean().lines == ["done"] * 4
    assert cluster.job_processes() == []


def test_no_sweep_leaves_background_processes_of_a_good_job_only(cluster):
    cluster.plaunch("--no-sweep", "-H", "n1", "sh", "-c", "setsid sleep 1000 & exit 1").fails(1)
    assert cluster.job_processes() == []
    cluster.plaunch("--no-sweep", "-H", "n1", "sh", "-c", "setsid sleep 1000 &").clean()
    wait_until(lambda: cluster.processes("n1", "sleep"), "the background process")
    cluster.kill("n1", "sleep")


def test_a_low_descriptor_limit_is_raised_for_plaunch_alone(cluster):
    line = "plaunch --oversubscribe -np 64 sh -c 'ulimit -n'"
    assert cluster.sh(f"ulimit -Sn 64; {line}").clean().lines == ["64"] * 64
    assert cluster.sh(f"ulimit -n 64; {line}").fails(125, "may open only 64 files (ulimit -Hn)").out == ""


def test_a_low_descriptor_limit_on_other_hosts(cluster, shape):
    job = [*shape, "-H", "n1,n2:64,n3,n4", "sh", "-c", "ulimit -n"]
    cluster.write(cluster.home / ".bashrc", "ulimit -Sn 64\n")
    assert cluster.run("prlimit", "--nofile=64:", "plaunch", *job).clean().lines == ["64"] * 67
    cluster.write(cluster.home / ".bashrc", "ulimit -n 64\n")
    assert cluster.plaunch(*job).fails(125, "n2 may open only 64 files (ulimit -Hn)").out == ""


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_a_low_descriptor_limit_with_64_hosts(cluster, shape, ssh):
    line = f"plaunch {' '.join(shape)} --ssh {ssh} --ssh-args '-o KexAlgorithms=ecdh-sha2-nistp256' -H n[1-64] hostname"
    cluster.needs(64)
    assert cluster.sh(f"ulimit -Sn 64; {line}").clean().lines == sorted(names(64))
    result = cluster.sh(f"ulimit -n 64; {line}")
    if "--radix" in shape:
        assert result.clean().lines == sorted(names(64))
    else:
        assert result.fails(125).out == ""
        assert all("(ulimit -n is 64)" in cause for cause in result.err.splitlines()), result.err


@pytest.mark.loopback
def test_time_outs(cluster):
    began = time.monotonic()
    cluster.plaunch("--timeout", 1, "-H", "n1", "sleep", 1000).fails(124, "--timeout of 1 s")
    assert time.monotonic() - began >= 1
    dots = "for n in 1 2 3 4 5 6; do printf .; sleep 0.5; done; sleep 1000"
    result = cluster.plaunch("--stall-timeout", 2, "-H", "n1,n2", "sh", "-c", dots).fails(124, "(--stall-timeout)")
    assert result.out == "." * 12


@pytest.mark.loopback
def test_keep_going_lets_the_others_finish(cluster):
    job = cluster.start("plaunch", "--keep-going", "-H", "n1,n2", "sh", "-c", "[ $RANK = 0 ] || exit 3; cat; exit 4")
    job.read_until("rank 1 on n2 exited with status 3; the others go on")
    assert job.finish(b"finished\n").fails(3, "rank 0 on n1 exited with status 4").out == "finished\n"


def test_a_rank_that_changes_its_limits_is_still_watched_and_swept(cluster):
    cluster.plaunch("-H", "n1", "bash", "-c", "ulimit -x unlimited; setsid sleep 1000 &").clean()
    assert cluster.job_processes() == []
    hog = "ulimit -x unlimited; exec python3 -c 'import time; held = b\"x\" * (80 << 20); time.sleep(1000)'"
    cluster.plaunch("-H", "n1", "--mem-per-rank", "20M", "bash", "-c", hog).fails(137, "above its limit")


def test_background_jobs_that_ignore_ctrl_c_do_not_use_up_the_grace_time(cluster):
    job = cluster.sleepers("--grace", "1h", hosts=1, script="setsid sleep 1000 & exec sleep 1000")
    wait_until(lambda: len(cluster.states("sleep")) == 2, "the background job")
    job.signal(signal.SIGINT)
    job.finish().fails(130)
    assert cluster.states("sleep") == []


@pytest.mark.loopback
def test_the_time_out_does_not_count_a_late_reader(cluster):
    assert (
        cluster.sh("set -o pipefail; plaunch -np 1 --timeout 2 seq 30000 | (sleep 3; wc -l)").clean().out == "30000\n"
    )


@pytest.mark.loopback
def test_a_queue_that_is_cut_short_after_a_failure_says_both(cluster):
    task = "[ $PLAUNCH_RANK = 0 ] && exit 3; echo up; exec sleep 1000"
    job = cluster.start("plaunch", "-H", "n1", "--queue", "-np", 4, "sh", "-c", task)
    job.read_lines(1)
    job.signal(signal.SIGTERM)
    job.finish().fails(3, "got SIGTERM; ending 1 task", "1 of 4 tasks failed", "2 tasks did not get to run")


def test_a_host_that_is_lost_after_another_failure_is_named_too(cluster, shape):
    options = [*shape, "--grace", 0, "--heartbeat-timeout", 8, "--report", "report.json"]
    job = cluster.sleepers(*options, hosts=4, script="echo up; [ $RANK = 0 ] || exec sleep 1000; read x; exit 3")
    cluster.cut("n2")
    job.finish(b"\n").fails(3, "rank 0 on n1 exited", "still waiting for n2 to confirm", "also lost n2: no heartbeat")
    assert cluster.report()["error"].endswith("also lost n2: no heartbeat for 8 s")


@pytest.mark.loopback
def test_last_words_that_wait_behind_other_output_are_the_ones_repeated(cluster):
    fail = "echo early >&2; until [ -e go ]; do sleep 0.1; done; echo fatal >&2; exit 3"
    script = f"[ $RANK = 0 ] && {{ {fail}; }}; until [ -e flood ]; do sleep 0.1; done; trap 'seq 99' TERM; yes"
    job = cluster.start("plaunch", "-H", "n1:4,n2:4", "sh", "-c", script)
    job.read_until("early")
    cluster.write("flood", "")
    time.sleep(2)
    cluster.write("go", "")
    job.read_until("rank 0 on n1 exited")
    assert job.finish().fails(3).err.count("[0] early\n  [0] fatal\n") == 1


def test_a_setgid_program_is_swept(cluster):
    assert os.stat("/usr/bin/ssh-agent").st_mode & stat.S_ISGID
    pid = cluster.plaunch("-H", "n1", "sh", "-c", "eval $(ssh-agent -a agent) >&-; echo $SSH_AGENT_PID").ok().out
    assert not Path(f"/proc/{int(pid)}").exists()


def test_ctrl_c_is_answered_while_a_failed_jobs_output_is_blocked(cluster):
    job = cluster.start("plaunch", "--grace", "1h", "-H", "n1", "sh", "-c", "seq 30000; exit 3")
    job.read_until("exited with status 3")
    job.signal(signal.SIGINT)
    job.read_until("another Ctrl-C cuts that short")
    job.signal(signal.SIGINT)
    assert job.process.wait(PATIENCE) == 3


def test_the_first_ctrl_c_after_a_failure_leaves_the_grace_time(cluster):
    saver = "trap 'echo saving; until [ -e go ]; do sleep 0.1; done; echo saved; exit' TERM; echo up; sleep 1000 & wait"
    job = cluster.sleepers("--grace", "1h", hosts=2, script=f"[ $RANK = 0 ] && {{ echo up; read x; exit 3; }}; {saver}")
    wait_until(lambda: cluster.states("sleep"), "the rank to wait")
    os.write(job.process.stdin.fileno(), b"\n")
    job.read_until("saving", "stdout")
    job.signal(signal.SIGINT)
    job.read_until("another Ctrl-C cuts that short")
    cluster.write("go", "")
    assert job.finish().fails(3).out == "saved\n"


@pytest.mark.loopback
def test_a_task_that_still_awaits_its_retry_is_not_said_never_to_have_run(cluster):
    task = "[ $PLAUNCH_RANK = 0 ] && exit 3; echo up; exec sleep 1000"
    job = cluster.start("plaunch", "-H", "n1", "--queue", "-np", 3, "--retries", 1, "sh", "-c", task)
    job.read_lines(1)
    job.signal(signal.SIGTERM)
    job.finish().fails(143, "task 0 failed and did not get another try", "1 task did not get to run")


@pytest.fixture
def slow_hostfile(cluster):
    cluster.run("mkfifo", "pipe").clean()
    return cluster.work / "pipe"


@pytest.mark.loopback
def test_the_time_out_covers_a_hostfile_that_never_ends(cluster, slow_hostfile):
    result = cluster.plaunch("--timeout", 1, "-f", slow_hostfile, "--report", "report.json", "true")
    result.fails(124, "--timeout of 1 s, still reading its list of hosts")
    assert cluster.report()["exit_code"] == 124


@pytest.mark.loopback
@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2])
def test_a_signal_for_the_ranks_does_not_end_plaunch_before_there_are_any(cluster, slow_hostfile, number):
    job = cluster.start("plaunch", "-np", 1, "-f", slow_hostfile, "echo", "ran")
    with slow_hostfile.open("w") as pipe:
        job.signal(number)
        pipe.write("n1\n")
    assert job.finish().ok().out == "ran\n"


def test_what_a_rank_leaves_lives_for_as_long_as_ranks_on_other_hosts(cluster):
    script = "if [ $RANK = 1 ]; then (read line <fifo; echo $line) & exit; fi; echo up; cat"
    cluster.sh("mkfifo fifo").clean()
    job = cluster.start("plaunch", "--grace", 0.1, "-H", "n1,n2", "sh", "-c", script)
    job.read_lines(1)
    assert not job.ends_within(1)
    cluster.sh("echo late >fifo").clean()
    assert job.read_lines(1) == ["late"]
    job.finish().clean()
