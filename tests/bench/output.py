"""Bulk output, beside launchers that neither encrypt it nor keep its lines whole."""

import random

from launchers import hydra, open_mpi, plaunch
from race import Runner, judge, race, ratio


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
    lines = log_lines(60_000_000)
    cat, whole, broken = ["cat", cluster.write("log", b"".join(lines))], set(lines), {}

    def check_for(name):
        def check(text):
            broken[name] = sum(line not in whole for line in text.splitlines(keepends=True))
            if name == "plaunch" and broken[name]:
                return "lines are broken"
            return None if len(text) == 4 * sum(map(len, lines)) else "bytes are missing"

        return check

    commands = {
        "plaunch": plaunch(cluster, 4),
        "Hydra": hydra(cluster, 4),
        "Open MPI 4": open_mpi(cluster, 4, "Open MPI 4"),
    }
    runners = [
        Runner(name, argv + cat, check_for(name), most_runs=1 if "Open" in name else 1000)
        for name, argv in commands.items()
    ]
    medians = race(cluster, "240 MB of varied log lines from 4 hosts, from start to exit", runners, rounds * 2)
    print(f"  broken lines in the last run: {broken}")
    judge("times Hydra's time", ratio(medians, "plaunch", "Hydra"), at_most=1.25)
