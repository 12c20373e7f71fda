"""Whether a pool that has run many jobs holds more than one that has run few."""

import re
import time
from pathlib import Path

from cluster import wait_until
from race import judge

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
