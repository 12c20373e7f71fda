"""plaunch beside its peers. scripts/bench runs this inside the testbed."""

import argparse
import contextlib
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import inputs
import pool
import recovery
import scale
from cluster import Cluster, names, wait_until
from mpi_programs import COMPILERS, MPI_ENV, TOOLS, mpi_program
from race import Runner, has_lines, judge, race, ratio

HYDRA = TOOLS / "mpich5/bin/mpiexec.hydra"
if not HYDRA.exists():
    HYDRA = Path("/usr/bin/mpiexec.hydra")
OPEN_MPI = {"Open MPI 4": Path("/usr/bin/mpirun.openmpi"), "Open MPI 5": TOOLS / "openmpi5/bin/mpirun"}


def plaunch(cluster, count, *options):
    return ["plaunch", *options, "-hostfile", cluster.hostfile(count), "-pernode"]


def hydra(cluster, count):
    return [HYDRA, "-f", cluster.hostfile(count), "-ppn", 1, "-n", count]


def open_mpi(cluster, count, name):
    return [OPEN_MPI[name], "-hostfile", cluster.hostfile(count), "--map-by", "ppr:1:node"]


def floor(cluster, count):
    return [cluster.work / "floor", cluster.home / ".ssh/id_ed25519", "hostname", *names(count)]


def cheap_key_exchange(cluster):
    @contextlib.contextmanager
    def around():
        config = cluster.home / ".ssh/config"
        config.write_text("KexAlgorithms ecdh-sha2-nistp256\n")
        yield
        config.unlink()

    return around


def cold(cluster, rounds, count):
    check, slow_runs = has_lines(names(count)), 1 if count > 100 else 3
    runners = [
        Runner("plaunch", plaunch(cluster, count) + ["hostname"], check),
        Runner("plaunch, flat", plaunch(cluster, count, "--no-tree-spawn") + ["hostname"], check),
        Runner("floor", floor(cluster, count), check),
        Runner(
            "Hydra, cheap key exchange", hydra(cluster, count) + ["hostname"], check, around=cheap_key_exchange(cluster)
        ),
        Runner("Hydra", hydra(cluster, count) + ["hostname"], check, most_runs=slow_runs),
        *[
            Runner(name, open_mpi(cluster, count, name) + ["hostname"], check, most_runs=slow_runs)
            for name, path in OPEN_MPI.items()
            if path.exists()
        ],
    ]
    if count == 64:
        system_ssh = plaunch(cluster, count, "--ssh", "system") + ["hostname"]
        runners += [
            Runner("plaunch --ssh system", system_ssh, check, most_runs=1),
            Runner("the same, cheap key exchange", system_ssh, check, around=cheap_key_exchange(cluster), most_runs=1),
        ]
    medians = race(cluster, f"Cold launch of hostname on {count} hosts", runners, rounds)
    judge("times faster than Hydra", ratio(medians, "Hydra", "plaunch"), at_least=4)
    if count > 1:
        judge("times the floor", ratio(medians, "plaunch", "floor"), at_most=1.25)
        judge("times faster than tuned Hydra", ratio(medians, "Hydra, cheap key exchange", "plaunch"), at_least=1.25)


def local(cluster, rounds):
    check = has_lines(["login"] * 2)
    runners = [
        Runner(name, [path, "-n", 2, "hostname"], check)
        for name, path in {"plaunch": "plaunch", "Hydra": HYDRA, **OPEN_MPI}.items()
        if name not in OPEN_MPI or path.exists()
    ]
    judge(
        "times faster than Hydra",
        ratio(race(cluster, "Two local ranks", runners, rounds * 6), "Hydra", "plaunch"),
        at_least=2,
    )


def beside_release(cluster, rounds, installed):
    if not installed.exists():
        return print("\nThe last release is not built, since this copy of the source has no history")
    # Both are copied, so that the two have paths of one length on one file system.
    builds = {"plaunch": (cluster.state / "plaunch", "new"), "the last release": (installed, "old")}
    programs = {name: shutil.copytree(source, cluster.work / to) / "bin/plaunch" for name, (source, to) in builds.items()}
    for title, options, expected, runs in (
        ("Two local ranks", ["-n", 2], ["login"] * 2, rounds * 100),
        ("Cold launch on 1 host", plaunch(cluster, 1)[1:], names(1), rounds * 20),
        ("Cold launch on 64 hosts", plaunch(cluster, 64)[1:], names(64), rounds * 5),
        ("Cold launch on 266 hosts", plaunch(cluster, 266)[1:], names(266), rounds * 2),
    ):
        runners = [Runner(name, [path, *options, "hostname"], has_lines(expected)) for name, path in programs.items()]
        medians = race(cluster, f"{title}, beside the last release", runners, runs)
        judge("times the release's time", ratio(medians, "plaunch", "the last release"), at_most=1)


def upload(cluster, rounds):
    # The user's own copy is in a folder that the other hosts lack, and each has an empty cache of its own.
    cluster.sh(f"cp -r {cluster.state}/plaunch /tmp/own; mkdir -p ~/.cache").clean()
    for host in names(64):
        cluster.cover(host, cluster.home / ".cache")

    @contextlib.contextmanager
    def empty_caches():
        yield
        for host in names(64):
            shutil.rmtree(cluster.path_on(host, cluster.home / ".cache/plaunch"))

    check = has_lines(names(64))
    runners = [
        Runner("plaunch", ["/tmp/own/bin/plaunch", *plaunch(cluster, 64)[1:], "hostname"], check, around=empty_caches),
        Runner("Hydra", hydra(cluster, 64) + ["hostname"], check),
    ]
    medians = race(cluster, "First launch on 64 hosts, with the upload", runners, min(rounds, 3))
    judge("times Hydra's time", ratio(medians, "plaunch", "Hydra"), at_most=1)


def keep(cluster, rounds):
    kept = plaunch(cluster, 64, "--keep", "10m") + ["hostname"]
    cluster.run(*kept).clean()
    forks = ["bash", "-c", "for n in {1..64}; do hostname & done; wait"]
    runners = [
        Runner("plaunch --keep", kept, has_lines(names(64))),
        Runner("64 local forks", forks, has_lines(["login"] * 64)),
    ]
    judge(
        "times the forks",
        ratio(race(cluster, "A kept tree of 64 hosts", runners, rounds * 3), "plaunch --keep", "64 local forks"),
        at_most=2,
    )
    cluster.run(*plaunch(cluster, 64, "--keep", 0), "true").clean()


def log_lines(size):
    dice, lines = random.Random(1), []
    while size > 0:
        step = len(lines)
        lines.append(
            dice.choice(
                [
                    "2026-03-01 12:{0:02}:{1:02}.{2:03} INFO step={3} loss={4:.6f} lr={5:.3e} tokens/s={6}\n",
                    "[{3:>8}] residual {5:.12e} after {1} iterations, dt={4:.9f}\n",
                    "WARN 12:{0:02}:{1:02} shard-{2:04}/{7:032x} was slow: {6} us\n",
                ]
            )
            .format(
                step // 6000 % 60,
                step // 100 % 60,
                dice.randrange(1000),
                step,
                dice.random() * 9,
                dice.random() / 999,
                dice.randrange(10**6),
                dice.getrandbits(128),
            )
            .encode()
        )
        size -= len(lines[-1])
    return lines


def output(cluster, rounds):
    lines = log_lines(64 << 20)
    cat, whole, broken = ["cat", cluster.write("log", b"".join(lines))], set(lines), {}

    def check_for(name):
        def check(text):
            broken[name] = sum(line not in whole for line in text.splitlines(keepends=True))
            return None if len(text) == 4 * sum(map(len, lines)) else "bytes are missing"

        return check

    commands = {
        "plaunch": plaunch(cluster, 4),
        "Hydra": hydra(cluster, 4),
        "Open MPI 4": open_mpi(cluster, 4, "Open MPI 4"),
    }
    runners = [
        Runner(name, argv + cat, check_for(name), most_runs=1 if "Open" in name else rounds)
        for name, argv in commands.items()
    ]
    medians = race(cluster, "256 MiB of varied log lines from 4 hosts, from start to exit", runners, rounds)
    print(f"  broken lines in the last run: {broken}")
    judge("times faster than Hydra", ratio(medians, "Hydra", "plaunch"), at_least=1)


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


def growth(cluster, rounds):
    runners = [
        Runner(f"{name}, {count}", argv, has_lines(names(count)))
        for count in (26, 260)
        for name, argv in (("plaunch", plaunch(cluster, count) + ["hostname"]), ("floor", floor(cluster, count)))
    ]
    medians = race(cluster, "Growth from 26 to 260 hosts", runners, rounds)
    judge(
        "plaunch's growth",
        ratio(medians, "plaunch, 260", "plaunch, 26"),
        at_most=ratio(medians, "floor, 260", "floor, 26"),
    )


def mpi(cluster, rounds):
    check = has_lines([f"{rank} of 64" for rank in range(64)])
    for library, vendor in (("openmpi4", open_mpi(cluster, 64, "Open MPI 4")), ("mpich5", hydra(cluster, 64))):
        if not COMPILERS[library].exists():
            print(f"\n{library} is not installed")
            continue
        hello = [mpi_program(library), "hello"]
        runners = [
            Runner("plaunch", plaunch(cluster, 64) + hello, check, MPI_ENV),
            Runner("its own launcher", vendor + hello, check, MPI_ENV),
            Runner("plaunch, hostname", plaunch(cluster, 64) + ["hostname"], has_lines(names(64))),
        ]
        medians = race(cluster, f"MPI hello on 64 hosts, {library}", runners, min(rounds, 3))
        judge("times faster", ratio(medians, "its own launcher", "plaunch"), at_least=2)


def queue(cluster, rounds):
    tasks = cluster.write("tasks", "".join(f"sleep {0.05 if n % 8 else 0.4}; echo {n}\n" for n in range(300)))
    check = has_lines([str(n) for n in range(300)])
    runners = [
        Runner("plaunch", ["plaunch", "-H", "n[1-4]:2", "--commands", tasks], check),
        Runner("xargs -P8", ["xargs", "-P8", "-a", tasks, "-d", "\n", "-n1", "sh", "-c"], check),
    ]
    judge(
        "times xargs",
        ratio(race(cluster, "300 tasks on 8 slots", runners, min(rounds, 3)), "plaunch", "xargs -P8"),
        at_most=1.15,
    )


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


def main():
    parts = {
        "local": local,
        "one": lambda *given: cold(*given, 1),
        "cold64": lambda *given: cold(*given, 64),
        "cold266": lambda *given: cold(*given, 266),
        "release": lambda *given: beside_release(*given, options.release),
        "upload": upload,
        "keep": keep,
        "pool": lambda cluster, _: pool.soak(cluster),
        "output": output,
        "memory": memory,
        "growth": growth,
        "mpi": mpi,
        "queue": queue,
        "restarts": recovery.restarts,
        "ship": recovery.ship,
        "planning": planning,
        "inputs": lambda cluster, rounds: inputs.run(cluster.state / "plaunch/bin/plaunch", min(rounds, 3)),
        "scale": lambda cluster, _: scale.run(cluster, options.helpers / "model", options.plot),
    }
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("--helpers", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--release", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", help="write the scale part's plot to this SVG file")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{os.cpu_count()} CPUs; Hydra is {HYDRA}")
    for name in options.parts or parts:
        cluster = Cluster(Path(os.environ["PLAUNCH_TESTBED"]))
        with cluster.undo:
            shutil.copy(options.helpers / "floor", cluster.work)
            parts[name](cluster, options.rounds)


if __name__ == "__main__":
    main()
