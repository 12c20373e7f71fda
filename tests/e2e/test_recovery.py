"""Where the ranks of a restart go, and what makes a host bad."""

import time

import pytest

from cluster import wait_until
from pools import ctl, table  # noqa: F401

SKIP = ["--skip-bad-hosts", "--grace", 0, "--report", "report.json"]
UNTIL_TOLD = ["--stdin", "all", "sh", "-c", "echo $RANK/$WORLD_SIZE $(hostname); cat"]


def story(cluster):
    return [(attempt["exit_code"], " ".join(attempt["hosts"])) for attempt in cluster.report()["attempts"]]


def test_only_a_lost_hosts_ranks_move_and_the_report_tells_of_each_run(cluster, shape):
    began = time.time()
    job = cluster.start("plaunch", *shape, *SKIP, "--restarts", 1, "-np", 3, "-H", "n[1-4]", *UNTIL_TOLD)
    job.read_lines(3)
    cluster.kill("n1", "plaunch-orted")
    assert job.finish().ok().lines == ["0/3 n4", "1/3 n2", "2/3 n3"]
    assert story(cluster) == [(125, "n1 n2 n3"), (0, "n4 n2 n3")]
    first, second = cluster.report()["attempts"]
    assert first["error"].startswith("lost n1") and second["error"] is None
    assert began <= first["start"] < first["start"] + first["seconds"] < second["start"] <= time.time()


@pytest.mark.parametrize("in_pool", [False, True])
def test_a_host_where_the_job_fails_twice_running_is_left_for_a_spare(cluster, ctl, in_pool):  # noqa: F811
    where = ["--pool", ctl.pool("n1:1\nn2:1\nn3:1\n").name] if in_pool else ["-H", "n[1-3]"]
    job = [*where, "--restarts", 2, "--report", "report.json", "sh", "-c", "[ $(hostname) != n2 ]"]
    cluster.plaunch("-np", 2, "--skip-bad-hosts", *job).fails(0, "moving the ranks of n2 to a spare")
    assert story(cluster) == [(1, "n1 n2"), (1, "n1 n2"), (0, "n1 n3")]
    cluster.plaunch("-np", 2, *job).fails(1)
    assert story(cluster) == [(1, "n1 n2")] * 3
    cluster.plaunch("--skip-bad-hosts", *job).fails(1)
    assert story(cluster) == [(1, "n1 n2 n3")] * 3


def test_a_restart_in_a_pool_waits_for_its_own_host(cluster, ctl):  # noqa: F811
    pool = ctl.pool("n1:1\nn2:1\n")
    first = pool.hold(1)
    job = pool.start("-np", 1, "--restarts", 1, "sh", "-c", "hostname; cat; [ $PLAUNCH_RESTART = 1 ]")
    assert job.read_lines(1) == ["n2"]
    first.finish().clean()
    assert job.finish().ok().out == "n2\n"


def test_a_job_within_bounds_shrinks_and_grows_again(cluster):
    job = cluster.start("plaunch", *SKIP, "--restarts", 3, "-np", "2:3", "-H", "n[1-3]", *UNTIL_TOLD)
    job.read_lines(3)
    cluster.kill("n2", "plaunch-orted")
    assert sorted(job.read_lines(2)) == ["0/2 n1", "1/2 n3"]
    wait_until(lambda: cluster.processes("n1", "cat"), "rank 0 to read")
    cluster.kill("n1", "cat")
    assert job.finish().fails(0, "going on with 2 ranks, where it had 3").lines == ["0/3 n1", "1/3 n3", "2/3 n2"]


@pytest.mark.parametrize("skip", [[], ["--skip-bad-hosts"]])
def test_a_delay_rides_out_a_reboot(cluster, skip):
    options = ["--restarts", 20, "--restart-delay", "200ms", "--launch-timeout", 2, "--grace", 0]
    job = cluster.start("plaunch", *skip, *options, "-np", 2, "-H", "n1,n2", *UNTIL_TOLD)
    job.read_lines(2)
    boot = cluster.stop_sshd("n2")
    cluster.kill("n2", "plaunch-orted")
    job.read_until("(2 of 20 restarts)")
    boot()
    assert job.finish().ok().lines == ["0/2 n1", "1/2 n2"]


@pytest.mark.loopback
def test_a_delay_comes_before_each_restart_and_within_the_time_out(cluster):
    job = ["-np", 1, "--restarts", 2, "--report", "report.json", "false"]
    cluster.plaunch("--restart-delay", "300ms", *job).fails(1, "waiting 0.3 s before the restart")
    runs = cluster.report()["attempts"]
    assert len(runs) == 3 and all(later["start"] - run["start"] > 0.25 for run, later in zip(runs, runs[1:]))
    cluster.plaunch("--restart-delay", "1h", "--timeout", "1m", *job).fails(1, "leaves no time")


def test_a_health_check_makes_a_host_bad(cluster, shape):
    sick = ["--health-check", "echo first; [ $(hostname) != n2 ] || { echo 'GPU 3 fell off the bus' >&2; exit 1; }"]
    job = [*shape, "-H", "n[1-3]", "-np", 2]
    assert cluster.plaunch(*job, *sick, "hostname").fails(125, "n2 failed the health check: GPU 3 fell off the bus").out == ""
    assert cluster.plaunch(*job, *sick, *SKIP, "hostname").fails(0, "skipping n2").lines == ["n1", "n3"]
    cluster.plaunch(*job, *SKIP, "--health-check", "exit 4", "true").fails(125, "which exited with status 4")
    hangs = ["--launch-timeout", 3, "--health-check", "echo probing; sleep 1000"]
    cluster.plaunch("-np", 1, *hangs, "true").fails(125, "did not finish the health check", "3 s: probing")


def test_a_health_check_runs_before_each_start_and_can_be_shipped(cluster):
    cluster.separate_homes("n1", "n2")
    cluster.sh("mkdir p; echo '! cat broken' >p/check").clean()
    options = ["--ship", "p", "--health-check", "sh check", "--restarts", 1, "-np", 1, "-H", "n1,n2"]
    cluster.plaunch(*SKIP, *options, "sh", "-c", "[ $PLAUNCH_RESTART = 1 ] || ! echo ECC >broken").fails(0, "check: ECC")
    assert story(cluster) == [(1, "n1"), (0, "n2")]


def test_check_shows_sick_hosts_missing_gpus_and_hosts_cut_off_from_rank_0(cluster, shape):
    def states(hosts, *options, status):
        result = cluster.plaunch(*shape, "--check", "-f", cluster.write("hosts", hosts), *options).fails(status)
        return [row["state"] for row in table(result.out)]

    sick = ["--health-check", "[ $(hostname) = n1 ] || ! echo hot"]
    assert states("n1\nn2", *sick, status=125) == ["ok", "failed the health check: hot"]
    assert states("n1\nn2", *sick, "--skip-bad-hosts", status=0)[1] == "failed the health check: hot"
    assert states("n1 gpus=8", status=0) == ["ok, but is declared with 8 GPUs, and none was found"]
    assert states("n1 gpus=8", "-pergpu", status=125) == ["is declared with 8 GPUs, and none was found"]
    assert states("n1", "-pergpu", status=125) == ["has no GPU for -pergpu"]
    cluster.firewall("n1", "ip saddr 10.77.0.4 tcp dport != 22 tcp flags syn reject")
    assert [state.partition(" port")[0] for state in states("n[1-3]", status=0)] == [
        "ok",
        "ok",
        "ok, but cannot reach rank 0's address, 10.77.0.2",
    ]
    assert states("n[1-3]", "--rank-env", "torch", status=125)[2].startswith("cannot reach")
