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
    fails = "[ $PLAUNCH_RESTART = 10 ] && exec hostname; [ $RANK != 0 ] || exit 1; exec sleep 100"
    runners = [
        Runner("one launch", job + ["sh", "-c", "exec hostname"], has_lines(HOSTS)),
        Runner("ten restarts", job + ["--restarts", 10, "sh", "-c", fails], has_lines(HOSTS)),
    ]
    medians = race(cluster, "Restarts on 16 hosts", runners, rounds * 3)
    judge("times one launch", ratio(medians, "ten restarts", "one launch"), at_most=2)


def peak_memory(cluster, job):
    """Of plaunch or any daemon, in MB."""
    running = cluster.start(*job, "sh", "-c", "echo up; cat")
    running.read_lines(16)
    statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in cluster.processes() if "plaunch" in each.name]
    running.finish().clean()
    return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000


def ship(cluster, rounds):
    homes = cluster.separate_homes(*HOSTS)
    job = ["plaunch", "-hostfile", cluster.hostfile(16), "-pernode", "--ship", "project"]
    rsync = ["sh", "-c", f"echo {' '.join(HOSTS)} | xargs -P 16 -n 1 sh -c 'rsync -a project/ $0:copy'"]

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

    def with_earlier_copy(argv):
        def around():
            empty_homes()
            cluster.start(*argv).process.communicate()
            return contextlib.nullcontext()

        return around

    cluster.sh(PROJECT.format("50M")).clean()
    small = peak_memory(cluster, job)
    cluster.sh("head -c 500M /dev/urandom >project/large").clean()
    empty_homes()
    print(f"\nPeak memory of --ship: {small:.1f} MB with a file of 50 MB, {peak_memory(cluster, job):.1f} MB with 500")
    contenders = [("plaunch", job + ["true"], has_copies(".plaunch/work/*")), ("rsync", rsync, has_copies("copy"))]
    for title, around in (("first time", lambda _: empty_homes), ("nothing changed", with_earlier_copy)):
        runners = [Runner(name, argv, check, around=around(argv), time_limit=300) for name, argv, check in contenders]
        medians = race(cluster, f"10,000 small files and one of 500 MB to 16 hosts, {title}", runners, min(rounds, 3))
        judge("times faster than rsync", ratio(medians, "rsync", "plaunch"), at_least=1)
