"""Restarts beside a launch, and --ship beside rsync."""

import contextlib
import shutil
from pathlib import Path

from cluster import names
from race import Runner, has_lines, judge, race, ratio

HOSTS = names(16)
# Random bytes, so that nothing is gained by compressing them.
PROJECT = """
mkdir project; cd project; head -c {} /dev/urandom >large
for folder in $(seq 100); do mkdir $folder; head -c 200K /dev/urandom | split -b 2K -a 2 - $folder/; done
"""
CHECK = "echo $(find . -type f | wc -l) $(tail -c 1M large | cksum)"


def restarts(cluster, rounds):
    job = ["plaunch", "-hostfile", cluster.hostfile(16), "-pernode"]
    failures = {"all ranks fail": "exit 1", "one fails, 15 are ended": "[ $RANK != 0 ] || exit 1; exec sleep 100"}
    runners = [Runner("one launch", job + ["sh", "-c", "exec hostname"], has_lines(HOSTS))]
    for name, script in failures.items():
        argv = job + ["--restarts", 10, "sh", "-c", f"[ $PLAUNCH_RESTART = 10 ] && exec hostname; {script}"]
        runners.append(Runner(name, argv, has_lines(HOSTS)))
    medians = race(cluster, "Ten restarts on 16 hosts", runners, rounds * 3)
    for name in failures:
        judge(f"times one launch, when {name}", ratio(medians, name, "one launch"), at_most=2)


def peak_memory(cluster):
    """Of plaunch or any daemon, in MB."""
    running = cluster.start("plaunch", "-H", "n[1-4]", "--ship", "project", "sh", "-c", "echo up; cat")
    running.read_lines(4)
    statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in cluster.processes() if "plaunch" in each.name]
    running.finish().clean()
    return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000


def ship(cluster, rounds):
    homes = cluster.separate_homes(*HOSTS)

    def empty_homes():
        for folder in (home / name for home in homes for name in (".plaunch", "copy")):
            shutil.rmtree(folder, ignore_errors=True)
        return contextlib.nullcontext()

    def has_copies(pattern):
        def check(_):
            expected = cluster.sh(f"cd project; {CHECK}").out
            whole = all(cluster.sh(f"cd ~/{pattern}; {CHECK}", on=host).out == expected for host in HOSTS)
            return None if whole else "wrong copy"

        return check

    cluster.sh(PROJECT.format("50M")).clean()
    small = peak_memory(cluster)
    cluster.sh("head -c 500M /dev/urandom >project/large").clean()
    empty_homes()
    print(f"\nPeak memory of --ship to 4 hosts: {small:.1f} MB with a file of 50 MB, {peak_memory(cluster):.1f} MB with 500")
    runners = []
    for name, argv, copy in (
        ("plaunch", ["plaunch", "-hostfile", cluster.hostfile(16), "-pernode", "--ship", "project", "true"], ".plaunch/work/*"),
        ("rsync", ["sh", "-c", f"echo {' '.join(HOSTS)} | xargs -P 16 -n 1 sh -c 'rsync -a project/ $0:copy'"], "copy"),
    ):
        runners.append(Runner(f"{name}, first time", argv, has_copies(copy), around=empty_homes, time_limit=300))
        runners.append(Runner(f"{name}, no change", argv, has_copies(copy)))
    medians = race(cluster, "10,000 small files and one of 500 MB to 16 hosts", runners, min(rounds, 3))
    for case in ("first time", "no change"):
        judge(f"times faster than rsync, {case}", ratio(medians, f"rsync, {case}", f"plaunch, {case}"), at_least=1)
