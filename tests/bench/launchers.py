"""The command lines of plaunch and its peers, for one rank per host."""

from pathlib import Path

from cluster import TOOLS, names

HYDRAS = {"mpich4": Path("/usr/bin/mpiexec.hydra"), "mpich5": TOOLS / "mpich5/bin/mpiexec.hydra"}
HYDRA = HYDRAS["mpich5"] if HYDRAS["mpich5"].exists() else HYDRAS["mpich4"]
OPEN_MPI = {"Open MPI 4": Path("/usr/bin/mpirun.openmpi"), "Open MPI 5": TOOLS / "openmpi5/bin/mpirun"}


def plaunch(cluster, count, *options):
    return ["plaunch", *options, "-hostfile", cluster.hostfile(count), "-pernode"]


def hydra(cluster, count, path=HYDRA):
    return [path, "-f", cluster.hostfile(count), "-ppn", 1, "-n", count]


def open_mpi(cluster, count, name):
    return [OPEN_MPI[name], "-hostfile", cluster.hostfile(count), "--map-by", "ppr:1:node"]


def floor(cluster, count):
    return [cluster.work / "floor", cluster.home / ".ssh/id_ed25519", "hostname", *names(count)]
