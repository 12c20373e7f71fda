"""Applications run from the lines in their own documentation, with only PATH changed."""

import re
import shutil
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV
from test_dialects import path_for

pytestmark = pytest.mark.extended

ARGON = """[ defaults ]
1 2
[ atomtypes ]
Ar 39.948 0 A 0.34 0.99
[ moleculetype ]
Ar 1
[ atoms ]
1 Ar 1 Ar Ar 1 0
[ system ]
argon
[ molecules ]
Ar 1000
"""
SQUARES = """from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        print(sum(pool.map(pow, range(10), [2] * 10)))
"""


def run(cluster, line, dialect="openmpi"):
    """The hosts stand for those of an allocation, or of the site's default hostfile."""
    hosts = {"OMPI_MCA_orte_default_hostfile": cluster.hostfile(8, "slots=2")}
    return cluster.sh(line, env={**path_for(cluster, dialect), **MPI_ENV, **hosts}).ok()


@pytest.mark.parametrize(
    "line, ranks, threads",
    [
        ("mpirun -np 2 gmx_mpi mdrun", 2, 1),
        ("mpirun -np 4 gmx_mpi mdrun -ntomp 1", 4, 1),
        ("mpirun -np 8 gmx_mpi mdrun -ntomp 2", 8, 2),
    ],
)
def test_gromacs(cluster, line, ranks, threads):
    atoms = [
        f"{atom + 1:5}Ar      Ar{atom + 1:5}" + "".join(f"{atom // 10**axis % 10 * 0.5:8.3f}" for axis in range(3))
        for atom in range(1000)
    ]
    cluster.write("conf.gro", "\n".join(["argon", "1000", *atoms, "5 5 5\n"]))
    cluster.write("topol.top", ARGON)
    cluster.write("grompp.mdp", "nsteps = 20\n")
    cluster.run("gmx", "grompp").ok()
    result = run(cluster, line)
    assert f"Using {ranks} MPI processes" in result.err and f"Using {threads} OpenMP thread" in result.err
    assert (cluster.work / "confout.gro").exists()


@pytest.mark.parametrize("line", ["mpiexec -np 4 lmp -in in.file", "mpirun -np 4 --bind-to core /usr/bin/lmp -in in.file"])
def test_lammps(cluster, line):
    shutil.copy(Path(__file__).parent / "programs/melt.in", cluster.work / "in.file")
    assert len(re.findall("Loop time of .* on 4 procs", run(cluster, line).out)) == 1


@pytest.mark.parametrize(
    "line",
    [
        "mpiexec -n 4 python3 -m mpi4py.futures squares.py",
        "mpiexec -n 1 -host n1:3 python3 squares.py",
        "MPI4PY_FUTURES_MAX_WORKERS=2 mpiexec -n 1 python3 squares.py",
    ],
)
def test_mpi4py(cluster, line):
    cluster.write("squares.py", SQUARES)
    assert run(cluster, line).out == "285\n"


def test_mpi4py_with_hydras_size_of_the_universe(cluster):
    cluster.write("squares.py", SQUARES + "    from mpi4py import MPI\n    print(MPI.COMM_WORLD.Get_attr(MPI.UNIVERSE_SIZE))\n")
    assert run(cluster, "mpiexec -n 1 -usize 5 python3 squares.py", "mpich").out == "285\n5\n"
