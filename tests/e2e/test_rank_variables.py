"""What a rank of a training job sees: -pergpu, --rank-env, --unset, limits, its port and its program."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV, mpi_program

SHOW = ["python3", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
GPUS = "n1 slots=1 gpus=2\nn2 slots=1 gpus=2\n"


def seen(cluster, *options, **settings):
    ranks = [json.loads(line) for line in cluster.plaunch(*options, *SHOW, **settings).clean().lines]
    return sorted(ranks, key=lambda rank: int(rank["PLAUNCH_RANK"]))


@pytest.mark.loopback
def test_pergpu_gives_what_torchrun_deepspeed_and_jax_expect(cluster):
    ranks = seen(cluster, "-f", cluster.write("hosts", GPUS), "-pergpu", "--restarts", 3)
    names = "RANK ROLE_RANK LOCAL_RANK GROUP_RANK WORLD_SIZE ROLE_WORLD_SIZE LOCAL_WORLD_SIZE GROUP_WORLD_SIZE".split()
    assert [" ".join(rank[name] for name in names) for rank in ranks] == [
        f"{rank} {rank} {rank % 2} {rank // 2} 4 4 2 2" for rank in range(4)
    ]
    for rank in ranks:
        # DeepSpeed asserts the first, takes the device of that number, and starts MPI if it lacks the address.
        assert rank["LOCAL_RANK"] == rank["OMPI_COMM_WORLD_LOCAL_RANK"] == rank["PLAUNCH_GPUS"]
        assert rank["CUDA_VISIBLE_DEVICES"] == "0,1"
        assert (rank["MASTER_ADDR"], rank["MASTER_PORT"]) == (ranks[0]["MASTER_ADDR"], ranks[0]["MASTER_PORT"])
        assert rank["JAX_COORDINATOR_ADDRESS"] == f"{rank['MASTER_ADDR']}:{int(rank['MASTER_PORT']) + 1}"
        assert (rank["TORCHELASTIC_RUN_ID"], rank["ROLE_NAME"]) == (rank["PLAUNCH_JOB_ID"], "default")
        assert (rank["TORCHELASTIC_RESTART_COUNT"], rank["TORCHELASTIC_MAX_RESTARTS"]) == ("0", "3")


@pytest.mark.parametrize("library", ["openmpi4", "openmpi5", "mpich5"])
def test_mpi_runs_beside_the_variables_for_jax(cluster, library):
    result = cluster.plaunch("-f", cluster.write("hosts", GPUS), "-pergpu", mpi_program(library), env=MPI_ENV).ok()
    assert re.findall(r"rank=(\d) size=4", "\n".join(result.lines)) == list("0123")


@pytest.mark.loopback
def test_pergpu_names_a_host_that_it_leaves_out(cluster):
    result = cluster.plaunch("-f", cluster.write("hosts", "n1 gpus=1\nn2\n"), "-pergpu", "printenv", "RANK")
    assert result.fails(0, "-pergpu finds no GPU for a rank on n2").out == "0\n"


@pytest.mark.loopback
def test_a_python_job_that_fails_with_its_own_gpus_is_told_of_pergpu(cluster):
    job = ["-f", cluster.write("hosts", GPUS), "--gpus-per-rank", 1]
    cluster.plaunch(*job, "python3", "-c", "exit(3)").fails(3, "need -pergpu")
    assert "-pergpu" not in cluster.plaunch(*job, "false").fails(1).err
    assert "-pergpu" not in cluster.plaunch(*job, "-pergpu", "python3", "-c", "exit(3)").fails(3).err


@pytest.mark.loopback
@pytest.mark.parametrize(
    "sets, expected",
    [("none", ""), ("threads", "OMP"), ("mpi", "MPI MPIR OMPI PMI PMIX"), ("jax", "JAX OMPI")]
    + [("torch", "GLOO GROUP LOCAL MASTER RANK ROLE TORCHELASTIC WORLD")],
)
def test_rank_env_sets_only_what_it_names(cluster, sets, expected):
    hosts = ["-f", cluster.write("hosts", GPUS), "--clean-env", "--gpus-per-rank", 1]
    rank = seen(cluster, *hosts, "--rank-env", sets)[1]
    families = "GLOO GROUP JAX LOCAL MASTER MPI MPIR OMP OMPI PMI PMIX RANK ROLE TORCHELASTIC WORLD".split()
    assert " ".join(each for each in families if any(name.split("_")[0] == each for name in rank)) == expected
    assert (rank["PLAUNCH_RANK"], rank["CUDA_VISIBLE_DEVICES"]) == ("1", "0")


@pytest.mark.loopback
def test_unset_keeps_variables_and_a_mask_from_the_hosts(cluster):
    own = {"NCCL_A": "1", "NCCL_B": "2", "OTHER": "3", "CUDA_VISIBLE_DEVICES": "0"}
    job = ["-f", cluster.write("hosts", "n1 slots=2 gpus=8"), "-np", 2, "--gpus-per-rank", 1]
    cluster.plaunch(*job, "true", env=own).fails(125, "CUDA_VISIBLE_DEVICES=0 hides", "--unset CUDA_VISIBLE_DEVICES")
    rank = seen(cluster, *job, "--unset", "CUDA_VISIBLE_DEVICES", "--unset", "NCCL_*", "-x", "NCCL_B", env=own)[1]
    assert [rank.get(name) for name in own] == [None, "2", "3", "1"]


def test_unset_leaves_a_mask_that_the_host_or_plaunch_set(cluster):
    show = ["--unset", "*_DEVICES", "-np", 1, "printenv", "CUDA_VISIBLE_DEVICES"]
    assert cluster.plaunch("-np", 1, "--gpus-per-rank", 0, "plaunch", *show).clean().out == "\n"
    cluster.write(cluster.home / ".bashrc", "export CUDA_VISIBLE_DEVICES=5\n")
    assert cluster.plaunch("-H", "n1", *show, env={"CUDA_VISIBLE_DEVICES": "0"}).clean().out == "5\n"


@pytest.mark.loopback
def test_the_order_by_which_a_mask_counts_is_kept(cluster):
    job = ["-f", cluster.write("hosts", GPUS), "-np", 1, "--gpus-per-rank", 1, "printenv", "CUDA_DEVICE_ORDER"]
    order = {"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    assert cluster.plaunch(*job, env={**order, "CUDA_VISIBLE_DEVICES": "1"}).clean().out == "FASTEST_FIRST\n"
    assert cluster.plaunch(*job, env=order).clean().out == "PCI_BUS_ID\n"


@pytest.mark.loopback
def test_python_is_not_buffered_unless_the_user_says_so(cluster):
    job = cluster.start("plaunch", "-H", "n1", "python3", "-c", "print('up'); input()")
    assert job.read_lines(1) == ["up"]
    job.finish(b"\n").clean()
    assert seen(cluster, "-H", "n1", env={"PYTHONUNBUFFERED": ""})[0]["PYTHONUNBUFFERED"] == ""


def test_limits_are_raised_and_never_lowered_and_the_umask_is_passed_on(cluster):
    line = "plaunch --radix 1 -H n1,n2 bash --norc -c 'echo $(ulimit -s) $(ulimit -c) $(ulimit -l) $(ulimit -n) $(umask)'"
    cluster.write(cluster.home / ".bashrc", "ulimit -S -s 4096 -c 0 -l 32 -n 300; umask 022\n")
    raised = cluster.sh(f"ulimit -S -s unlimited -c 100 -l 64 -n 500; umask 077; {line}")
    assert raised.clean().lines == ["unlimited 100 64 500 0077"] * 2
    assert cluster.sh(f"ulimit -S -s 2048 -c 0 -l 16 -n 200; umask 0; {line}").clean().lines == ["4096 0 32 300 0000"] * 2
    cluster.write(cluster.home / ".bashrc", "ulimit -S -s 4096; ulimit -H -s 9000\n")
    assert cluster.sh(f"ulimit -s unlimited; {line}").clean().out.startswith("9000 ")


def test_the_program_is_found_in_the_hosts_home_and_on_its_login_path(cluster):
    cluster.separate_homes("n1")
    setup = "mkdir ~/bin; cp /bin/sh ~/bin/own; echo 'PATH=~/bin:$PATH' >~/.bashrc"
    cluster.sh(setup, on="n1").clean()
    for program in ("own", "~/bin/own"):
        result = cluster.plaunch("-H", "n1", "-wdir", "~/.ssh", program, "-c", "echo $0 $PWD").clean()
        assert result.out == f"{cluster.home}/bin/own {cluster.home}/.ssh\n"


@pytest.mark.loopback
def test_pages_of_a_mapped_file_are_not_a_ranks_memory(cluster):
    # The testbed's own folders are in memory, which the kernel cannot drop.
    file = Path(
        cluster.undo.enter_context(tempfile.NamedTemporaryFile(dir="/var/cache" if not cluster.loopback else "/var/tmp")).name
    )
    file.write_bytes(b"x" * 100_000_000)
    file.chmod(0o644)
    scan = (
        f"import mmap, time; f = open('{file}'); m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ); m.find(b'y'); time.sleep(1)"
    )
    cluster.plaunch("-H", "n1", "--mem-per-rank", "50M", "python3", "-c", scan).clean()


def test_gloo_gets_the_interface_that_reaches_rank_0(cluster):
    assert [rank["GLOO_SOCKET_IFNAME"] for rank in seen(cluster, "-H", "n1,n2")] == ["eth0"] * 2
    assert seen(cluster, "-H", "n1,n2", env={"GLOO_SOCKET_IFNAME": "mine"})[1]["GLOO_SOCKET_IFNAME"] == "mine"


@pytest.mark.parametrize("ephemeral", [(32768, 60999), (1024, 64000)])
def test_the_kernel_never_gives_the_master_port_away_and_no_other_job_gets_it(cluster, ephemeral):
    cluster.undo.callback(cluster.root, "n1", "sysctl", "net.ipv4.ip_local_port_range=32768 60999")
    cluster.root("n1", "sysctl", "net.ipv4.ip_local_port_range=%d %d" % ephemeral)
    job = cluster.start("plaunch", "-H", "n1", "sh", "-c", "echo $MASTER_PORT; cat")
    port = int(job.read_lines(1)[0])
    assert not ephemeral[0] <= port <= ephemeral[1]
    assert f"@plaunch-port-{port}" in cluster.root("n1", "cat", "/proc/net/unix").out
    job.finish().clean()
