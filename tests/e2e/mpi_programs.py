"""Builds the MPI test program with each MPI library."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from cluster import TOOLS

COMPILERS = {
    "openmpi4": Path("/usr/bin/mpicc.openmpi"),
    "mpich4": Path("/usr/bin/mpicc.mpich"),
    "openmpi5": TOOLS / "openmpi5/bin/mpicc",
    "mpich5": TOOLS / "mpich5/bin/mpicc",
}
# Test hosts share their cores without looking oversubscribed.
MPI_ENV = {
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Open MPI 5 warns of the testbed's IPv6 addresses, under its own launcher too.
    "OMPI_MCA_btl_tcp_disable_family": "6",
}
# With UCX, MPICH cannot connect worlds, under its own launcher either.
DYNAMIC_ENV = {**MPI_ENV, "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
# Debian's MPICH has only UCX.
DYNAMIC_LIBRARIES = ["openmpi4", "openmpi5", "mpich5"]


def remove_shared_memory(cluster):
    """A killed MPICH leaves its segments, and tells no launcher their names."""
    for path in cluster.temporary_files():
        if "/dev/shm/" in str(path) and path.name.startswith(("mpich_", "ucx_shm")):
            path.unlink()


def run_dynamic(cluster, library, options, *words, env=None):
    """`options` is plaunch's, as one text."""
    result = cluster.plaunch(*options.split(), dynamic_program(library), *words, env={**DYNAMIC_ENV, **(env or {})})
    remove_shared_memory(cluster)
    return result


@functools.cache
def mpi_program(library):
    return build(library, COMPILERS[library])


@functools.cache
def dynamic_program(library):
    return build(library, COMPILERS[library], name="dynamic")


@functools.cache
def portable_mpi_program(name):
    """It needs only glibc 2.17, and conda-forge's openmpi4 or openmpi5."""
    if not (sysroot := next(TOOLS.glob("openmpi4/*/sysroot"), None)):
        pytest.skip("needs an old glibc to link with, which scripts/install-deps --roots takes from conda-forge")
    old_glibc = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"]
    return build(f"portable_{name}", TOOLS / name / "bin/mpicc", *old_glibc)


def build(library, compiler, *options, name="cases"):
    if not compiler.exists():
        pytest.skip(f"{library} comes from conda-forge, and micromamba was not there to install it")
    program = Path(os.environ["PLAUNCH_TESTBED"]) / "work" / (f"mpi_{library}" if name == "cases" else f"{name}_{library}")
    flags = shlex.split(subprocess.check_output([compiler, "-show"], text=True))[1:]
    source = Path(__file__).parent / f"programs/mpi_{name}.c"
    subprocess.run(
        ["gcc", "-g", "-O0", *options, source, "-o", program, *flags, f"-Wl,-rpath,{compiler.parent.parent}/lib"],
        check=True,
    )
    return str(program)


@pytest.fixture(params=list(COMPILERS))
def library(request):
    return request.param
