"""The launchers that the dialects stand in for, and the machines on which they are compared."""

import functools
import json
import os
import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cluster import TOOLS

LAUNCHERS = {
    "openmpi": Path("/usr/bin/mpirun.openmpi"),
    "openmpi5": TOOLS / "openmpi5/bin/mpirun",
    "mpich": TOOLS / "mpich5/bin/mpiexec.hydra",
    "intel": TOOLS / "intel/bin/mpiexec.hydra",
}
# The first seeds run always, and the rest with the extended tests.
SEEDS = [range(20), pytest.param(range(20, int(os.environ.get("PLAUNCH_DIALECT_SEEDS", 300))), marks=pytest.mark.extended)]
SEED_NAMES = ["few", "many"]


@dataclass(frozen=True)
class Machine:
    description: str
    cores: int
    threads_per_core: int
    is_interleaved: bool = False

    @property
    def cpus(self):
        return frozenset(range(self.cores * self.threads_per_core))

    def cpus_of_core(self, core):
        size = self.threads_per_core
        return [sibling * self.cores + core if self.is_interleaved else core * size + sibling for sibling in range(size)]

    @functools.cached_property
    def file(self):
        path = Path(os.environ["PLAUNCH_TESTBED"]) / f"work/machine{MACHINES.index(self)}.xml"
        subprocess.run(["lstopo-no-graphics", "-f", "-i", self.description, path], check=True)
        path.chmod(0o644)
        return str(path)


MACHINES = [
    Machine("pack:2 numa:2 l3:2 l2:2 l1:1 core:1 pu:2(indexes=2*16:1*2)", 16, 2, is_interleaved=True),
    Machine("pack:2 numa:1 l3:1 l2:3 l1:2 core:1 pu:1", 12, 1),
    Machine("pack:1 numa:4 l3:1 l2:3 l1:1 core:1 pu:2", 12, 2),
    Machine("pack:4 numa:1 l3:2 l2:2 l1:1 core:1 pu:4", 16, 4),
]


@dataclass
class Case:
    """A generated command line."""

    seed: int
    words: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.machine = self.random.choice(MACHINES)

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, *words):
        self.words += map(str, words)

    def write_files(self, cluster):
        for name, text in self.files.items():
            cluster.write(name, text)

    def __str__(self):
        return f"seed {self.seed} on {self.machine.description}: {self.env} {' '.join(self.words)} with {self.files}"


def launcher(dialect):
    if not LAUNCHERS[dialect].exists():
        pytest.skip(f"the launcher for {dialect} comes from conda-forge, and scripts/install-deps has not installed it")
    return LAUNCHERS[dialect]


def stand_in(cluster, dialect, name="mpirun"):
    return cluster.state / "plaunch/libexec/plaunch/as" / dialect / name


def numbers_in(ranges):
    """For "0-2,5"."""
    ends = [[int(end) for end in piece.split("-")] for piece in ranges.split(",")]
    return [number for pair in ends for number in range(pair[0], pair[-1] + 1)]


def planned(cluster, dialect, case):
    """Each rank's host and CPUs, or why there are none. An unbound rank has all."""
    result = cluster.run(
        stand_in(cluster, dialect), "--dry-run", "--report", "-", "--topology", case.machine.file, *case.words, env=case.env
    )
    if result.status != 0:
        return result.err
    ranks = json.loads(result.out)["ranks"]
    return [(rank["host"], frozenset(numbers_in(rank["cpus"])) if rank["cpus"] else case.machine.cpus) for rank in ranks]


def assert_alike(cases, theirs, ours):
    """`theirs` gives None for a line that the real launcher refuses, as it may up to half."""
    compared, differences = 0, []
    for case in cases:
        if (expected := theirs(case)) is None:
            continue
        compared += 1
        if (found := ours(case)) != expected:
            differences.append(f"{case}\n  theirs: {shown(expected)}\n  ours:   {shown(found)}")
    print(f"compared {compared} of {len(cases)} lines")
    assert not differences, f"{len(differences)} of {compared} differ:\n" + "\n".join(differences)
    assert compared >= len(cases) / 2


def shown(value):
    if isinstance(value, frozenset):
        return ",".join(map(str, sorted(value))) if len(value) < 9 else f"{min(value)}..{max(value)}({len(value)})"
    return " ".join(map(shown, value)) + ";" if isinstance(value, (list, tuple)) else str(value)
