"""--keep."""

import os
import signal

import pytest

from cluster import wait_until

HOSTS = ["--radix", 2, "-H", "login,n[1-4]"]


def daemons_used(cluster, keep="10m", *options):
    pids = cluster.plaunch("--keep", keep, *HOSTS, *options, "sh", "-c", "echo $PPID").clean().lines
    assert len(set(pids)) == 5
    return pids


def test_a_kept_tree_is_reused_until_told_to_end(cluster):
    first = daemons_used(cluster)
    logins = cluster.sshd_log("n1")
    cluster.plaunch("--keep", "10m", *HOSTS, "false").fails(1)
    assert daemons_used(cluster, "10m", "--report", "report.json") == first
    assert cluster.parents()["n2"] == "n1" and cluster.sshd_log("n1") == logins
    assert daemons_used(cluster, 0) == first


def test_each_job_has_its_own_environment_directory_and_limits(cluster):
    show = "plaunch --keep {} -H login,n1 -l sh -c 'echo $ONE$TWO $PWD; [ $RANK = 1 ] || echo $(ulimit -n) $(umask)'"
    first = cluster.sh("ulimit -Sn 100; umask 077; cd /usr; ONE=1 " + show.format("10m")).clean()
    second = cluster.sh("ulimit -Sn 200; umask 022; cd /etc; TWO=2 " + show.format(0)).clean()
    assert first.lines == ["[0@login] 1 /usr", "[0@login] 100 0077", "[1@n1] 1 /usr"]
    assert second.lines == ["[0@login] 2 /etc", "[0@login] 200 0022", "[1@n1] 2 /etc"]


def test_much_output_job_after_job(cluster):
    expected = sorted([str(number) for number in range(1, 300001)] * 5)
    for keep in ("10m", "10m", 0):
        assert cluster.plaunch("--keep", keep, *HOSTS, "seq", 300000).clean().lines == expected


def test_it_ends_by_itself_and_only_its_user_can_reach_it(cluster):
    daemons_used(cluster, 3)
    (socket,) = cluster.path_on("login", "/tmp/plaunch-2000").glob("tree-*")
    assert "denied" in cluster.run("ls", f"/tmp/plaunch-2000/{socket.name}", user="other").err
    wait_until(lambda: not cluster.job_processes(), "the tree to end")
    assert not socket.exists()


def test_other_spawn_options_get_another_tree(cluster):
    first = daemons_used(cluster)
    assert set(daemons_used(cluster, 0, "--radix", 3)).isdisjoint(first)
    assert daemons_used(cluster, 0) == first


def test_a_busy_tree_is_left_alone(cluster):
    first = daemons_used(cluster)
    busy = cluster.start("plaunch", "--keep", "10m", *HOSTS, "sh", "-c", "echo $PPID; cat")
    assert sorted(busy.read_lines(5)) == first
    assert set(daemons_used(cluster)).isdisjoint(first)
    assert busy.finish(b"on\n").clean().out == "on\n"
    assert daemons_used(cluster, 0) == first


@pytest.mark.parametrize("host, number", [("n2", signal.SIGKILL), ("n2", signal.SIGSTOP), ("login", signal.SIGKILL)])
def test_a_broken_tree_is_replaced(cluster, host, number):
    first = daemons_used(cluster)
    (victim,) = cluster.processes(host, "plaunch-orted")
    os.kill(victim.pid, number)
    second = daemons_used(cluster)
    assert set(second).isdisjoint(first)
    if number == signal.SIGSTOP:
        os.kill(victim.pid, signal.SIGCONT)
    assert daemons_used(cluster, 0) == second


def test_a_tree_with_lower_hard_limits_is_not_reused(cluster):
    show = "plaunch -np 1 --keep {} sh -c 'ulimit -Hn'"
    outputs = cluster.sh(
        f"(ulimit -n 100; {show.format(60)}); (ulimit -n 200; {show.format(0)}); ulimit -n 100; {show.format(0)}"
    )
    assert outputs.clean().out.split() == ["100", "200", "100"]
