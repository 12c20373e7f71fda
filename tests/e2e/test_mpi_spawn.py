"""MPI_Comm_spawn, across hosts."""

import shutil
import signal

import pytest

from mpi_programs import DYNAMIC_ENV, DYNAMIC_LIBRARIES, dynamic_program, run_dynamic
from pools import ctl  # noqa: F401

each_library = pytest.mark.parametrize("library", DYNAMIC_LIBRARIES)


@each_library
def test_a_world_takes_free_slots_and_adds_hosts(cluster, library):
    options = "-np 1 -H n1:2,n2,n3:2,n4 --report report.json --output-filename out"
    lines = run_dynamic(cluster, library, options, "spawn", 3, "-", "-", "where").clean().lines
    assert lines == ["0 of 3 on n1 app 0", "1 of 3 on n2 app 0", "2 of 3 on n3 app 0", "spawned 3"]
    ranks = [(rank["host"], rank.get("world"), rank.get("world_rank")) for rank in cluster.report()["ranks"]]
    assert ranks == [("n1", None, None), ("n1", 1, 0), ("n2", 1, 1), ("n3", 1, 2)]
    assert [host["name"] for host in cluster.report()["hosts"]] == ["n1", "n2", "n3"]
    assert (cluster.work / "out/rank.3/stdout").read_text() == "2 of 3 on n3 app 0\n"


@each_library
def test_two_programs_and_the_host_key(cluster, library):
    lines = run_dynamic(cluster, library, "-np 2 -H n1,n2:3,n3 --radix 1", "spawn_two_programs").clean().lines
    assert lines == ["0 of 3 on n3 app 0", "1 of 3 on n2 app 1", "2 of 3 on n2 app 1"]


@each_library
def test_a_spawned_world_spawns(cluster, library):
    words = ["spawn", 1, "-", "-", "spawn", 2, "wdir=/usr", "-", "folder"]
    lines = run_dynamic(cluster, library, "-np 1 -H n1,n2,n3,n4", *words).clean().lines
    assert lines == ["/usr", "/usr", "spawned 1", "spawned 2"]


def test_the_path_key(cluster):
    (cluster.work / "bin").mkdir()
    shutil.copy(dynamic_program("mpich5"), cluster.work / "bin/worker")
    result = run_dynamic(cluster, "mpich5", "-np 1 -H n1,n2", "spawn", 1, "path=/absent:bin", "worker", "where")
    assert result.clean().lines == ["0 of 1 on n2 app 0", "spawned 1"]


@each_library
def test_the_universe_counts_a_bare_name_as_one_slot(cluster, library):
    hosts = cluster.write("hosts", "n1 slots=2\nn2 slots=3\nn3\n")
    assert run_dynamic(cluster, library, f"-np 1 -f {hosts}", "universe").clean().out == "universe 6\n"


def test_spawned_ranks_get_gpus_of_their_own(cluster):
    options = f"-np 1 --gpus-per-rank 1 -f {cluster.write('hosts', 'n1 slots=8 gpus=3')}"
    words = ["-", "-", "variable", "CUDA_VISIBLE_DEVICES"]
    assert run_dynamic(cluster, "openmpi4", options, "spawn", 2, *words).clean().lines == ["1", "2", "spawned 2"]
    result = run_dynamic(cluster, "openmpi4", options + " --oversubscribe", "spawn", 3, *words).ok()
    assert result.out == "spawn failed\n" and "GPU" in result.err


@each_library
@pytest.mark.parametrize(
    "words, cause",
    [
        ([2, "-", "-"], "it needs 2 slots, and the hosts have 1 free"),
        ([1, "-", "./absent"], "./absent was not found on n2"),
        ([1, "host=n3", "-"], "n3 is not among the job's hosts"),
        ([1, "wdir=/absent", "-"], "cannot enter /absent on n2"),
    ],
)
def test_a_spawn_that_cannot_be_gives_an_error_and_its_cause(cluster, library, words, cause):
    result = run_dynamic(cluster, library, "-np 1 -H n1,n2", "spawn", *words, "where").ok()
    assert result.out == "spawn failed\n" and "rank 0 on n1 cannot spawn" in result.err and cause in result.err


def test_a_listed_host_that_is_down_is_named(cluster):
    cluster.stop_sshd("n2")
    result = run_dynamic(cluster, "openmpi4", "-np 1 -H n1,n2", "spawn", 1, "host=n2", "-", "where").ok()
    assert result.out == "spawn failed\n" and "cannot reach n2" in result.err


def test_a_spawn_says_which_host_it_skips(cluster):
    cluster.stop_sshd("n2")
    result = run_dynamic(cluster, "openmpi4", "-np 1 -H n1,n2,n3", "spawn", 1, "-", "-", "where").ok()
    assert result.lines == ["0 of 1 on n3 app 0", "spawned 1"] and result.err.count("skipping n2") == 1


def test_a_spawn_can_add_the_launching_machine(cluster):
    lines = run_dynamic(cluster, "openmpi4", "-np 1 -H n1,localhost", "spawn", 1, "-", "-", "where").clean().lines
    assert lines == ["0 of 1 on login app 0", "spawned 1"]


def test_oversubscribe_lifts_the_slots(cluster):
    result = run_dynamic(cluster, "openmpi4", "-H n1 --oversubscribe", "spawn", 2, "-", "-", "where")
    assert result.clean().lines == ["0 of 2 on n1 app 0", "1 of 2 on n1 app 0", "spawned 2"]


@each_library
def test_a_spawned_program_that_never_starts_mpi_is_named(cluster, library):
    result = run_dynamic(cluster, library, "-np 1 -H n1,n2", "spawn", 1, "-", "true")
    result.fails(1, "rank 1 (0 of the spawned true) on n2 ended without calling MPI_Init")


@each_library
def test_a_spawned_world_is_waited_for_and_sets_the_status(cluster, library):
    result = run_dynamic(cluster, library, "-np 1 -H n1,n2:2", "spawn", 2, "-", "-", "fail_late")
    result.fails(7, "rank 2 (1 of the spawned", "on n2 exited with status 7")


@each_library
def test_a_spawned_world_ends_when_its_parent_fails(cluster, library):
    result = run_dynamic(cluster, library, "-np 1 -H n1,n2:2", "spawn", 2, "-", "-", "pause", env={"THEN_DIE": "1"})
    result.fails(137, "rank 0 on n1 was killed by SIGKILL; ending the other 2 ranks")


def start_with_a_paused_world(cluster):
    program = [dynamic_program("openmpi4"), "spawn", 2, "-", "-", "pause"]
    job = cluster.start("plaunch", "-np", 1, "-H", "n1,n2:2", *program, env=DYNAMIC_ENV)
    job.read_until("spawned 2", "stdout")
    return job


def test_a_signal_ends_spawned_ranks_too(cluster):
    job = start_with_a_paused_world(cluster)
    job.signal(signal.SIGTERM)
    job.finish().fails(128 + signal.SIGTERM, "ending 3 ranks")


def test_the_lost_host_of_a_spawned_world_is_named(cluster):
    job = start_with_a_paused_world(cluster)
    cluster.kill("n2", "plaunch-orted")
    job.finish().fails(125, "lost n2")


def test_a_spawn_in_a_pool_takes_only_what_is_free(ctl, cluster):  # noqa: F811
    pool = ctl.pool("n1 slots=2\nn2 slots=2\n")
    other = pool.hold(1)
    spawn = [dynamic_program("openmpi4"), "spawn"]
    assert pool.run("-np", 1, *spawn, 3, "-", "-", "where", env=DYNAMIC_ENV).ok().out == "spawn failed\n"
    lines = pool.run("-np", 1, *spawn, 2, "-", "-", "where", env=DYNAMIC_ENV).clean().lines
    assert lines == ["0 of 2 on n2 app 0", "1 of 2 on n2 app 0", "spawned 2"]
    other.finish().clean()
    pool.wait_until_free()


def test_mpi4pys_pool_executor(cluster):
    script = """if True:
        import socket
        from mpi4py.futures import MPIPoolExecutor
        if __name__ == "__main__":
            with MPIPoolExecutor() as pool:
                print(sum(pool.map(abs, range(100))), pool.submit(socket.gethostname).result()[0])"""
    options = ["-np", 1, "-H", "n1:3,n2:3", "--report", "report.json"]
    result = cluster.plaunch(*options, "python3", cluster.write("pool.py", script), env=DYNAMIC_ENV)
    assert result.clean().out == "4950 n\n"
    assert [rank["host"] for rank in cluster.report()["ranks"]] == ["n1"] * 3 + ["n2"] * 3


@pytest.mark.extended
def test_rmpis_workers(cluster):
    script = """
        library(Rmpi)
        invisible(mpi.spawn.Rslaves(nslaves = mpi.universe.size() - 1, quiet = TRUE, needlog = FALSE))
        squares <- mpi.parSapply(1:10, function(x) x^2)
        cat(sum(squares), unlist(mpi.remote.exec(mpi.get.processor.name())), "\\n")
        invisible(mpi.close.Rslaves(dellog = FALSE))
        mpi.quit()"""
    result = cluster.plaunch("-np", 1, "-H", "n1:3,n2:3", "Rscript", cluster.write("pool.R", script), env=DYNAMIC_ENV)
    assert result.clean().out.split() == ["385"] + ["n1"] * 2 + ["n2"] * 3


def test_a_restart_reports_the_hosts_that_its_spawn_used(cluster):
    script = '"$0" spawn 1 - - where && [ $PLAUNCH_RESTART = 1 ]'
    options = ["-np", 1, "-H", "n1,n2", "--restarts", 1, "--report", "report.json"]
    result = cluster.plaunch(*options, "sh", "-c", script, dynamic_program("openmpi4"), env=DYNAMIC_ENV).ok()
    assert result.lines == ["0 of 1 on n2 app 0"] * 2 + ["spawned 1"] * 2
    assert [host["name"] for host in cluster.report()["hosts"]] == ["n1", "n2"]


def test_under_ulfm_a_world_does_not_wait_for_a_dead_caller(cluster):
    cluster.write("late", "#!/bin/sh\necho up; exec sleep 1000\n", 0o755)
    program = [dynamic_program("openmpi5"), "spawn", 1, "-", "./late"]
    job = cluster.start("plaunch", "--with-ft", "ulfm", "-np", 1, "-H", "n1,n2", *program, env=DYNAMIC_ENV)
    job.read_until("up", "stdout")
    cluster.kill("n1", "dynamic_openmpi")
    job.finish().fails(137, "it died first, so the new ranks are ended")


def test_under_ulfm_a_world_outlives_a_caller_that_it_has_met(cluster):
    options, words = "--with-ft ulfm -np 1 -H n1,n2", ["spawn", 1, "-", "-", "outlive"]
    assert run_dynamic(cluster, "openmpi5", options, *words, env={"THEN_DIE": "1"}).ok().lines == ["alone", "spawned 1"]
