"""What MPI libraries ask of a launcher past start-up, spawning aside."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import TOOLS
from mpi_programs import COMPILERS, DYNAMIC_ENV, DYNAMIC_LIBRARIES, MPI_ENV, dynamic_program, mpi_program, run_dynamic
from pools import ctl  # noqa: F401
from test_mpi import reports

each_library = pytest.mark.parametrize("library", DYNAMIC_LIBRARIES)
each_open_mpi = pytest.mark.parametrize("library", ["openmpi4", "openmpi5"])


@each_open_mpi
def test_the_librarys_message_is_shown_once(cluster, library):
    assert run_dynamic(cluster, library, "-H n1:2,n2:2", "bad_send").fails(6).err.count("MPI_ERR_RANK") == 1


@pytest.mark.parametrize("library", COMPILERS)
def test_ranks_split_by_what_they_are_bound_to(cluster, library):
    cores, sockets = (int(cluster.run("hwloc-calc", "-N", part, "all").ok().out) for part in ("core", "package"))
    if cores < 2 or sockets > 1:
        pytest.skip("needs one socket with two cores")
    lines = reports(cluster, library, 4, "-H", "n1:2,n2:2", "--bind-to", "core", dynamic_program(library), "split")
    # MPICH makes no communicator of a part that holds all of a host's ranks.
    assert lines == ["socket 0 core 1" if "mpich" in library else "socket 2 core 1"] * 4


@each_library
def test_two_halves_of_a_job_meet_by_name(cluster, library):
    lines = run_dynamic(cluster, library, "-H n1:2,n2,n3:2 --radix 1", "halves").clean().lines
    assert lines == ["client met 3"] * 2 + ["no such name"] + ["server met 2"] * 3 + ["unpublished"]


@each_library
def test_two_jobs_of_a_pool_meet_by_name(ctl, library):  # noqa: F811
    pool = ctl.pool("n1 slots=1\nn2 slots=2\nn3 slots=2\n")
    server = pool.start("-np", 2, dynamic_program(library), "serve", env=DYNAMIC_ENV)
    assert server.read_lines(1) == ["no such name"]
    assert pool.run("-np", 3, dynamic_program(library), "call", env=DYNAMIC_ENV).clean().lines == ["client met 2"] * 3
    assert server.finish().clean().lines == ["server met 3"] * 2 + ["unpublished"]


@each_library
def test_two_ranks_join_over_a_socket(cluster, library):
    assert run_dynamic(cluster, library, "-H n1,n2", "join", "n1").clean().lines == ["joined 1"] * 2


@pytest.mark.parametrize("library", ["openmpi5", "mpich4", "mpich5"])
def test_a_session_makes_a_communicator(cluster, library):
    lines = reports(cluster, library, 4, "-H", "n1:2,n2,n3", dynamic_program(library), "session", "mpi://WORLD")
    assert lines == [f"{rank} of 4" for rank in range(4)]


def test_a_program_is_a_process_set(cluster):
    # This asks libpmix itself: Open MPI 5.0 misreads the answers, under its own launcher too.
    if not (pmix := TOOLS / "openmpi5/lib/libpmix.so.2").exists():
        pytest.skip("libpmix 5 comes from conda-forge, and micromamba was not there to install it")
    flags = subprocess.check_output(["pkg-config", "--cflags", "pmix"], text=True).split()
    source = Path(__file__).parent / "programs/pmix_sets.c"
    build = ["gcc", *flags, source, pmix, f"-Wl,-rpath,{pmix.parent}", "-o", cluster.work / "sets"]
    subprocess.run(build, check=True, umask=0o022)
    result = cluster.sh("plaunch -H n1:2,n2,n3 -np 1 --pset land ./sets : -np 2 --pset sea ./sets : -np 1 ./sets")
    assert result.clean().lines == ["0 is in 'land'", "1 is in 'sea'", "2 is in 'sea'", "3 is in ''", "land,sea"]


@pytest.mark.parametrize("hosts", ["n1:2", "n1:2,n2"])
def test_a_group_without_the_ranks_libpmix_names_the_cause(cluster, hosts):
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a sanitized loader does not need the library that this test breaks")
    cluster.run("mkdir", "broken").clean()
    cluster.write("broken/libpthread.so.0", "not a library, but long enough to be taken for one " * 20)
    rank = ["env", "-u", "LD_LIBRARY_PATH", dynamic_program("openmpi5"), "session", "mpi://WORLD"]
    result = cluster.plaunch("-H", hosts, "-x", f"LD_LIBRARY_PATH={cluster.work}/broken", *rank, env=MPI_ENV)
    assert result.status != 0 and "made an MPI group, which needs its own libpmix" in result.err


def test_mpich_is_told_who_died(cluster):
    result = run_dynamic(cluster, "mpich5", "--with-ft ulfm -H n1:2,n2,n3", "count_the_dead").ok()
    assert result.lines == ["1 died"] * 3 and "rank 1 on n1 was killed by SIGKILL; the others go on" in result.err


def test_survivors_of_a_killed_rank_go_on(cluster):
    result = run_dynamic(cluster, "openmpi5", "--with-ft ulfm -H n1:2,n2,n3", "survive", "kill").ok()
    assert result.lines == ["3 are left"] * 3 + ["up"]
    assert "rank 1 on n1 was killed by SIGKILL; the others go on" in result.err


def test_survivors_of_a_lost_host_go_on(cluster):
    program = [dynamic_program("openmpi5"), "survive", "wait"]
    job = cluster.start("plaunch", "--with-ft", "ulfm", "-H", "n1,n2,n3:2", *program, env=MPI_ENV)
    job.read_until("up", "stdout")
    cluster.kill("n2", "plaunch-orted")
    result = job.finish().ok()
    assert result.lines == ["3 are left"] * 3 and re.search("lost n2 .*the others go on without rank 1", result.err)


def test_a_host_lost_before_mpi_init_ends_the_job(cluster):
    script = '[ $RANK != 1 ] || { echo up; exec sleep 1000; }; exec "$0" where'
    rank = ["sh", "-c", script, dynamic_program("openmpi5")]
    job = cluster.start("plaunch", "--with-ft", "ulfm", "-H", "n1,n2,n3", *rank, env=MPI_ENV)
    job.read_until("up", "stdout")
    cluster.kill("n2", "plaunch-orted")
    job.finish().fails(125, "rank 1 on n2 ended without calling MPI_Init")


def test_a_pool_gets_back_a_host_that_a_surviving_job_lost(ctl, cluster):  # noqa: F811
    pool = ctl.pool("n1 slots=1\nn2 slots=1\n", "--no-tree-spawn")
    job = pool.hold(2, "--with-ft", "ulfm", "--grace", 1)
    cluster.kill("n2", "plaunch-orted")
    job.read_until("the others go on without rank 1")
    assert pool.run("-np", 1, "hostname").ok().out == "n2\n"
    job.finish().ok()


def test_with_no_survivor_the_first_death_sets_the_status(cluster):
    result = cluster.plaunch("--with-ft", "ulfm", "-H", "n1,n2", "sh", "-c", "kill -KILL $$")
    result.fails(128 + signal.SIGKILL, "were killed by SIGKILL")


@each_open_mpi
def test_another_user_cannot_hold_up_libpmix(cluster, library):
    job = cluster.start("plaunch", "-H", "n1:2", mpi_program(library), "wait", env=MPI_ENV)
    job.read_lines(2)
    (port,) = re.findall(r":(\d+) .*plaunch-pmix", cluster.run("ss", "-tlnp", on="n1").out)
    silent = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(1))"
    assert cluster.run("python3", "-c", silent, on="n1", user="other").clean().out == "b''\n"
    job.finish(b"\n").clean()


def test_a_job_has_one_transport_key_unless_the_user_brings_it(cluster):
    name = "OMPI_MCA_orte_precondition_transports"
    first, second = (cluster.plaunch("-H", "n1,n2", "printenv", name).clean().lines for _ in range(2))
    assert first[0] == first[1] != second[0] and re.fullmatch("[0-9a-f]{16}-[0-9a-f]{16}", first[0])
    assert cluster.plaunch("-H", "n1", "printenv", name, env={name: "1-2"}).clean().out == "1-2\n"


def test_intel_mpi_is_not_sent_to_slurms_library(cluster):
    show = ["sh", "-c", "echo ${I_MPI_PMI_LIBRARY-unset}"]
    assert cluster.plaunch("-H", "n1", *show, env={"I_MPI_PMI_LIBRARY": os.devnull}).clean().out == "unset\n"
