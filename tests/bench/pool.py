"""Jobs on a pool: how fast they run, and whether many leave it holding more than few do."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

from cluster import TOOLS, names, wait_until
from launchers import hydra
from race import Runner, has_lines, judge, race, ratio

PRRTE = TOOLS / "openmpi5/bin"
SMALL_JOBS = 40

# A job of each kind prints two lines: plain, with GPUs and memory, failing, restarted, a queue and detached.
JOBS = """
case $(($1 % 10)) in
  0) plaunch --pool soak -np 2 --gpus-per-rank 1 --mem-per-rank 64M hostname ;;
  1) plaunch --pool soak -np 1 sh -c 'hostname; hostname; exit 3' 2>/dev/null; [ $? = 3 ] ;;
  2) plaunch --pool soak -np 1 --restarts 1 sh -c 'hostname; [ "$PLAUNCH_RESTART" = 1 ]' 2>/dev/null ;;
  3) plaunch --pool soak --commands tasks ;;
  4) id=$(plaunch --pool soak --detach -np 2 hostname) && plaunch-ctl attach "$id" && plaunch-ctl rm "$id" ;;
  *) plaunch --pool soak -np 2 --map-by node hostname ;;
esac
"""


def hostname(cluster, rounds):
    cluster.run("plaunch-ctl", "start", "wide", "-hostfile", cluster.hostfile(64)).clean()
    check = has_lines(names(64))
    runners = [
        Runner("plaunch --pool", ["plaunch", "--pool", "wide", "-pernode", "hostname"], check),
        Runner("64 local forks", ["bash", "-c", "for n in {1..64}; do hostname & done; wait"], has_lines(["login"] * 64)),
        Runner("Hydra", hydra(cluster, 64) + ["hostname"], check, most_runs=3),
    ]
    medians = race(cluster, "hostname on a pool of 64 hosts", runners, rounds * 10)
    judge("times the forks", ratio(medians, "plaunch --pool", "64 local forks"), at_most=1.25)
    judge("times faster than Hydra", ratio(medians, "Hydra", "plaunch --pool"), at_least=30)
    cluster.run("plaunch-ctl", "stop", "wide").clean()


def small_jobs(cluster, rounds):
    def check(output):
        lines = output.decode().splitlines()
        return None if len(lines) == 2 * SMALL_JOBS and set(lines) <= set(names(4)) else "wrong output"

    def runner(name, *launcher, **settings):
        return Runner(name, ["xargs", "-a", jobs, "-P", 4, "-I", "{}", *launcher, "-np", 2, "hostname"], check, **settings)

    @contextlib.contextmanager
    def pool():
        cluster.run("plaunch-ctl", "start", "small", "-hostfile", hosts).clean()
        yield
        cluster.run("plaunch-ctl", "stop", "small").clean()

    @contextlib.contextmanager
    def standing_daemons():
        prte = cluster.start(PRRTE / "prte", "--hostfile", hosts, "--report-uri", "dvm", stderr=subprocess.DEVNULL)
        prte.read_until("DVM ready", "stdout")
        yield
        cluster.kill_leftovers()
        prte.finish()

    hosts, jobs = cluster.hostfile(4, "slots=2"), cluster.write("jobs", "job\n" * SMALL_JOBS)
    runners = [
        runner("plaunch --pool", "plaunch", "--pool", "small", around=pool),
        runner("plaunch, cold", "plaunch", "-hostfile", hosts),
    ]
    if PRRTE.exists():
        # It refuses a job whose slots an ending one still holds, and now and then it hangs.
        prun = [PRRTE / "prun", "--dvm-uri", "file:dvm", "--map-by", ":oversubscribe"]
        runners.append(runner("prun", *prun, around=standing_daemons, time_limit=5))
    medians = race(cluster, f"{SMALL_JOBS} two-rank jobs on 4 hosts, 4 at a time", runners, rounds * 2)
    judge("times faster than cold", ratio(medians, "plaunch, cold", "plaunch --pool"), at_least=10)
    judge("times faster than prun", ratio(medians, "prun", "plaunch --pool"), at_least=1)


def run_jobs(cluster, count):
    line = f"set -o pipefail; seq {count} | xargs -P 4 -n 1 sh job | wc -l"
    began = time.perf_counter()
    out, err = cluster.start("bash", "-c", line).process.communicate()
    assert out.split() == [b"%d" % (2 * count)] and b"xargs" not in err, (out, err[-1000:])
    return time.perf_counter() - began


def holdings(cluster, processes):
    """Kilobytes that are the processes' own, and descriptors, summed by name."""
    wait_until(lambda: len(cluster.job_processes()) == processes, "the jobs' processes to end")
    time.sleep(1)
    held = {}
    for process in cluster.job_processes():
        folder = Path(f"/proc/{process.pid}")
        memory, descriptors = held.get(process.name, (0, 0))
        held[process.name] = (
            memory + int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
            descriptors + len(list((folder / "fd").iterdir())),
        )
    return held


def soak(cluster):
    print("\nOne pool of 4 hosts, with 4 jobs submitted at a time", flush=True)
    cluster.write("job", JOBS)
    cluster.write("tasks", "hostname\nhostname\n")
    cluster.run("plaunch-ctl", "start", "soak", "-hostfile", cluster.hostfile(4, "slots=2 gpus=2 mem=1G")).clean()
    processes = len(cluster.job_processes())
    seconds = run_jobs(cluster, 1000)
    few = holdings(cluster, processes)
    seconds += run_jobs(cluster, 9000)
    many = holdings(cluster, processes)
    print(f"  10,000 jobs in {seconds:.0f} s")
    for name in few:
        print(f"  {name:<14} {few[name][0]} then {many[name][0]} kB, {few[name][1]} then {many[name][1]} descriptors")
    for index, what in enumerate(("memory", "descriptors")):
        after_few, after_many = (sum(each[index] for each in held.values()) for held in (few, many))
        judge(f"{what} after 10,000 jobs over that after 1,000", after_many / after_few, at_most=1)
    cluster.run("plaunch-ctl", "stop", "soak").clean()
