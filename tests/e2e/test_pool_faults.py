"""What goes wrong with one job, host or controller of a pool, and what that leaves alone."""

# flake8: noqa: F811

import array
import fcntl
import os
import signal
import termios

import pytest

from cluster import names, wait_until
from pools import assert_unharmed, ctl  # noqa: F401
from terminal import Terminal

SLEEP = ["sh", "-c", "echo up; exec sleep 1000"]


@pytest.fixture
def pool(ctl):
    """Half of each host is held by a job that must notice nothing, and the other half must be free in the end."""
    shared = ctl.pool("login slots=2\nn[1-2] slots=2", "--radix", 1)
    bystander = shared.hold(3, "--map-by", "node")
    yield shared
    assert shared.run("-np", 3, "hostname").ok().lines == ["login", "n1", "n2"]
    assert_unharmed(bystander, 3)


def test_a_blocked_reader_holds_up_only_its_own_job(cluster, pool):
    blocked = pool.start("-H", "n2:1", "seq", 5000000)

    def is_full():
        unread = array.array("i", [0])
        fcntl.ioctl(blocked.process.stdout, termios.FIONREAD, unread)
        return unread[0] > 0 and cluster.states("seq") == ["S"]

    wait_until(is_full, "the output to back up")
    # This goes over the same links, since n2 is below n1.
    assert pool.run("-H", "n1:1", "seq", 500000).clean().raw == cluster.run("seq", 500000).raw
    assert cluster.states("seq") == ["S"]
    assert blocked.finish().clean().raw == cluster.run("seq", 5000000).raw


def test_ended_ranks_hold_no_room_while_their_reader_is_blocked(cluster, pool):
    # More than the credit, and less than the credit and the pipes together.
    blocked = pool.start("-H", "login:1", "sh", "-c", "echo up; head -c 1200000 /dev/zero")
    blocked.read_lines(1)
    assert pool.run("-H", "login:1", "hostname").ok().lines == ["login"]
    assert blocked.finish().clean().raw == bytes(1200000)


def test_a_crash_ends_only_its_own_job(cluster, pool):
    pool.run("-np", 3, "sh", "-c", "[ $RANK = 1 ] && kill -SEGV $$; exec sleep 1000").fails(139, "rank 1 on n1", "SIGSEGV")
    assert cluster.states("sleep") == []


def test_a_sweep_takes_only_its_own_jobs_strays(cluster, ctl):
    shared = ctl.pool("n1 slots=2")
    first, second = [shared.hold(1, first="(setsid sleep 1000 >&- 2>&- & echo $!)") for _ in range(2)]
    wait_until(lambda: len(cluster.states("sleep")) == 2, "the strays")
    assert_unharmed(first, 1)
    assert [str(each.pid) for each in cluster.processes(name="sleep")] == second.said
    assert_unharmed(second, 1)
    assert cluster.states("sleep") == []


def test_ctrl_z_and_ctrl_c_reach_only_their_own_job(cluster, pool):
    shell = Terminal(cluster, "bash", "--norc", "-i")
    shell.type("plaunch --pool lab -np 3 sleep 1000\n")
    wait_until(lambda: len(cluster.states("sleep")) == 3, "the ranks")
    shell.type("\x1a")
    shell.expect("Stopped")
    wait_until(lambda: cluster.states("sleep") == ["T"] * 3, "the ranks to stop")
    assert cluster.states("cat") == ["S"] * 3 and "2 jobs running" in pool.summary()
    shell.type("fg; exit $?\n")
    wait_until(lambda: cluster.states("sleep") == ["S"] * 3, "the ranks to resume")
    shell.type("\x03")
    assert shell.status() == 130 and cluster.states("sleep") == []


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_killed_client_gives_up_its_room_or_its_place_in_line(cluster, pool, stopped):
    job = pool.start("-np", 3, *SLEEP)
    job.read_lines(3)
    waiter = pool.start("-np", 3, "touch", "ran")
    waiter.read_until("waiting in the pool")
    waiter.process.kill()
    wait_until(lambda: "0 waiting" in pool.summary(), "the waiting job to go")
    if stopped:
        job.signal(signal.SIGTSTP)
        wait_until(lambda: cluster.states("sleep") == ["T"] * 3, "the ranks to stop")
    job.process.kill()
    wait_until(lambda: "1 job running" in pool.summary(), "the running job to go")
    assert cluster.states("sleep") == [] and not (cluster.work / "ran").exists()


def test_each_job_has_its_own_environment_folder_and_limits(cluster, ctl):
    cluster.sh("ulimit -Sn 300; umask 027; POOL=0 plaunch-ctl start lab -H login:2,n1:2").clean()
    show = "echo $POOL$ONE$TWO $PWD $([ $RANK = 1 ] || echo $(ulimit -n) $(umask)); exec cat"
    line = f"exec plaunch --pool lab -pernode --stdin all -l sh -c '{show}'"
    first = cluster.start("bash", "-c", f"ulimit -Sn 100; umask 077; cd /usr; ONE=1 {line}")
    assert sorted(first.read_lines(2)) == ["[0@login] 1 /usr 100 0077", "[1@n1] 1 /usr"]
    second = cluster.sh(f"ulimit -Sn 500; umask 002; cd /etc; TWO=2 {line}")
    assert second.clean().lines == ["[0@login] 2 /etc 500 0002", "[1@n1] 2 /etc"]
    first.finish().clean()


@pytest.mark.parametrize("how", ["killed daemon", "cut cable"])
def test_a_lost_host_fails_only_the_jobs_on_it_or_below_it(cluster, ctl, how):
    pool = ctl.pool("n[1-6] slots=1", "--radix", 2, "--heartbeat-timeout", 3, "--launch-timeout", 4)
    pool.run("--report", "report.json", "true").clean()
    parents = cluster.parents()
    below = {host for host in parents if "n1" in (parents[host], parents.get(parents[host]))}
    others = sorted(set(parents) - below - {"n1"})
    assert below and others
    jobs = {host: pool.hold(1, "--grace", 0.2, "-H", host) for host in parents}
    if how == "cut cable":
        repair = cluster.cut("n1")
    else:
        repair = cluster.stop_sshd("n1")
        cluster.kill("n1", "plaunch-orted")
    for host in ["n1", *below]:
        jobs[host].read_until("lost n1")
        jobs[host].finish().fails(125)
    pool.wait_until_free(*below)
    assert pool.hosts()["n1"]["state"].startswith("down: ")
    assert pool.run("-np", len(below), "hostname").ok().lines == sorted(below)
    needs_it = pool.start("-H", "n1", "hostname")
    needs_it.read_until("for n1 to come back")
    repair()
    assert needs_it.finish().clean().out == "n1\n"
    for host in others:
        assert_unharmed(jobs[host], 1)
    assert pool.run("hostname").ok().lines == names(6)
    assert cluster.states("cat") == []


def test_a_killed_head_daemon_fails_the_running_jobs_and_the_pool_goes_on(cluster, ctl):
    pool = ctl.pool("n[1-2] slots=1")
    job = pool.start("--grace", 0.2, *SLEEP)
    job.read_lines(2)
    cluster.kill("login", "plaunch-orted")
    job.finish().fails(125, "lost the head daemon")
    wait_until(lambda: cluster.states("sleep") == [], "the ranks to end")
    pool.wait_until_free()
    assert pool.run("hostname").clean().lines == names(2)


def test_a_waiting_job_outlasts_a_killed_head_daemon(cluster, ctl):
    pool = ctl.pool("n[1-2] slots=1")
    holder = pool.hold(2, "--grace", 0.2)
    waiter = pool.start("-np", 2, "hostname")
    waiter.read_until("waiting in the pool")
    cluster.kill("login", "plaunch-orted")
    holder.read_until("lost the head daemon")
    assert waiter.finish().clean().lines == names(2)


def test_a_killed_controller_leaves_no_rank_and_everyone_says_so(cluster, ctl):
    pool = ctl.pool("login slots=1\nn[1-3] slots=1", "--radix", 1)
    detached = ctl.detach("--pool", "lab", "-np", 2, *SLEEP)
    ctl.wait_for_lines(detached, 2)
    running = pool.start("-np", 2, *SLEEP)
    running.read_lines(2)
    waiting = pool.start("true")
    waiting.read_until("waiting in the pool")
    os.kill(pool.controller(), signal.SIGKILL)
    news = "lost the controller of the pool lab"
    for result in (running.finish(), waiting.finish(), ctl("wait", detached)):
        result.fails(125, news)
    cluster.assert_nothing_left()
    assert news in ctl("ps").clean().out and ctl.jobs()[detached]["exit_code"] == 125
    assert ctl("logs", detached).fails(0, news).out == "up\nup\n"
