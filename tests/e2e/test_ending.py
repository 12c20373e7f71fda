"""However a job ends, it ends everywhere. The cluster fixture checks that nothing is left."""

import os
import signal
import time
from pathlib import Path

import pytest

from cluster import names, wait_until
from terminal import Terminal

DEAF = "trap '' INT TERM HUP; setsid sleep 1000 & echo up; exec sleep 1000"


def kill_on(cluster, host, name, number=signal.SIGKILL):
    (process,) = cluster.processes(host, name)
    os.kill(process.pid, number)


@pytest.mark.loopback
def test_the_first_failure_ends_the_job(cluster, shape):
    script = "trap 'exit 4' TERM; [ $RANK = 1 ] && exit 3; sleep 1000 & wait"
    result = cluster.plaunch(*shape, "-H", "n[1-4]", "--report", "report.json", "sh", "-c", script).fails(3)
    assert result.err == "plaunch: rank 1 on n2 exited with status 3; ending the other 3 ranks\n"
    assert cluster.report()["ranks"][1]["exit_code"] == 3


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
    job.signal(signal.SIGINT)
    job.finish().fails(130)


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
        ("n1", "plaunch-guard", "n1"),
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
        kill_on(cluster, host, victim)
    job.finish().fails(125, phrase)


@pytest.mark.parametrize("host, phrase", [("n1", "lost n1"), ("login", "lost the head daemon")])
def test_a_frozen_daemon_is_given_up(cluster, shape, host, phrase):
    job = cluster.sleepers(*shape, "--heartbeat-timeout", 2)
    kill_on(cluster, host, "plaunch-orted", signal.SIGSTOP)
    job.finish().fails(125, phrase, "no heartbeat for 2 s")
    kill_on(cluster, host, "plaunch-orted", signal.SIGCONT)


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
    kill_on(cluster, "n1", "sleep")


def test_a_low_descriptor_limit_is_raised_for_plaunch_alone(cluster):
    line = "plaunch --oversubscribe -np 64 sh -c 'ulimit -n'"
    assert cluster.sh(f"ulimit -Sn 64; {line}").clean().lines == ["64"] * 64
    assert cluster.sh(f"ulimit -n 64; {line}").fails(125, "may open only 64 files (ulimit -Hn)").out == ""


def test_a_low_descriptor_limit_on_other_hosts(cluster, shape):
    job = [*shape, "-H", "n1,n2:64,n3,n4", "sh", "-c", "ulimit -n"]
    cluster.write(cluster.home / ".bashrc", "ulimit -Sn 64\n")
    assert cluster.plaunch(*job).clean().lines == ["64"] * 67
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


def test_ctrl_z_stops_the_whole_job_for_longer_than_any_time_out(cluster):
    shell = Terminal(cluster, "bash", "--norc", "-i")
    shell.type(
        "plaunch --radix 2 --heartbeat-timeout 1 --stall-timeout 3 -H login,n[1-4] "
        "sh -c 'echo up$RANK; [ $RANK != 0 ] || exec sed -u q; setsid sleep 1000 &'; echo status=$?\n"
    )
    wait_until(lambda: len(cluster.states("sleep") + cluster.states("sed")) == 5, "the ranks")
    shell.type("\x1a")
    wait_until(lambda: cluster.states("sleep") + cluster.states("sed") == ["T"] * 5, "the ranks to stop")
    time.sleep(4)
    shell.type("fg; echo resumed=$?\n")
    wait_until(lambda: cluster.states("sed") == ["S"], "the ranks to resume")
    shell.type("line\n")
    shell.expect("resumed=0")
    shell.type("exit\n")


def test_a_background_job_does_not_stop_on_terminal_input(cluster):
    shell = Terminal(cluster, "bash", "--norc", "-i")
    shell.type("plaunch -H n1 sh -c 'sleep 1; echo ran$RANK; read x; echo got$x' &\n")
    shell.expect("ran0")
    shell.type("jobs; fg\n")
    shell.expect("Running")
    shell.type("it\n")
    shell.expect("gotit")
    shell.process.kill()


@pytest.mark.loopback
def test_time_outs(cluster):
    cluster.plaunch("--timeout", 1, "-H", "n1", "sleep", 1000).fails(124, "--timeout of 1 s")
    dots = "for n in 1 2 3 4 5 6; do printf .; sleep 0.5; done; sleep 1000"
    result = cluster.plaunch("--stall-timeout", 2, "-H", "n1,n2", "sh", "-c", dots).fails(124, "(--stall-timeout)")
    assert result.out == "." * 12


@pytest.mark.loopback
def test_keep_going_lets_the_others_finish(cluster):
    job = cluster.start("plaunch", "--keep-going", "-H", "n1,n2", "sh", "-c", "[ $RANK = 0 ] || exit 3; cat; exit 4")
    job.read_until("rank 1 on n2 exited with status 3; the others go on")
    assert job.finish(b"finished\n").fails(3, "rank 0 on n1 exited with status 4").out == "finished\n"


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
    kill_on(cluster, "n2", "plaunch-orted")
    assert job.finish().ok().lines == ["n1", "n3", "n4"]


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


@pytest.mark.loopback
def test_a_restart_reads_a_file_again_and_says_when_it_cannot(cluster):
    line = "plaunch -np 1 --restarts 1 sh -c 'cat; [ $PLAUNCH_RESTART = 1 ]'"
    assert cluster.sh(f"echo deck >in; {line} <in").ok().out == "deck\n" * 2
    assert "stdin is not a file" in cluster.sh(f"echo deck | {line}").ok().err
