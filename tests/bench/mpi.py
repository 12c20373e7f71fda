"""MPI's hello under plaunch, and under each library's own launcher."""

from launchers import HYDRAS, OPEN_MPI, hydra, open_mpi, plaunch
from mpi_programs import COMPILERS, MPI_ENV, mpi_program, remove_shared_memory
from race import Runner, has_lines, judge, race, ratio

OPEN_MPI_NAMES = {"openmpi4": "Open MPI 4", "openmpi5": "Open MPI 5"}


def beside_own_launcher(cluster, rounds, place, ranks, ours, theirs, libraries=COMPILERS):
    """`theirs` gives the command line of a library's own launcher."""
    check = has_lines([f"{rank} of {ranks}" for rank in range(ranks)])
    for library in libraries:
        if not COMPILERS[library].exists():
            print(f"\n{library} is not installed")
            continue
        hello = [mpi_program(library), "hello"]
        runners = [
            Runner("plaunch", ours + hello, check, MPI_ENV),
            Runner("its own launcher", theirs(library) + hello, check, MPI_ENV),
        ]
        medians = race(cluster, f"MPI hello {place}, {library}", runners, rounds)
        judge("times its own launcher's time", ratio(medians, "plaunch", "its own launcher"), at_most=1)
        remove_shared_memory(cluster)


def local(cluster, rounds):
    def theirs(library):
        if library in HYDRAS:
            return [HYDRAS[library], "-n", 32]
        return [OPEN_MPI[OPEN_MPI_NAMES[library]], "--oversubscribe", "-n", 32]

    beside_own_launcher(cluster, rounds, "with 32 local ranks", 32, ["plaunch", "--oversubscribe", "-n", 32], theirs)


def hosts(cluster, rounds):
    def theirs(library):
        return hydra(cluster, 64, HYDRAS[library]) if library in HYDRAS else open_mpi(cluster, 64, OPEN_MPI_NAMES[library])

    # Across the testbed's hosts, MPICH 4 often hangs in MPI_Finalize under either launcher.
    libraries = [library for library in COMPILERS if library != "mpich4"]
    beside_own_launcher(cluster, min(rounds, 3), "on 64 hosts", 64, plaunch(cluster, 64), theirs, libraries)
