"""What MPI libraries ask of a launcher past start-up, spawning aside."""

import os
import re
import signal

import pytest

from mpi_programs import DYNAMIC_ENV, DYNAMIC_LIBRARIES, MPI_ENV, dynamic_program, mpi_program, run_dynamic
from pools import ctl  # noqa: F401

each_library = pytest.mark.parametrize("library", DYNAMIC_LIBRARIES)
each_open_mpi = pytest.mark.parametrize("library", ["openmpi4", "openmpi5"])


@each_open_mpi
def test_the_librarys_message_is_shown_once(cluster, library):
    assert run_dynamic(cluster, library, "-H n1:2,n2:2", "bad_send").fails(6).err.count("MPI_ERR_RANK") == 1


@each_open_mpi
def test_ranks_split_by_what_they_are_bound_to(cluster, library):
    cores, sockets = (int(cluster.run("hwloc-calc", "-N", part, "all").ok().out) for part in ("core", "package"))
    if cores < 2 or sockets > 1:
        pytest.skip("needs one socket with two cores")
    lines = run_dynamic(cluster, library, "-H n1:2,n2:2 --bind-to core", "split").clean().lines
    assert lines == ["socket 2 core 1"] * 4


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


@pytest.mark.parametrize("library", ["openmpi5", "mpich5"])
def test_a_session_makes_a_communicator(cluster, library):
    lines = run_dynamic(cluster, library, "-H n1:2,n2,n3 --radix 1", "session", "mpi://WORLD").clean().lines
    assert lines == [f"{rank} of 4" for rank in range(4)]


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
