"""For generated lines, each rank's host, environment and cores are those that Hydra and Intel MPI's launcher give it.

The generators keep clear of the differences that plaunch-migrating(7) lists.
"""

import re

import pytest

from peers import SEED_NAMES, SEEDS, Case, assert_alike, launcher, numbers_in, planned, stand_in

SHOW = """#!/bin/sh
echo "$PMI_RANK $(hostname) $1 $PWD size=$PMI_SIZE local=$MPI_LOCALRANKID/$MPI_LOCALNRANKS" \\
  "${A-none} ${B-none} ${C-none} ${OMP_NUM_THREADS-none} $GFORTRAN_UNBUFFERED_PRECONNECTED"
"""


def add_hosts(case, dialect):
    choose = case.random.choice
    names = case.random.sample(["n1", "n2", "n3", "n4"], case.random.randint(2, 3))
    names += names if case.chance(0.2) else [names[-1]] if case.chance(0.2) else []
    share_with_counts = choose([0, 0.5, 1])
    entries = [name + (f":{case.random.randint(1, 3)}" if case.chance(share_with_counts) else "") for name in names]
    option = choose(["-hosts", "-hosts", "-f", "-hostfile", "-machinefile", "variable"])
    case.files["hosts"] = "# the hosts\n" + "".join(entry + "\n" for entry in entries)
    if option == "variable":
        case.env["HYDRA_HOST_FILE" if dialect == "mpich" else "I_MPI_HYDRA_HOST_FILE"] = "hosts"
    else:
        case.add(option, ",".join(entries) if option == "-hosts" else "hosts")
    if case.chance(0.4):
        count = case.random.randint(1, 3)
        ways = [["-ppn", count]] + (
            [["-perhost", count], ["-grr", count], ["-rr"], ["-genv", "I_MPI_PERHOST", count]] if dialect == "intel" else []
        )
        case.add(*choose(ways))
    case.has_rank_map = dialect == "mpich" and case.chance(0.1)
    if case.has_rank_map:
        case.add("-rankmap", choose(["(vector,(0,2,2))", "(vector,(1,1,3),(0,2,1))"]))
    # To both, a host that comes again is another node, with local ranks of its own.
    case.has_true_local_ranks = len(set(names)) == len(names)


def generate_run(seed, dialect, show):
    case = Case(seed, env={"A": "shell", "B": "shell"})
    choose = case.random.choice
    programs = choose([1, 1, 2, 3])
    has_own_hosts = dialect == "intel" and programs > 1 and case.chance(0.4)
    case.has_true_local_ranks, case.has_rank_map = True, False
    if not has_own_hosts:
        add_hosts(case, dialect)
    filters_all = case.chance(0.3)
    case.add(*(choose([["-genvnone"], ["-genvlist", "A"], ["-genvall"]]) if filters_all else []))
    case.add(*choose([[], ["-genv", "A", "global"], ["-genv", "C=global"]]))
    lines = []
    for program, host in zip(range(programs), case.random.sample(["n1", "n2", "n3"], 3)):
        words = ["-host", host] if has_own_hosts else []
        words += ["-n", case.random.randint(1, 7)] if has_own_hosts or case.has_rank_map or case.chance(0.8) else []
        folder = ["-wdir", "/usr"] if dialect == "mpich" or program == programs - 1 else []
        words += choose([[], [], ["-env", "A", f"own{program}"], ["-env", "C", ""], folder])
        if "-genv" not in case.words and not filters_all:
            words += choose([[], [], ["-envnone"], ["-envlist", "B"] if dialect == "intel" else []])
        lines.append([*map(str, words), show, f"program{program}"])
    if case.chance(0.2) and not any("" in line for line in lines):
        case.files["config"] = "".join(" ".join(line) + "\n" for line in lines)
        case.add("-configfile", "config")
    else:
        case.add(*[word for line in lines for word in [":", *line]][1:])
    return case


def own_environment(dialect):
    return {"I_MPI_ROOT": str(launcher(dialect).parents[1])} if dialect == "intel" else {}


@pytest.mark.parametrize("seeds", SEEDS, ids=SEED_NAMES)
@pytest.mark.parametrize("dialect", ["mpich", "intel"])
def test_ranks_get_the_hosts_and_environment_that_hydra_gives(cluster, dialect, seeds):
    show = cluster.write("show", SHOW, 0o755)

    def ranks_under(program, case):
        case.write_files(cluster)
        # With a closed stdin, Hydra can die of SIGPIPE when rank 0 has ended.
        running = cluster.start(program, *case.words, env={**own_environment(dialect), **case.env})
        running.ends_within(60)
        result = running.finish()
        if result.status != 0:
            return None if program == launcher(dialect) else result.err
        text = result.out if case.has_true_local_ranks else re.sub(r"local=\S+", "", result.out)
        return sorted(text.splitlines(), key=lambda line: int(line.split()[0]))

    assert_alike(
        [generate_run(seed, dialect, show) for seed in seeds],
        lambda case: ranks_under(launcher(dialect), case),
        lambda case: ranks_under(stand_in(cluster, dialect, "mpiexec.hydra"), case),
    )
    cluster.remove_temporary_files()


def generate_hydra_binding(seed):
    case = Case(seed)
    choose = case.random.choice
    objects = ["socket", "numa", "l3cache", "l2cache", "core", "hwthread"]
    case.add("-n", case.random.randint(1, 2 * case.machine.cores))
    case.add("-bind-to", choose(["rr", "user:3,0+2,4-7,1x2", *[choose(objects) + choose(["", "", ":1", ":2"])] * 6]))
    if case.chance(0.5):
        case.add("-map-by", choose(objects) + choose(["", "", ":2"]))
    case.add("true")
    return case


@pytest.mark.parametrize("seeds", SEEDS, ids=SEED_NAMES)
def test_ranks_are_bound_as_hydra_binds_them(cluster, seeds):
    def theirs(case):
        result = cluster.run(launcher("mpich"), *case.words, env={"HWLOC_XMLFILE": case.machine.file, "HYDRA_TOPO_DEBUG": "1"})
        masks = {int(rank): mask for rank, mask in re.findall(r"process (\d+) binding: (\d+)", result.out)}
        cpus = [
            frozenset(cpu for cpu, bit in enumerate(masks.get(rank, "")) if bit == "1") for rank in range(int(case.words[1]))
        ]
        return [("login", own or case.machine.cpus) for own in cpus] if masks else None

    assert_alike([generate_hydra_binding(seed) for seed in seeds], theirs, lambda case: planned(cluster, "mpich", case))


def generate_pinning(seed):
    case = Case(seed)
    choose = case.random.choice
    case.add("-n", case.random.randint(1, case.machine.cores + 4))
    settings = {
        "I_MPI_PIN_DOMAIN": choose(
            [None, None, "auto", "auto:compact", "core", "socket", "numa", "node", "cache3", "omp", 2, 3]
        ),
        "I_MPI_PIN_ORDER": choose([None, None, "compact", "bunch", "spread"]),
        "I_MPI_PIN_CELL": choose([None, None, None, "unit", "core"]),
        "I_MPI_PIN": choose([None] * 8 + ["off", 1]),
        "OMP_NUM_THREADS": case.random.randint(1, 4),
    }
    if (settings["I_MPI_PIN_DOMAIN"], settings["I_MPI_PIN_ORDER"]) == ("numa", "spread"):
        del settings["I_MPI_PIN_ORDER"]
    for name, value in settings.items():
        if value is not None and case.chance(0.5):
            case.env[name] = str(value)
        elif value is not None:
            case.add("-genv", name, value)
    case.add("sh", "-c", "echo rank $PMI_RANK $I_MPI_PIN_INFO")
    return case


@pytest.mark.parametrize("seeds", SEEDS, ids=SEED_NAMES)
def test_ranks_are_pinned_as_intel_mpi_pins_them(cluster, seeds):
    def theirs(case):
        pretence = {"HWLOC_XMLFILE": case.machine.file, **own_environment("intel")}
        result = cluster.run("timeout", 20, launcher("intel"), *case.words, env={**pretence, **case.env})
        ranks = sorted((int(rank), cpus) for rank, cpus in re.findall(r"^rank (\d+) (\S+)", result.out, re.M))
        return [("login", frozenset(numbers_in(cpus))) for _, cpus in ranks] if result.status == 0 else None

    assert_alike([generate_pinning(seed) for seed in seeds], theirs, lambda case: planned(cluster, "intel", case))
    cluster.remove_temporary_files()
