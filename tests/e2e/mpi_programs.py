"""Builds the MPI test program with each MPI library."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("PLAUNCH_TEST_TOOLS", "/opt/plaunch-test-tools"))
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


@functools.cache
def mpi_program(library):
    compiler = COMPILERS[library]
    if not compiler.exists():
        pytest.skip(f"{library} comes from conda-forge, and micromamba was not there to install it")
    program = Path(os.environ["PLAUNCH_TESTBED"]) / "work" / f"mpi_{library}"
    flags = shlex.split(subprocess.check_output([compiler, "-show"], text=True))[1:]
    source = Path(__file__).parent / "programs/mpi_cases.c"
    subprocess.run(
        ["gcc", "-g", "-O0", source, "-o", program, *flags, f"-Wl,-rpath,{compiler.parent.parent}/lib"], check=True
    )
    return str(program)


@pytest.fixture(params=list(COMPILERS))
def library(request):
    return request.param
