"""Pools, detached jobs and plaunch-ctl on the testbed."""

import json
import re

import pytest

from cluster import wait_until

SOCKETS = "/tmp/plaunch-2000"
# For a rank that goes on when the test calls Ctl.open_gate.
GATE = "until [ -e gate ]; do sleep 0.05; done"


def table(text):
    """The rows of the first table in the text, each by its headings."""
    headings, *rows = [re.split(r" {2,}", line.strip()) for line in text.split("\n\n")[0].splitlines()]
    return [dict(zip(headings, row)) for row in rows]


def assert_unharmed(job, ranks):
    """Ends a job from Pool.hold, whose ranks must all still answer."""
    assert job.finish(b"on\n").clean().out == "on\n" * ranks


class Pool:
    def __init__(self, ctl, name):
        self.ctl, self.cluster, self.name = ctl, ctl.cluster, name

    def start(self, *argv, **options):
        return self.cluster.start("plaunch", "--pool", self.name, *argv, **options)

    def run(self, *argv, **options):
        return self.start(*argv, **options).finish()

    def hold(self, ranks, *options, first="hostname"):
        """A running job that lasts until its stdin ends. Its `said` has a line from each rank, sorted."""
        job = self.start("-np", ranks, "--stdin", "all", *options, "sh", "-c", f"{first}; exec cat")
        job.said = sorted(job.read_lines(ranks))
        return job

    def summary(self):
        return self.ctl("hosts", self.name).clean().out.splitlines()[0]

    def hosts(self):
        return {row["host"]: row for row in table(self.ctl("hosts", self.name).clean().out.partition("\n")[2])}

    def wait_until_free(self, *hosts):
        """Until these hosts, or all, are up and have all their slots."""

        def are_free():
            rows = self.hosts()
            return all(re.fullmatch(r"(\d+)/\1", rows[host]["slots"]) for host in hosts or rows)

        wait_until(are_free, lambda: f"free hosts in {self.hosts()}")

    def controller(self):
        (process,) = [each for each in self.cluster.processes("login", "plaunch") if "--pool" not in each.command]
        return process.pid


class Ctl:
    def __init__(self, cluster):
        self.cluster = cluster
        self.state_home = cluster.work / "state"
        self.records = self.state_home / "plaunch/jobs"
        self.sockets = cluster.path_on("login", SOCKETS)

    def __call__(self, *argv, **options):
        return self.cluster.run("plaunch-ctl", *argv, **options)

    def pool(self, hosts, *options, name="lab"):
        """`hosts` is the text of a hostfile."""
        self("start", name, "-hostfile", self.cluster.write(f"{name}.txt", hosts), *options).clean()
        return Pool(self, name)

    def detach(self, *argv, **options):
        (job,) = self.cluster.plaunch("--detach", *argv, **options).ok().lines
        return job

    def open_gate(self):
        self.cluster.write("gate", "")

    def jobs(self, **options):
        return {job["id"]: job for job in json.loads(self("ps", "--json", **options).clean().out)}

    def wait_for_lines(self, job, count):
        wait_until(lambda: len(self("logs", job).ok().lines) >= count, f"{count} lines from {job}")


@pytest.fixture
def ctl(cluster, monkeypatch):
    """Runs plaunch-ctl. Every command of the test shares a new folder of records, and its pools are stopped after it."""
    tool, command = Ctl(cluster), cluster.command

    def with_own_records(argv, on="login", user="tester", env=None):
        return command(argv, on, user, {"XDG_STATE_HOME": str(tool.state_home), **(env or {})})

    monkeypatch.setattr(cluster, "command", with_own_records)
    earlier = set(tool.sockets.glob("*"))
    yield tool
    for socket in list(tool.sockets.glob("pool-*")):
        tool("stop", socket.name.removeprefix("pool-"))
    for stale in set(tool.sockets.glob("*")) - earlier:
        stale.unlink(missing_ok=True)
