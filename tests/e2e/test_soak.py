"""Many launches in a row, to catch what happens once in a thousand."""

import os
import random
import signal
import time

import pytest

from cluster import names

pytestmark = pytest.mark.extended
LAUNCH = ["plaunch", "--radix", 2, "--grace", 1, "-H", "n[1-8]"]


def test_a_thousand_clean_launches(cluster):
    expected = sorted(f"{host} {line}" for host in names(8) for line in (1, 2, 3))
    for _ in range(1000):
        result = cluster.run(*LAUNCH, "sh", "-c", 'read host </proc/sys/kernel/hostname; printf "$host %s\\n" 1 2 3')
        assert result.clean().lines == expected
        assert cluster.job_processes() == []


def test_two_hundred_launches_with_a_random_kill(cluster):
    dice = random.Random(7)
    for attempt in range(200):
        job = cluster.start(*LAUNCH, "sh", "-c", "setsid sleep 1000 & echo up; exec sleep 1000")
        time.sleep(dice.uniform(0, 0.4))
        victims = [
            each for each in cluster.processes() if each.name in ("plaunch", "plaunch-orted", "plaunch-guard", "sshd")
        ]
        victim = dice.choice(victims).pid if victims else job.pid
        try:
            os.kill(victim, signal.SIGKILL)
        except ProcessLookupError:
            pass
        # A kill during a login is retried, and then the job must run whole.
        started = 0
        while started < 8 and job.read_line_or_end():
            started += 1
        if started == 8 and not job.ends_within(0.5):
            job.signal(signal.SIGTERM)
        result = job.finish()
        assert result.status in (125, 137, 143, -signal.SIGKILL), f"attempt {attempt}: {result}"
        assert result.status == -signal.SIGKILL or result.err.startswith("plaunch: ")
        cluster.assert_nothing_left()
