"""For generated lines, each rank's host and cores are those that Open MPI's own launcher gives it.

The generator keeps clear of the differences that plaunch-migrating(7) lists.
"""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from peers import SEED_NAMES, SEEDS, Case, assert_alike, launcher, numbers_in, planned

OBJECTS = ["socket", "numa", "l3cache", "l2cache", "core", "hwthread"]


def add_hosts(case, has_all_cores):
    """Returns the slots, and the hosts."""
    hosts = case.random.sample(["n1", "n2", "n3", "login"], case.random.randint(1, 3))
    is_even = case.chance(0.5)
    slots = [case.random.randint(1, case.machine.cores) for _ in hosts]
    slots = [max(slots)] * len(hosts) if is_even else slots
    form = "bare" if has_all_cores else case.random.choice(["list", "file", "bare", "repeated"])
    if form == "list":
        case.add("-H", ",".join(f"{host}:{count}" for host, count in zip(hosts, slots)))
        return sum(slots), hosts
    slots = [case.machine.cores] * len(hosts) if form == "bare" else [max(2, count) for count in slots]
    line = {"file": lambda host, count: f"{host} slots={count}\n", "bare": lambda host, _: f"{host}\n"}.get(
        form, lambda host, count: f"{host}\n" * count
    )
    case.files["hosts"] = "".join(map(line, hosts, slots))
    case.add("--hostfile", "hosts")
    return sum(slots), hosts


def generate(seed, version):
    case = Case(seed)
    choose = case.random.choice
    mapping = choose([None, None, "slot", "node", choose(OBJECTS), choose(OBJECTS), "ppr", "per host", "span"])
    spans_in_4 = version == 4 and mapping == "span"
    slots, hosts = add_hosts(case, has_all_cores=spans_in_4)
    modifiers = [f"PE={case.random.randint(1, 3)}"] if case.chance(0.25) and mapping not in (None, "per host") else []
    if version == 5 and mapping not in (None, "per host") and case.chance(0.1):
        modifiers.append("HWTCPUS")
    if mapping == "ppr":
        mapping = f"ppr:{case.random.randint(1, 2)}:{choose(OBJECTS[:5] + ['node'])}"
    elif mapping == "span":
        mapping, modifiers = choose(OBJECTS[:4]), ["span", *modifiers]
    if mapping == "per host":
        case.add(*choose([["-pernode"], ["-npernode", case.random.randint(1, 4)], ["-N", 2], ["-npersocket", 2]]))
    elif mapping:
        case.add("--map-by", mapping + (":" if modifiers else "") + ("," if version == 4 else ":").join(modifiers))
    if case.chance(0.25):
        ways = OBJECTS + [f"{choose(OBJECTS)}:{choose(['fill', 'span'])}"] * 3 if version == 4 else ["fill", "span"]
        case.add("--rank-by", choose(["slot", "node", *ways]))
    if case.chance(0.5):
        case.add("--bind-to", choose(["none", "core", "core", *OBJECTS]))
    # Without it, Open MPI 5 shows whole cores.
    if case.chance(0.1) or (version == 5 and case.words[-2:] == ["--bind-to", "hwthread"]):
        case.add("--use-hwthread-cpus")
    if not mapping and not {"--bind-to", "--rank-by"} & set(case.words) and case.chance(0.4):
        case.add("--cpu-set", choose(["0,1", "1,3,4", "0,1,2,3"]))
    oversubscribes = case.chance(0.15) and (version == 4 or mapping in ("slot", "node"))
    if oversubscribes:
        case.add("--oversubscribe")
    most = slots + (4 if oversubscribes else 0)
    if not oversubscribes and not spans_in_4 and (version == 4 or "login" not in hosts[1:]) and case.chance(0.15):
        case.add(
            "-np", case.random.randint(1, max(1, most // 2)), "hostname", ":", "-np", case.random.randint(1, max(1, most // 2))
        )
    elif case.chance(0.8) or "--cpu-set" in case.words or (version == 4 and re.match(r"ppr:\d:(numa|l|core)", mapping or "")):
        case.add(
            "-np", choose([case.random.randint(1, min(3, most)), case.random.randint(1, most), case.random.randint(1, most)])
        )
    case.add("hostname")
    return case


@functools.cache
def affinity_shower():
    library = Path(os.environ["PLAUNCH_TESTBED"]) / "work/show_affinity.so"
    subprocess.run(["gcc", "-shared", "-fPIC", Path(__file__).parent / "programs/show_affinity.c", "-o", library], check=True)
    return library


def run_by_open_mpi4(cluster, case):
    """A real run, since its simulator makes up the slots. Its daemons believe in the machine, and only say how they bind."""
    preload = f"LD_PRELOAD={affinity_shower()}"
    pretence = ["--mca", "hwloc_base_topo_file", case.machine.file, "--launch-agent", f"env {preload} orted"]
    quiet = ["--mca", "hwloc_base_mem_bind_failure_action", "silent", "--mca", "rtc_hwloc_vmhole", "none"]
    # Once in some hundred runs it hangs after its ranks have ended.
    bounded = ["timeout", "-s", "KILL", 20, "env", preload, launcher("openmpi")]
    result = cluster.run(*bounded, *pretence, *quiet, "--tag-output", *case.words)
    if result.status != 0:
        return None
    lines = {}
    for rank, piece in re.findall(r"\[1,(\d+)\]<stdout>:((?:(?!\[1,\d+\]<stdout>:).)*)", result.out, re.S):
        lines[int(rank)] = lines.get(int(rank), "") + piece
    ranks = []
    for _, text in sorted(lines.items()):
        *bindings, host = text.splitlines()
        ranks.append((host, frozenset(map(int, bindings[-1].split()[1:])) if bindings else case.machine.cpus))
    return ranks


def mapped_by_open_mpi5(cluster, case):
    machine = case.machine
    pretence = ["--prtemca", "hwloc_use_topo_file", machine.file, "--runtime-options", "donotlaunch", "--display", "map"]
    # It can loop for ever on a line that does not fit.
    result = cluster.run("timeout", "-s", "KILL", 5, launcher("openmpi5"), *pretence, *case.words)
    ranks = {}
    for host, text in re.findall(r"Data for node: (\S+)(.*?)(?=Data for node|\Z)", result.out + result.err, re.S):
        for rank, bound in re.findall(r"Process rank: (\d+) Bound: (.*)", text):
            cpus = []
            for unit, ranges in re.findall(r"\[(core|hwt):L([\d,-]+)\]", bound):
                # Its numbers for hardware threads are the system's, whatever the L says.
                cpus += [cpu for one in numbers_in(ranges) for cpu in (machine.cpus_of_core(one) if unit == "core" else [one])]
            ranks[int(rank)] = (host, frozenset(cpus) or machine.cpus)
    asked = sum(int(count) for option, count in zip(case.words, case.words[1:]) if option == "-np")
    # Under ppr it may round the count up.
    return [place for _, place in sorted(ranks.items())] if ranks and asked in (0, len(ranks)) else None


@pytest.mark.parametrize("seeds", SEEDS, ids=SEED_NAMES)
@pytest.mark.parametrize("dialect, version, peer", [("openmpi", 4, run_by_open_mpi4), ("openmpi5", 5, mapped_by_open_mpi5)])
def test_ranks_are_placed_as_open_mpi_places_them(cluster, dialect, version, peer, seeds):
    def theirs(case):
        case.write_files(cluster)
        return peer(cluster, case)

    assert_alike([generate(seed, version) for seed in seeds], theirs, lambda case: planned(cluster, dialect, case))
    cluster.remove_temporary_files()
