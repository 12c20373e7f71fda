"""What ten times as much of each input costs. It needs neither root nor the testbed, and contacts no host."""

import argparse
import base64
import hmac
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

MOST_GROWTH = 15
KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()
# A process of its own, since a child starts with its parent's peak memory. It adopts the daemon, which plaunch
# does not wait for, so that the daemon and the ranks count too.
METER = """if True:
    import ctypes, os, resource, sys
    PR_SET_CHILD_SUBREAPER = 36
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _, status = os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    try:
        while True: os.wait()
    except ChildProcessError:
        use = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(use.ru_utime + use.ru_stime, use.ru_maxrss * 1024 / 1e6)
    sys.exit(status != 0)
"""


@dataclass
class Job:
    arguments: list
    ranks: int  # the lines of its output that end in "app"
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)


def lines(pattern, count):
    return "".join(pattern.format(number) + "\n" for number in range(1, count + 1))


def dry_run(*arguments, ranks, env=None, **files):
    return Job(["--dry-run", "--ssh-args", "-F ssh_config", *arguments, "app"], ranks, files, env or {})


def on_hosts(count, *options, **files):
    return dry_run("-H", f"n[1-{count}]", *options, ranks=count, **files)


def programs(count, options, **files):
    words = [word for number in range(1, count + 1) for word in f"-n 1 {options.format(number)} app :".split()]
    return dry_run(*(["-f", "hosts"] if files else []), *words[:-2], ranks=count, **files)


def hashed(prefix, count, shuffled=False):
    dice, entries = random.Random(1), []
    for number in range(1, count + 1):
        salt = dice.randbytes(20)
        digest = hmac.digest(salt, f"{prefix}{number}".encode(), "sha1")
        entries.append(f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(digest).decode()} {KEY}\n")
    if shuffled:
        dice.shuffle(entries)
    return "".join(entries)


def pbs(count):
    env = {"PBS_NODEFILE": "nodes", "PBS_GPUFILE": "gpus"}
    files = {"nodes": lines("n{}.batch", count), "gpus": lines("n{}-gpu0", count)}
    return dry_run("--gpus-per-rank", 1, ranks=count, env=env, **files)


def slurm(count):
    env = {"SLURM_JOB_NODELIST": f"n[1-{count}]", "SLURM_TASKS_PER_NODE": f"1(x{count})"}
    return dry_run("-f", "hosts", ranks=count // 2, env=env, hosts=lines("^n{}", count // 2))


def rankfile(count):
    text = "".join(f"rank {rank}=n{rank} slot=0\n" for rank in range(count))
    return dry_run("--rankfile", "ranks.txt", ranks=count, **{"ranks.txt": text})


# What grows, its smaller size, and the job for a size.
INPUTS = [
    ("Hosts", 10_000, on_hosts),
    ("Hosts, `--radix 1`", 10_000, lambda n: on_hosts(n, "--radix", 1)),
    ("Hosts in `PBS_GPUFILE`", 10_000, pbs),
    ("Slurm nodes, half of them left out", 14_000, slurm),
    ("Ranks, on 1,000 hosts", 100_000, lambda n: dry_run("-H", "n[1-1000]:1000", "--map-by", "node", "-n", n, ranks=n)),
    ("Ranks, bound on one host", 20_000, lambda n: dry_run("--oversubscribe", "--bind-to", "core", "-n", n, ranks=n)),
    ("Ranks in a rankfile", 10_000, rankfile),
    ("Ranks, really run", 100, lambda n: Job(["--oversubscribe", "-n", n, "echo", "app"], n)),
    ("Programs, each with its `-H`", 1_500, lambda n: programs(n, "-H n{}")),
    ("Programs, on as many hosts", 1_500, lambda n: programs(n, "", hosts=f"n[1-{n}] slots=1")),
    ("Programs, `--map-by node`", 1_000, lambda n: programs(n, "--map-by node", hosts=f"n[1-{n}] slots=2")),
    ("Tasks, really run", 1_000, lambda n: Job(["--commands", "tasks"], n, {"tasks": lines("echo {} app", n)})),
    ("Hostfile lines", 10_000, lambda n: dry_run("-f", "hosts", ranks=n, hosts=lines("n{} slots=1 mem=1G", n))),
    (
        "Hostfile lines, for 100 hosts",
        100_000,
        lambda n: dry_run("-f", "hosts", "-pernode", ranks=100, hosts=lines("n{}", 100) * (n // 100)),
    ),
    (
        "ssh_config blocks, and as many hosts",
        1_000,
        lambda n: on_hosts(n, ssh_config=lines("Host n{0}\n HostName node{0}.example", n)),
    ),
    ("known_hosts lines, and as many hosts", 10_000, lambda n: on_hosts(n, known_hosts=lines("n{} " + KEY, n))),
    ("The same, hashed, in the hosts' order", 10_000, lambda n: on_hosts(n, known_hosts=hashed("n", n))),
    ("Hashed lines of other hosts, for 100 hosts", 10_000, lambda n: on_hosts(100, known_hosts=hashed("other", n))),
    ("Hosts, for 1,000 hashed lines in no order", 1_000, lambda n: on_hosts(n, known_hosts=hashed("n", 1000, True))),
]


def measure(plaunch, job, rounds):
    """The least CPU seconds, of all its processes together, and the least peak MB, of the largest."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {"known_hosts": "", **job.files}
        known = f"Host *\n UserKnownHostsFile {folder}/known_hosts\n GlobalKnownHostsFile /dev/null\n"
        files["ssh_config"] = files.get("ssh_config", "") + known
        for file, text in files.items():
            (folder / file).write_text(text)
        (folder / "arguments").write_text("".join(f"{word}\n" for word in job.arguments))
        env = {"PATH": os.environ["PATH"], **job.env}
        meter = [sys.executable, "-S", "-I", "-c", METER, plaunch, *map(str, job.arguments)]
        costs = []
        for _ in range(rounds):
            result = subprocess.run(meter, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
            if result.returncode != 0 or result.stdout.count(b"app\n") != job.ranks:
                sys.exit(f"plaunch {' '.join(map(str, job.arguments[:12]))} went wrong:\n{result.stderr.decode()}")
            costs.append([float(figure) for figure in result.stdout.rsplit(maxsplit=2)[1:]])
    return [min(each) for each in zip(*costs)]


def run(plaunch, rounds, only=""):
    """Prints the table of plaunch-performance(7). Returns whether every row is within the bound."""
    print("\n| What grows | From, to | CPU seconds | Ratio | Peak MB | Ratio |\n|---|---|---|---|---|---|", flush=True)
    missed = []
    for title, size, job_for in INPUTS:
        if only.lower() not in title.lower():
            continue
        (cpu, memory), (more_cpu, more_memory) = [measure(plaunch, job_for(n), rounds) for n in (size, 10 * size)]
        print(
            f"| {title} | {size:,}, {10 * size:,} | {cpu:.3f}, {more_cpu:.2f} | {more_cpu / cpu:.1f} "
            f"| {memory:.0f}, {more_memory:.0f} | {more_memory / memory:.1f} |",
            flush=True,
        )
        if max(more_cpu / cpu, more_memory / memory) > MOST_GROWTH:
            missed.append(title)
    print(f"\n  target  at most {MOST_GROWTH} times: {'MISSED by ' + '; '.join(missed) if missed else 'met'}")
    return not missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/bench inputs")
    parser.add_argument("--plaunch", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose title has this")
    options = parser.parse_args()
    sys.exit(0 if run(options.plaunch.resolve(), options.rounds, options.only) else 1)
