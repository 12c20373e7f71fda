"""What the daemons hold and cost while they wait, and what planning a large job takes."""

import re
import subprocess
import time
from pathlib import Path

import scale
from cluster import wait_until
from launchers import hydra, plaunch
from race import Runner, judge, race


def megabytes(process, field):
    return int(re.search(field + r":\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def end(cluster, job):
    job.process.terminate()
    job.finish()
    wait_until(lambda: not cluster.job_processes(), "the job to end")


def memory(cluster, rounds):
    print("\nMemory and idle cost")
    sizes = {}
    for name, argv in {
        "plaunch-orted": plaunch(cluster, 2, "--radix", 1),
        "hydra_pmi_proxy": hydra(cluster, 2),
    }.items():
        job = cluster.start(*argv, "sh", "-c", "echo up; exec sleep 1000")
        job.read_lines(2)
        sizes[name] = megabytes(cluster.processes("n2", name)[0], "VmRSS")
        print(f"  {name} on a leaf: {sizes[name]:.2f} MB")
        if name == "plaunch-orted":
            print(f"  its guardian: {megabytes(cluster.processes('n2', 'plaunch-guard')[0], 'VmRSS'):.2f} MB")
            daemons = cluster.processes(name=name)
            before = [scale.cpu_seconds(daemon) for daemon in daemons]
            time.sleep(20)
            judge(
                "per cent of a core, the busiest idle daemon",
                max(scale.cpu_seconds(daemon) - spent for daemon, spent in zip(daemons, before)) / 20 * 100,
                at_most=0.1,
            )
        end(cluster, job)
    judge("a leaf's RSS over Hydra's", sizes["plaunch-orted"] / sizes["hydra_pmi_proxy"], at_most=1)
    job = cluster.start("plaunch", "--no-tree-spawn", "-hostfile", cluster.hostfile(125), "-ppn", 8, "yes")
    wait_until(lambda: [each.state for each in cluster.processes(name="yes")] == ["S"] * 1000, "the ranks to block")
    time.sleep(2)
    judge(
        "MB, the largest process with a stalled reader and 1,000 ranks",
        max(megabytes(each, "VmHWM") for each in cluster.processes() if each.name.startswith("plaunch")),
        at_most=64,
    )
    end(cluster, job)


def planning(cluster, rounds):
    hosts = cluster.write("many", "node[00001-10000] slots=100 cores=100 mem=512G\n")
    argv = ["plaunch", "--dry-run", "-hostfile", hosts, "-np", 1000000, "--mem-per-rank", "1G", "app"]
    runner = Runner(
        "plaunch --dry-run", argv, lambda text: None if text.count(b" app\n") == 1000000 else "wrong output"
    )
    judge(
        "seconds",
        race(cluster, "Planning and printing 1,000,000 ranks on 10,000 hosts", [runner], rounds).get(runner.name),
        at_most=1,
    )
    # As a rank, since a child of this process would start with this process's peak.
    cluster.plaunch("-np", 1, "--report", "report.json", *argv, stdout=subprocess.DEVNULL).ok()
    judge("MB", cluster.report()["ranks"][0]["max_rss_bytes"] / 1e6, at_most=500)
