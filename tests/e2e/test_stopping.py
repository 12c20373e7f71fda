"""Ctrl-Z, fg and the background."""

import signal
import time

from cluster import wait_until
from terminal import Terminal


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


def test_a_stop_reaches_ranks_that_are_being_sent_input(cluster):
    with open("/dev/zero") as endless:
        job = cluster.start("plaunch", "-H", "n1", "sh", "-c", "exec cat >/dev/null", stdin=endless)
    wait_until(lambda: cluster.states("cat"), "the rank")
    for _ in range(20):
        job.signal(signal.SIGTSTP)
        wait_until(lambda: cluster.states("cat") + cluster.states("plaunch") == ["T", "T"], "the job to stop")
        job.signal(signal.SIGCONT)
        wait_until(lambda: cluster.states("cat") != ["T"], "the rank to resume")
    job.signal(signal.SIGTERM)
    job.finish().fails(143)


def test_ctrl_z_with_no_shell_to_return_to_leaves_plaunch_awake(cluster):
    terminal = Terminal(cluster, "plaunch", "-H", "n1", "sh", "-c", "echo up; exec sleep 1000")
    terminal.expect("up")
    wait_until(lambda: cluster.states("sleep"), "the rank")
    for state in "TST":
        terminal.type("\x1a")
        wait_until(lambda: cluster.states("sleep") == [state], f"the rank to be in state {state}")
    terminal.expect("Ctrl-Z resumes them")
    terminal.type("\x03")
    assert terminal.status() == 130


def test_a_stop_does_not_use_up_the_grace_time(cluster):
    saver = (
        "trap 'echo saving; until [ -e go ]; do sleep 0.1; done; touch saved; exit' TERM; echo up; sleep 1000 & wait"
    )
    job = cluster.sleepers("--grace", "1h", hosts=1, script=saver)
    wait_until(lambda: cluster.states("sleep"), "the rank to wait")
    job.signal(signal.SIGTERM)
    job.read_lines(1)
    job.signal(signal.SIGTSTP)
    wait_until(lambda: cluster.states("plaunch") == ["T"], "plaunch to stop")
    time.sleep(0.5)
    cluster.write("go", "")
    wait_until((cluster.work / "saved").exists, "the rank to save")
    job.signal(signal.SIGCONT)
    job.finish().fails(143)


def test_a_rank_that_something_else_stopped_gets_to_save(cluster):
    job = cluster.sleepers("--grace", "1h", hosts=1, script="trap 'echo saved; exit' TERM; echo up; kill -STOP $$")
    wait_until(lambda: cluster.states("sh") == ["T"], "the rank to stop")
    job.signal(signal.SIGTERM)
    assert job.finish().fails(143).out == "saved\n"
