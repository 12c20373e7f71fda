"""A real Grid Engine: four hosts of two slots, and two of the consumable gpu on each."""

import re

import pytest

from cluster import wait_until
from mpi_programs import MPI_ENV, mpi_program

pytestmark = pytest.mark.grid_engine

# A process is inside the job if a shepherd is among its ancestors.
WHERE = """#!/bin/sh
pid=$$ place=outside
while [ "$pid" -gt 1 ]; do
  [ "$(cat /proc/$pid/comm)" = sge_shepherd ] && place=inside
  pid=$(sed -n 's/^PPid:\\s*//p' /proc/$pid/status)
done
echo $place
"""


@pytest.fixture
def grid(cluster):
    def drain():
        cluster.run("qdel", "-u", "tester")
        wait_until(lambda: not jobs(cluster), "the jobs to leave the queue")

    cluster.write("where", WHERE, 0o755)
    cluster.undo.callback(drain)
    yield cluster
    wait_until(lambda: not jobs(cluster), lambda: f"the end of {jobs(cluster)}")


def jobs(grid):
    return grid.run("qstat").ok().out


def output(grid, name="out"):
    file = grid.work / name
    return file.read_text() if file.exists() else ""


def submit(grid, slots, script, *options):
    """With no -V, so the job's PATH has neither qrsh nor plaunch."""
    grid.write("job.sh", f"PATH=$PATH:{grid.state}/plaunch/bin\n{script}\n")
    parallel = ["-pe", "mpi", slots] if slots else []
    return grid.run("qsub", "-terse", "-cwd", "-S", "/bin/sh", "-o", "out", "-e", "err", *parallel, *options, "job.sh")


def run_job(grid, slots, script):
    assert submit(grid, slots, script, "-sync", "y").status == 0, output(grid, "err")
    return sorted(output(grid).splitlines())


def batch(grid, *arguments, **keywords):
    files = [f"--submit-arg={word}" for word in ("-o", "out", "-e", "err")]
    return grid.run("plaunch-batch", *files, *arguments, **keywords)


def change(grid, option, *arguments):
    return grid.run("qconf", option, *arguments, user="root").ok()


def test_plaunch_batch_submits_and_the_ranks_run_inside_the_job(grid, shape):
    for host in ("n1", "n2", "n3", "n4"):
        grid.stop_sshd(host)
    show = 'echo $(hostname) $(./where) $NSLOTS $OMP_NUM_THREADS; test -d "$TMPDIR" && test -d "$SGE_JOB_SPOOL_DIR"'
    batch(grid, "--wait", "--time", "5m", "--", *shape, "-np", 8, "sh", "-c", show).ok()
    assert sorted(output(grid).splitlines()) == [f"n{number // 2} inside 8 1" for number in range(2, 10)]
    assert output(grid, "err") == ""


def test_plaunch_batch_returns_the_status_and_keeps_arguments(grid):
    words = [b"a b", b"'\"$x`y`\\", b"\n#$ -l evil\n", b"\r\n", b"", b"\xff"]
    result = batch(grid, "--wait", "--", "-np", 1, "sh", "-c", 'printf "%s\\0" "$@" >words; exit 7', "sh", *words)
    assert result.status == 7
    assert (grid.work / "words").read_bytes().split(b"\0") == words + [b""]


def test_an_mpi_job_runs_within_the_memory_that_was_asked_for(grid):
    batch(grid, "--wait", "--", "-np", 5, "--mem-per-rank", "2G", mpi_program("openmpi4"), env=MPI_ENV).ok()
    assert sorted(re.findall(r"rank=(\d) size=5", output(grid))) == list("01234")


def test_an_inner_host_starts_its_children_by_qrsh(grid):
    assert run_job(grid, 8, "plaunch --radix 1 --report report.json -pernode ./where") == ["inside"] * 4
    assert len(set(grid.parents().values())) >= 3


def test_the_daemon_is_uploaded_and_large_streams_pass_through_qrsh(grid):
    for host in ("n1", "n2", "n3", "n4"):
        grid.cover(host, grid.home)
    script = f"""
        cp -r {grid.state}/plaunch $TMPDIR && head -c 8000000 /dev/urandom >data
        $TMPDIR/plaunch/bin/plaunch -pernode --stdin 1 sh -c '[ $RANK = 0 ] || exec cat' <data | cmp - data
        $TMPDIR/plaunch/bin/plaunch -pernode sh -c 'echo $(./where) $(basename $(readlink /proc/$PPID/exe))'"""
    lines = run_job(grid, 3, "set -e" + script)
    assert [re.sub("orted-.*", "cached", line) for line in lines] == ["inside cached", "inside plaunch-orted"]


def test_one_launch_follows_another_on_a_host_with_one_slot(grid):
    assert run_job(grid, 3, "for i in 1 2 3 4; do plaunch ./where || exit; done") == ["inside"] * 12


def test_a_slot_is_one_core(grid):
    script = """
        plaunch -pernode sh -c 'echo $OMP_NUM_THREADS'
        plaunch -np 2 --cpus-per-rank 2 true || echo refused"""
    assert run_job(grid, 3, script) == ["1", "2", "refused"]


def test_gpus_are_asked_for_once_per_rank_and_not_per_slot(grid):
    rank = ["-x", "CUDA_VISIBLE_DEVICES=0", "sh", "-c", "echo up; exec sleep 1000"]
    batch(grid, "--", "-np", 2, "--cpus-per-rank", 2, "--gpus-per-rank", 1, *rank).ok()
    wait_until(lambda: output(grid) == "up\nup\n", lambda: f"the ranks: {output(grid, 'err')}")
    free = re.findall(r"hc:gpu=([\d.]+)", grid.run("qhost", "-F", "gpu").ok().out)
    assert sorted(map(float, free)) == [1, 1, 2, 2]
    grid.run("qdel", "-u", "tester").ok()


def test_qdel_leaves_nothing(grid, shape):
    script = "setsid sleep 1000 & trap '' TERM; echo up; sleep 1000"
    batch(grid, "--", *shape, "-np", 7, "--grace", 1, "--preload", "where", "sh", "-c", script).ok()
    wait_until(lambda: output(grid) == "up\n" * 7, lambda: f"the ranks: {output(grid, 'err')}")
    grid.run("qdel", "-u", "tester").ok()
    wait_until(lambda: not jobs(grid), "the job to end")
    grid.assert_nothing_left()


def test_a_pool_and_a_kept_tree_end_with_the_job(grid):
    script = """
        set -e
        plaunch-ctl start inner >/dev/null
        other=$(sed -n '2s/ .*//p' $PE_HOSTFILE)
        for way in '--pool inner' '--pool inner' '--keep 1h' '--keep 1h'; do
          plaunch $way -H $other:1 sh -c 'echo $(./where) $PPID'
        done"""
    lines = run_job(grid, 4, script)
    assert [line.split()[0] for line in lines] == ["inside"] * 2 + ["outside"] * 2 and len(set(lines)) == 2
    wait_until(lambda: not jobs(grid), "the job to end")
    grid.assert_nothing_left()


def test_ssh_serves_when_it_is_asked_for(grid):
    assert run_job(grid, 3, "plaunch -v --ssh system -pernode ./where") == ["inside", "outside"]
    assert "daemons start by SSH, since --ssh was given" in output(grid, "err")


def test_ssh_serves_where_the_parallel_environment_takes_no_tasks(grid):
    change(grid, "-mattr", "pe", "control_slaves", "FALSE", "mpi")
    grid.undo.callback(change, grid, "-mattr", "pe", "control_slaves", "TRUE", "mpi")
    assert run_job(grid, 3, "plaunch -v -pernode ./where") == ["inside", "outside"]
    assert "lacks control_slaves" in output(grid, "err")


def test_ssh_serves_where_a_pool_has_taken_the_hosts_only_slot(grid):
    script = "plaunch-ctl start full >/dev/null && plaunch -v -pernode ./where && plaunch-ctl stop full >/dev/null"
    assert run_job(grid, 3, script) == ["inside", "outside"]
    assert re.search("using SSH, since .*didn't accept task", output(grid, "err"))


def test_a_serial_job_runs_where_it_is(grid):
    assert run_job(grid, 0, "plaunch -np 1 ./where") == ["inside"]


def test_plaunch_batch_fails_for_a_job_that_was_killed(grid):
    files = [f"--submit-arg={word}" for word in ("-o", "out", "-e", "err")]
    waiting = grid.start("plaunch-batch", *files, "--wait", "--", "-np", 4, "sh", "-c", "echo up; exec sleep 1000")
    wait_until(lambda: output(grid).count("up") == 4, "the ranks to start")
    grid.run("qdel", "-u", "tester").ok()
    assert waiting.finish().status != 0
    wait_until(lambda: not jobs(grid), "the job to leave the queue")
    never_fits = grid.start("plaunch-batch", *files, "--wait", "--", "-np", 100, "true")
    wait_until(lambda: jobs(grid), "the job to be queued")
    grid.run("qdel", "-u", "tester").ok()
    never_fits.finish().fails(125, "the job was killed, or never ran")


def test_plaunch_batch_keeps_the_users_path(grid):
    grid.sh("mkdir own; cp /bin/echo own/app").clean()
    grid.sh("PATH=$PWD/own:$PATH plaunch-batch --wait --submit-arg={-o,out,-e,err} -- -np 4 app found").ok()
    assert output(grid) == "found\n" * 4


def test_a_kept_tree_leaves_the_job_its_status(grid):
    assert submit(grid, 4, "plaunch --keep 5m true && exit 3", "-sync", "y").status == 3, output(grid, "err")
