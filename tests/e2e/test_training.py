"""Unmodified PyTorch, Lightning, accelerate and JAX programs, on declared GPUs and CPU back ends."""

import re

import pytest

from cluster import TOOLS, names

pytestmark = pytest.mark.extended

BIN = TOOLS / "frameworks/bin"
PYTHON = BIN / "python"
# Without the first, JAX would ask a cloud's metadata address.
ENV = {"TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
RANKS = [f"start {rank}/4 on n{rank // 2 + 1} as {rank % 2} from 0" for rank in range(4)]
HOSTS = "n1 slots=1 gpus=2\nn2 slots=1 gpus=2\n"


@pytest.fixture(autouse=True)
def homes(cluster):
    if not PYTHON.exists():
        pytest.skip("needs PyTorch, Lightning, accelerate and JAX, which scripts/install-deps takes from conda-forge")
    cluster.separate_homes(*names(4))
    yield
    # The libraries' caches, and what their own launchers leave.
    cluster.remove_temporary_files()


def told(*results):
    # torchrun mixes its ranks' lines.
    return sorted(line for result in results for line in re.findall(r"start \d.*?from \d+|loss [\d.]+", result.ok().out))


def on_both_hosts(cluster, line, program):
    """`line` has {} for the host's number."""
    words = [line.format(node).split() for node in range(2)]
    jobs = [cluster.start(BIN / each[0], *each[1:], program, on=f"n{node + 1}", env=ENV) for node, each in enumerate(words)]
    return told(*[job.finish() for job in jobs])


def under_torchrun(cluster, program):
    return on_both_hosts(cluster, "torchrun --nnodes 2 --nproc-per-node 2 --node-rank {} --master-addr n1", program)


def under_accelerate(cluster, program):
    size = "--multi_gpu --num_machines 2 --num_processes 4"
    return on_both_hosts(
        cluster, f"accelerate launch {size} --machine_rank {{}} --main_process_ip n1 --main_process_port 29500", program
    )


def under_open_mpi(cluster, program):
    """JAX takes rank 0 to be on mpirun's host."""
    passed = [word for name in ENV for word in ("-x", name)]
    return told(
        cluster.run("mpirun.openmpi", "-H", "n1:2,n2:2", "--bind-to", "none", *passed, PYTHON, program, on="n1", env=ENV)
    )


@pytest.mark.parametrize(
    "name, own_launcher",
    [("ddp", under_torchrun), ("lightning", under_torchrun), ("accelerate", under_accelerate), ("jax", under_open_mpi)],
)
def test_a_framework_trains_as_under_its_own_launcher(cluster, name, own_launcher):
    program = f"train_{name}.py"
    cluster.add_program(program)
    ours = told(cluster.plaunch("-f", cluster.write("hosts", HOSTS), "-pergpu", "--ship", ".", PYTHON, program, env=ENV))
    assert ours[0].startswith("loss") and ours[1:] == RANKS
    assert ours == own_launcher(cluster, program)


@pytest.mark.slurm
def test_lightning_trains_inside_slurm(cluster):
    program = cluster.add_program("train_lightning.py")
    job = ["plaunch", "-f", cluster.write("hosts", HOSTS), "-pergpu", PYTHON, program]
    ours = told(cluster.run("salloc", "-Q", "-w", "n[1-2]", "--ntasks-per-node", 1, *job, env=ENV))
    assert ours[1:] == RANKS and ours == under_torchrun(cluster, program)


def test_gloo_runs_where_each_hosts_name_is_127_0_1_1(cluster):
    for host in ("n1", "n2"):
        cluster.replace_file(host, "/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {host}\n")
    assert len(told(cluster.plaunch("-H", "n1,n2", PYTHON, cluster.add_program("train_ddp.py"), env=ENV))) == 3


def test_torchrun_as_the_rank_and_pytorch_jobs_as_tasks(cluster):
    program = cluster.add_program("train_ddp.py")
    torchrun = [BIN / "torchrun", "--standalone", "--nproc-per-node", 2]
    alone = told(cluster.plaunch("-H", "n1", "--rank-env", "none", *torchrun, program, env=ENV))
    tasks = told(cluster.plaunch("-H", "n1:3,n2:1", "--queue", "-np", 2, "--ranks-per-task", 2, PYTHON, program, env=ENV))
    assert tasks[:2] == [alone[0]] * 2 and "start 1/2 on n2 as 0 from 0" in tasks


@pytest.mark.parametrize(
    "size, hosts, last", [("3", 4, ["n1", "n4", "n3"]), ("2:3", 3, ["n1", "n3"])], ids=["spare", "smaller"]
)
def test_training_goes_on_from_its_checkpoint_after_losing_a_rank_and_a_host(cluster, size, hosts, last):
    cluster.add_program("train_ddp.py")
    job = ["plaunch", "-f", cluster.hostfile(hosts, "gpus=1"), "-pergpu", "-np", size, "--ship", ".", "--grace", 1]
    undisturbed = told(cluster.run(*job, PYTHON, "train_ddp.py", env=ENV))[0]
    job += ["--carry", "ckpt/*", "--collect", "ckpt/*", "--restarts", 5, "--skip-bad-hosts", "--report", "report.json"]
    run = cluster.start(*job, PYTHON, "train_ddp.py", 4, 8, env={**ENV, "GATES": str(cluster.work)})

    def starts(hosts, step):
        return [f"start {rank}/{len(hosts)} on {host} as 0 from {step}" for rank, host in enumerate(hosts)]

    def starts_before(step):
        lines = [line for _ in range(3) for line in run.read_until(f"at {step}", "stdout")]
        return sorted(line for line in lines if line.startswith("start"))

    assert starts_before(4) == starts(names(3), 0)
    cluster.kill("n3", "python")
    run.read_until("starting the job again")
    cluster.write("4", "")
    assert starts_before(8) == starts(names(3), 4)
    cluster.stop_sshd("n2")
    cluster.kill("n2", "plaunch-orted")
    run.read_until("starting the job again")
    cluster.write("8", "")
    assert told(run.finish()) == [undisturbed] + starts(last, 8)
    attempts = cluster.report()["attempts"]
    assert [(each["exit_code"], each["hosts"]) for each in attempts] == [(137, names(3)), (125, names(3)), (0, last)]
    assert attempts[0]["error"].startswith("rank 2 on n3 was killed") and attempts[1]["error"].startswith("lost n2")
    assert (cluster.work / "collected/n1/ckpt/last.pt").read_bytes() == (
        cluster.shipped_folder("n1") / "ckpt/last.pt"
    ).read_bytes()
