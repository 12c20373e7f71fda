"""Hosts that cannot be started, and hosts that only some can start."""

import pytest

from cluster import names

pytestmark = pytest.mark.ssh


def test_all_bad_hosts_are_reported_together_and_no_rank_runs(cluster, shape):
    for host in ("n1", "n2", "n7"):
        cluster.stop_sshd(host)
    result = cluster.plaunch(*shape, "-H", "n[1-4],ghost[1-2],n[5-8]", "--report", "report.json", "touch", "ran")
    result.fails(
        125,
        "cannot reach n[1-2,7]: connection refused on port 22",
        "cannot reach ghost[1-2]: the name does not resolve",
    )
    assert len(result.err.splitlines()) == 2
    assert "--radix" not in shape or "then from here" in result.err
    assert not (cluster.work / "ran").exists()
    assert [host["name"] for host in cluster.report()["hosts"] if host["link"]] == ["n3", "n4", "n5", "n6", "n8"]


def test_hosts_that_drop_all_packets_time_out_by_name(cluster, shape):
    for host in ("n1", "n2", "n6"):
        cluster.firewall(host, "drop")
    result = cluster.plaunch(*shape, "--launch-timeout", 3, "-H", "n[1-8]", "hostname")
    assert result.fails(125, "cannot reach n[1-2,6]: timed out after 3 s while connecting").out == ""


def test_a_login_that_hangs_names_its_step(cluster):
    cluster.configure_sshd("n2", "ForceCommand=cat >/dev/null")
    cluster.plaunch("--launch-timeout", 2, "-H", "n1,n2", "true").fails(125, "n2: timed out", "the daemon's hello")


def test_a_login_that_runs_no_commands_is_quoted(cluster):
    cluster.configure_sshd("n2", "ForceCommand=echo account disabled >&2")
    cluster.plaunch("-H", "n1,n2", "true").fails(125, "n2: the daemon did not start: account disabled")


def test_only_port_22_is_open(cluster, shape):
    for host in ["login"] + names(6):
        cluster.firewall(host, "ct state established accept", "tcp dport 22 accept", "drop")
    assert cluster.plaunch(*shape, "-H", "n[1-6]", "hostname").clean().lines == names(6)


def test_a_banner_stays_out_of_the_output(cluster, shape):
    cluster.write(cluster.home / ".bashrc", "seq 30000; seq 30000 >&2; printf 'Welcome'\n")
    assert cluster.plaunch(*shape, "-H", "n[1-6]", "hostname").clean().lines == names(6)


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_hosts_that_cannot_reach_each_other_are_started_from_here(cluster, ssh):
    for host in names(5):
        cluster.firewall(host, "ip saddr != 10.77.0.1 drop")
    result = cluster.plaunch("--ssh", ssh, "--radix", 2, "-H", "n[1-5]", "--report", "report.json", "hostname")
    assert result.clean().lines == names(5)
    assert set(cluster.parents().values()) == {None}


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_an_sshd_that_starts_late_is_retried(cluster, ssh):
    start_sshd = cluster.stop_sshd("n2")
    job = cluster.start("plaunch", "-v", "--ssh", ssh, "--launch-timeout", 60, "--radix", 1, "-H", "n[1-3]", "hostname")
    job.read_until("n2: connection refused on port 22; trying again")
    cluster.run("sleep", 2)
    start_sshd()
    assert job.finish().ok().lines == names(3)


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_connections_dropped_under_maxstartups_are_retried(cluster, ssh):
    cluster.configure_sshd("n1", "MaxStartups=1")
    cluster.write(cluster.home / ".ssh/config", "Host twin*\n HostName n1\n")
    result = cluster.plaunch("-v", "--ssh", ssh, "--launch-timeout", 60, "-H", "twin[1-8]", "hostname").ok()
    assert result.out == "n1\n" * 8
    assert "hung up before the key exchange ended; trying again" in result.err


def test_bad_hosts_can_be_skipped(cluster, shape):
    cluster.stop_sshd("n1")
    options = [*shape, "--skip-bad-hosts", "--launch-timeout", 2, "-H", "n[1-4]"]
    result = cluster.plaunch(*options, "-np", 3, "hostname").ok()
    assert result.lines == ["n2", "n3", "n4"] and "skipping n1: connection refused" in result.err
    assert cluster.plaunch(*options, "-np", 4, "hostname").fails(125, "4 ranks do not fit in 3 slots").out == ""


def test_check_prints_one_table(cluster):
    cluster.stop_sshd("n2")
    result = cluster.plaunch("--check", "--launch-timeout", 2, "-H", "login,n[1-2]").fails(125)
    rows = [line.split() for line in result.out.splitlines()]
    assert rows[0] == ["host", "link", "login", "cores", "memory", "gpus", "state"]
    assert [(row[0], row[1], row[-1]) for row in rows[1:3]] == [("login", "local", "ok"), ("n1", "libssh2", "ok")]
    assert " ".join(rows[3]) == "n2 - - - - - connection refused on port 22"
    _, row = cluster.plaunch("--check", "-H", "n1").clean().out.splitlines()
    assert row.split()[:2] + row.split()[-1:] == ["n1", "libssh2", "ok"]


def test_a_program_missing_on_one_host_starts_no_rank(cluster, shape):
    (cluster.work / "bin").mkdir()
    cluster.write("bin/tool", "#!/bin/sh\ntouch ran\n", 0o755)
    cluster.cover("n3", cluster.work / "bin")
    cluster.plaunch(*shape, "-H", "n[1-4]", "bin/tool").fails(127, "bin/tool was not found on n3")
    assert not (cluster.work / "ran").exists()


@pytest.mark.loopback
def test_a_program_that_cannot_run_says_why(cluster):
    cluster.plaunch("-H", "n1", cluster.write("data", "text")).fails(126, "is not executable on n1: permission denied")
    cluster.plaunch("-H", "n1", cluster.write("orphan", "#!/absent\n", 0o755)).fails(127, "interpreter or loader")
    cluster.plaunch("-H", "n1", cluster.write("alien", b"\x7fELF\0\0", 0o755)).fails(126, "exec format error")
