"""plaunch beside its peers. scripts/bench runs this, and it runs itself again inside a testbed for each OpenSSH."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import inputs
import launch
import memory
import mpi
import output
import pool
import recovery
import scale
import tasks
from cluster import TOOLS, Cluster
from launchers import HYDRA

ROOT = Path(__file__).parents[2]


@dataclass
class Part:
    run: Callable  # given the cluster and the rounds
    hosts: int
    depends_on_openssh: bool = False


def make_parts(options):
    def cold(count):
        return Part(functools.partial(launch.cold, count=count), count, True)

    return {
        "local": Part(launch.local, 1),
        "one": cold(1),
        "cold64": cold(64),
        "cold266": cold(266),
        "pool": Part(pool.hostname, 64, True),
        "jobs": Part(pool.small_jobs, 4, True),
        "tasks": Part(tasks.short_tasks, 4, True),
        "output": Part(output.output, 4, True),
        "mpi-local": Part(mpi.local, 1),
        "mpi-hosts": Part(mpi.hosts, 64, True),
        "release": Part(lambda *given: launch.beside_release(*given, options.release), 266),
        "upload": Part(launch.upload, 64),
        "soak": Part(lambda cluster, _: pool.soak(cluster), 4),
        "memory": Part(memory.memory, 125),
        "restarts": Part(recovery.restarts, 16),
        "ship": Part(recovery.ship, 16),
        "planning": Part(memory.planning, 1),
        "inputs": Part(lambda cluster, rounds: inputs.run(cluster.state / "plaunch/bin/plaunch", min(rounds, 3)), 1),
        "scale": Part(lambda cluster, _: scale.run(cluster, options.build / "tests/model", options.plot), 64),
    }


def run_here(parts, options):
    for part in parts.values():
        cluster = Cluster(Path(os.environ["PLAUNCH_TESTBED"]))
        with cluster.undo:
            shutil.copy(options.build / "tests/floor", cluster.work)
            part.run(cluster, options.rounds)


def run_in_testbed(parts, options, openssh):
    if not parts:
        return
    ssh = TOOLS / "openssh10/bin/ssh" if openssh == "10" else Path("/usr/bin/ssh")
    if not ssh.exists():
        return print(f"\nThere is no {ssh}, so nothing is measured with it")
    version = subprocess.run([ssh, "-V"], capture_output=True, text=True).stderr.split()[0].rstrip(",")
    print(f"\n==== {version}; {os.cpu_count()} CPUs; Hydra is {HYDRA}", flush=True)
    hosts = max(part.hosts for part in parts.values())
    testbed = [ROOT / "scripts/testbed", "--as-root", "--build", options.build, "--hosts", hosts]
    if openssh == "10":
        testbed += ["--openssh10", "all"]
    again = [sys.executable, "-B", __file__, "--build", options.build, "--release", options.release, "--rounds", options.rounds]
    if options.plot:
        again += ["--plot", options.plot]
    subprocess.run([str(word) for word in (*testbed, *again, *parts)], check=True)


def main():
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--release", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--openssh", choices=["system", "10"], help="only this one (default: both, where it matters)")
    parser.add_argument("--plot", type=lambda name: Path(name).resolve(), help="write the scale part's plot to this SVG file")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(make_parts(None))} (default: all)")
    options = parser.parse_args()
    known = make_parts(options)
    if unknown := set(options.parts) - set(known):
        parser.error(f"no such part: {', '.join(unknown)}")
    parts = {name: known[name] for name in options.parts or known}
    if "PLAUNCH_TESTBED" in os.environ:
        return run_here(parts, options)
    run_in_testbed(parts, options, options.openssh or "system")
    if not options.openssh:
        run_in_testbed({name: part for name, part in parts.items() if part.depends_on_openssh}, options, "10")


if __name__ == "__main__":
    main()
