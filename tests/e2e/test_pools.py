"""Many jobs in one pool: room, order, sizes and the pool's own life."""

# flake8: noqa: F811

import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cluster import names, wait_until
from mpi_programs import MPI_ENV, mpi_program
from pools import GATE, Pool, assert_unharmed, ctl  # noqa: F401
from test_mpi import remove_shared_memory
from test_slurm import slurm  # noqa: F401

CPUS = "$(awk '/^Cpus_allowed_list/ {print $2}' /proc/self/status)"
CORES = {Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in os.sched_getaffinity(0)}
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

# Options, ranks, and the megabytes and licenses that each rank holds.
SHAPES = [
    ("", 1, 0, 0),
    ("", 5, 0, 0),
    ("--gpus-per-rank 1", 3, 0, 0),
    ("--gpus-per-rank 2", 1, 0, 0),
    ("--mem-per-rank 600M", 2, 600, 0),
    ("--mem-per-rank 300M --gpus-per-rank 1", 2, 300, 0),
    ("--resource example.com/license=2", 3, 0, 2),
    ("--resource example.com/license=1 --map-by node", 2, 0, 1),
    ("--cpus-per-rank 2", 2, 0, 0),
    ("", 14, 0, 0),
]


def cpus_in(text):
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


@needs_two_cores
def test_sixty_jobs_at_once_never_hold_anything_twice(cluster, ctl):
    # n5 and n6 have slots to spare, so there it is memory, GPUs and licenses that run out.
    room = "mem=1G gpus=2 example.com/license=2"
    pool = ctl.pool(f"n[1-4] slots=2 cores=2 {room}\nn[5-6] slots=4 cores=4 {room}\n", "--radix", 2)
    rank = cluster.write(
        "rank",
        f'holds="$1 $(hostname) {CPUS} ${{CUDA_VISIBLE_DEVICES:--}} $2 $3"\n'
        'echo "1 $holds" >>ledger; flock -s gate sleep 0.1; echo "-1 $holds" >>ledger\n'
        'echo "out $1 $RANK"; echo "err $1" >&2; exit $(($1 % 4))',
    )
    ledger = Path(cluster.write("ledger", ""))

    def entries():
        return [line.split() for line in ledger.read_text().splitlines()]

    gate = cluster.start("flock", "gate", "sh", "-c", "echo closed; cat")
    gate.read_lines(1)
    shapes = SHAPES * 6
    jobs = [
        pool.start("--keep-going", "-np", ranks, *options.split(), "sh", rank, number, memory, licenses)
        for number, (options, ranks, memory, licenses) in enumerate(shapes)
    ]
    wait_until(lambda: len(ctl.jobs()) == 60, "all the jobs to be submitted")
    wait_until(lambda: len({entry[1] for entry in entries()}) > 1, "jobs to run side by side")
    gate.finish()
    for number, (job, (_, ranks, _, _)) in enumerate(zip(jobs, shapes)):
        result = job.finish().fails(number % 4)
        assert result.lines == sorted(f"out {number} {rank}" for rank in range(ranks))
        assert [line for line in result.err.splitlines() if line.startswith("err")] == [f"err {number}"] * ranks
        assert result.err.count("waiting in the pool") <= 1

    assert len(entries()) == 2 * sum(shape[1] for shape in shapes)
    held = Counter()
    for step, job, host, cpus, gpus, memory, licenses in entries():
        slots = 2 if host in names(4) else 4
        wants = [("slots", 1, slots), ("memory", int(memory), 1024), ("licenses", int(licenses), 2)]
        wants += [(f"cpu {cpu}", 1, 1) for cpu in cpus_in(cpus) if slots <= len(CORES)]
        assert (gpus != "-") == ("gpus" in shapes[int(job)][0])
        wants += [(f"gpu {gpu}", 1, 1) for gpu in gpus.split(",") if gpu != "-"]
        for what, amount, limit in wants:
            held[host, what] += int(step) * amount
            assert held[host, what] <= limit, f"job {job} took {what} on {host} from another"
    assert "0 jobs running, 0 waiting" in pool.summary()
    pool.wait_until_free()


@pytest.mark.parametrize(
    "option, needs",
    [
        ("--gpus-per-rank 1", "GPU"),
        ("--mem-per-rank 600M", "memory"),
        ("--resource example.com/license=1", "example.com/license"),
        ("--cpus-per-rank 2", "core"),
    ],
)
def test_a_job_waits_for_what_another_holds_and_says_so_once(ctl, option, needs):
    pool = ctl.pool("n1 slots=4 cores=3 mem=1G gpus=1 example.com/license=1")
    holder = pool.hold(1, *option.split())
    waiter = pool.start("-np", 1, *option.split(), "echo", "ran")
    (notice,) = waiter.read_lines(1, "stderr")
    assert "waiting in the pool lab for" in notice and needs in notice
    assert pool.run("-np", 1, "hostname").clean().out == "n1\n"
    assert "1 job running, 1 waiting" in pool.summary()
    assert_unharmed(holder, 1)
    assert waiter.finish().clean().out == "ran\n"


def test_small_jobs_pass_a_large_one_but_do_not_starve_it(cluster, ctl):
    pool = ctl.pool("n1 slots=2")
    running = pool.hold(1)
    large = pool.start("-np", 2, "sh", "-c", "echo large >>order")
    assert "for 2 slots (1 free)" in large.read_lines(1, "stderr")[0]
    # Each small job starts before the one before it ends, so both slots are never free by chance.
    for passes in range(50):
        small = pool.start("-np", 1, "sh", "-c", "echo small >>order; echo up; exec cat", stderr=subprocess.STDOUT)
        (said,) = small.read_lines(1)
        if said != "up":
            break
        assert_unharmed(running, 1)
        running = small
    assert passes > 0 and "some room is kept for an earlier job" in said
    assert_unharmed(running, 1)
    large.finish().clean()
    assert small.finish().ok().out == "up\n"
    assert (cluster.work / "order").read_text().split() == ["small"] * passes + ["large"] * 2 + ["small"]


def test_open_mpi_and_mpich_side_by_side(cluster, ctl):
    pool = ctl.pool("n[1-2] slots=4")
    jobs = [
        pool.start("-np", 2, "--map-by", "node", "--stdin", "all", "-l", mpi_program(library), "wait", env=MPI_ENV)
        for library in ("openmpi4", "openmpi4", "openmpi5", "mpich5")
    ]
    for job in jobs:
        assert sorted(job.read_lines(2)) == ["[0@n1] up", "[1@n2] up"]
    assert "4 jobs running" in pool.summary()
    for job in jobs:
        job.finish(b"\n").clean()
    remove_shared_memory(cluster)


def test_a_job_with_no_count_is_sized_against_the_whole_pool(ctl):
    pool = ctl.pool("n[1-2] slots=2")
    holder = pool.hold(1)
    whole = pool.start("hostname")
    assert "for 4 slots (3 free)" in whole.read_lines(1, "stderr")[0]
    assert_unharmed(holder, 1)
    assert whole.finish().clean().lines == ["n1", "n1", "n2", "n2"]


def test_hosts_are_selected_within_the_pool_and_what_never_fits_is_refused(ctl):
    pool = ctl.pool("n[1-3] slots=2 mem=1G gpus=1")
    assert pool.run("-H", "n3:2,n2:1", "-l", "hostname").clean().lines == ["[0@n3] n3", "[1@n3] n3", "[2@n2] n2"]
    pool.run("-H", "n4", "true").fails(125, "the pool lab has n[1-3], and not n4")
    holder = pool.hold(6)
    for request, lacks in [("-np 7", "slots"), ("--gpus-per-rank 2", "GPU"), ("-np 1 --mem-per-rank 2G", "memory")]:
        assert "waiting" not in pool.run(*request.split(), "true").fails(125, lacks).err
    pool.run("-np", 1, "--timeout", 0.3, "true").fails(124, "still waiting for room in the pool lab")
    assert_unharmed(holder, 6)


@needs_two_cores
def test_ranks_beyond_a_jobs_slots_stay_on_its_own_cores(ctl):
    pool = ctl.pool("n1 slots=2 cores=2")
    holder = pool.hold(1, first=f"echo {CPUS}")
    for options in (["--oversubscribe"], ["--oversubscribe", "--bind-to", "none"]):
        lines = pool.run("-H", "n1:1", "-np", 3, *options, "sh", "-c", f"echo {CPUS}").clean().lines
        assert len(lines) == 3 and cpus_in(",".join(lines)).isdisjoint(cpus_in(holder.said[0]))
    assert_unharmed(holder, 1)


def test_a_queue_uses_what_other_jobs_leave(ctl):
    pool = ctl.pool("n[1-2] slots=2 gpus=2")
    show = "echo $(hostname) $CUDA_VISIBLE_DEVICES"
    holder = pool.hold(3, "--gpus-per-rank", 1, first=show)
    (free,) = {"n1 0", "n1 1", "n2 0", "n2 1"} - set(holder.said)
    tasks = pool.run("--queue", "-np", 9, "--gpus-per-rank", 1, "sh", "-c", show + " $PLAUNCH_RANK").clean()
    assert tasks.lines == [f"{free} {task}" for task in range(9)]
    assert_unharmed(holder, 3)


def test_a_queue_takes_other_slots_where_its_own_are_held(cluster, ctl):
    pool = ctl.pool("n1 slots=2 gpus=1")
    show = "grep Cpus_allowed_list /proc/self/status | cut -f2"
    holder = pool.hold(1, first=show)
    tasks = pool.run("--queue", "-np", 3, "--gpus-per-rank", 1, "--report", "report.json", "sh", "-c", show).clean()
    assert tasks.lines == [task["cpus"] for task in cluster.report()["ranks"]] and holder.said[0] not in tasks.lines
    assert_unharmed(holder, 1)


def test_a_restart_in_a_pool_leaves_other_jobs_alone(ctl):
    pool = ctl.pool("n[1-2] slots=2")
    holder = pool.hold(2, "--map-by", "node")
    script = "echo $PLAUNCH_RESTART $(hostname); [ $PLAUNCH_RESTART = 2 ]"
    result = pool.run("--restarts", 3, "--keep-going", "-np", 2, "sh", "-c", script).fails(0, "(2 of 3 restarts)")
    assert result.lines == [f"{run} {host}" for run in range(3) for host in names(2)]
    assert_unharmed(holder, 2)


def test_a_plain_restart_logs_in_to_no_host_again(cluster):
    def logins():
        return Counter({host: cluster.sshd_log(host).count("Accepted publickey") for host in names(3)})

    before = logins()
    script = "echo $(hostname) $PPID; [ $PLAUNCH_RESTART = 2 ]"
    result = cluster.plaunch("--radix", 1, "--restarts", 2, "--keep-going", "-H", "n[1-3]", "sh", "-c", script).ok()
    assert list(Counter(result.lines).values()) == [3, 3, 3]
    assert logins() - before == Counter(names(3))


def test_a_pool_ends_when_idle_and_not_while_it_has_a_job(cluster, ctl):
    def job_in_a_new_pool():
        """None if the pool was idle for too long before the job came."""
        job = ctl.pool("n1", "--idle", 1, name="busy").start("-np", 1, "sh", "-c", "echo up; exec cat")
        return job if job.read_line_or_end() else None

    holder = wait_until(job_in_a_new_pool, "a job to start")
    ctl.pool("n2", "--idle", 1, name="idle")
    wait_until(lambda: not cluster.processes("n2", "plaunch-orted"), "the younger, idle pool to end")
    ctl("hosts", "idle").fails(125, "no pool named idle", "you have busy")
    assert_unharmed(holder, 1)
    wait_until(lambda: not cluster.job_processes(), "the other pool to end")
    assert list(ctl.sockets.glob("pool-*")) == []


def test_a_bad_host_fails_the_start_unless_it_is_skipped(cluster, ctl):
    repair = cluster.stop_sshd("n2")
    start = ["start", "lab", "-hostfile", cluster.hostfile(3, "slots=1")]
    ctl(*start).fails(125, "cannot reach n2")
    ctl("hosts", "lab").fails(125, "no pool named lab")
    cluster.assert_nothing_left()
    ctl(*start, "--skip-bad-hosts").fails(0, "skipping n2")
    pool = Pool(ctl, "lab")
    assert pool.hosts()["n2"]["state"].startswith("down: ")
    assert pool.run("-np", 2, "hostname").ok().lines == ["n1", "n3"]
    repair()
    pool.wait_until_free("n2")
    assert pool.run("hostname").clean().lines == names(3)


def test_a_pool_in_a_slurm_allocation_ends_with_it(slurm, ctl):
    allocation = slurm.start("salloc", "-Q", "-w", "n[2-3]", "-N2", "-n4", "sh", "-c", "plaunch-ctl start lab && echo up && cat")
    allocation.read_lines(1)
    pool = Pool(ctl, "lab")
    holder = pool.hold(2)
    assert holder.said == ["n2", "n2"] and pool.run("-np", 2, "hostname").clean().lines == ["n3", "n3"]
    allocation.finish().ok()
    wait_until(lambda: not slurm.job_processes(), lambda: f"the end of {slurm.job_processes()}")
    holder.finish().fails(143)
    ctl("hosts", "lab").fails(125, "no pool named lab")


def test_a_pool_in_a_pbs_allocation_ends_when_its_node_file_goes(cluster, ctl):
    env = {"PBS_NODEFILE": cluster.write("nodes", "n1\nn1\nn2\n")}
    ctl("start", "lab", env=env).clean()
    job = Pool(ctl, "lab").start("sh", "-c", f"hostname; {GATE}", env=env)
    assert sorted(job.read_lines(3)) == ["n1", "n1", "n2"]
    os.unlink(env["PBS_NODEFILE"])
    job.finish().fails(143, "the allocation of the pool lab has ended")
    wait_until(lambda: not cluster.job_processes(), "the pool to end")
