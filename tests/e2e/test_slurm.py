"""Inside real Slurm allocations, with no sshd on the nodes."""

import re
import signal

import pytest

from cluster import names, wait_until
from mpi_programs import MPI_ENV, dynamic_program, mpi_program
from test_mpi import expected_reports


@pytest.fixture
def slurm(cluster):
    if not (cluster.state / "slurm").exists():
        pytest.skip("needs a testbed with --slurm")
    for host in names(4):
        cluster.stop_sshd(host)
    yield cluster
    wait_until(lambda: not cluster.run("squeue", "-h").ok().out, "the queue to empty")


def salloc(cluster, request, *command, **options):
    return cluster.run("salloc", "-Q", *request.split(), *command, env=MPI_ENV, **options)


def submit(cluster, request, line):
    job = cluster.run("sbatch", "--parsable", "-o", "out", *request.split(), "--wrap", line).ok().out.strip()
    cluster.undo.callback(cluster.run, "scancel", job)
    return job


def output_when(cluster, word, count):
    file = cluster.work / "out"
    wait_until(lambda: file.exists() and file.read_text().count(word) >= count, lambda: f"{word} in {file.read_text()}")


def tasks_by_node(lines):
    return "".join(re.search(r"host=n(\d)", line)[1] for line in lines)


def test_a_spawn_adds_nodes_of_the_allocation(slurm):
    program = [dynamic_program("openmpi4"), "spawn", 2, "-", "-", "where"]
    lines = salloc(slurm, "-N3 -n3", "plaunch", "-np", 1, *program).clean().lines
    assert lines == ["0 of 2 on n2 app 0", "1 of 2 on n3 app 0", "spawned 2"]


@pytest.mark.parametrize("way", ["sbatch", "salloc", "plaunch-batch"])
@pytest.mark.parametrize("tasks", [4, 6], ids=["even", "uneven"])
def test_an_mpi_job_in_one_step(slurm, way, tasks):
    program = [
        "--report",
        "report.json",
        "sh",
        "-c",
        f"echo $SLURM_STEP_ID >>steps; exec {mpi_program('openmpi4')} >>out",
    ]
    if way == "salloc":
        salloc(slurm, f"-N4 -n{tasks}", "plaunch", "--radix", 2, *program).clean()
    elif way == "sbatch":
        script = slurm.write("job", '#!/bin/sh\nplaunch --no-tree-spawn "$@"\n')
        slurm.run("sbatch", "--wait", "-N4", f"-n{tasks}", script, *program, env=MPI_ENV).ok()
    else:
        slurm.run(
            "plaunch-batch", "--wait", "--nodes", 4, "--time", "5m", "--", "-np", tasks, *program, env=MPI_ENV
        ).ok()
    lines = sorted((slurm.work / "out").read_text().splitlines())
    assert len(lines) == tasks and set(tasks_by_node(lines)) == set("1234")
    assert lines == expected_reports(tasks_by_node(lines))
    assert set((slurm.work / "steps").read_text().split()) == {"0"}
    assert slurm.links() == {"dial"}
    assert list(slurm.parents().values()).count(None) == (2 if way == "salloc" else 4)


def test_ranks_get_their_own_slurm_numbers_and_cores(slurm):
    show = ["plaunch", "sh", "-c", "echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURMD_NODENAME $OMP_NUM_THREADS"]
    assert salloc(slurm, "-w n1,n2 --ntasks-per-node=2 -N2", *show).clean().lines == [
        "0 0 4 n1 1",
        "1 1 4 n1 1",
        "2 0 4 n2 1",
        "3 1 4 n2 1",
    ]
    assert salloc(slurm, "-w n1,n2 -n2 -c2", *show).clean().lines == ["0 0 2 n1 2", "1 0 2 n2 2"]


def test_hosts_are_selected_within_the_allocation(slurm):
    assert salloc(slurm, "-w n[1-3] -N3", "plaunch", "-H", "n2", "hostname").clean().out == "n2\n"
    salloc(slurm, "-w n[1-3] -N3", "plaunch", "-H", "n4", "true").fails(125, "allocation has n[1-3], and not n4")


def test_the_daemon_is_broadcast_or_found_wherever_it_can_run(slurm):
    slurm.cover("n1", slurm.state / "plaunch")
    assert salloc(slurm, "-w n1", "plaunch", "hostname").clean().out == "n1\n"
    slurm.cover("n2", "/tmp", "noexec,mode=1777")
    assert salloc(slurm, "-w n2", "plaunch", "hostname").clean().out == "n2\n"


@pytest.mark.parametrize(
    "request_, ranks",
    [
        ("-N2 -n4 --gres=gpu:2", 4),
        ("-N2 -n4 --gpus-per-task=1", 4),
        ("-N2 -n3 --gpus-per-task=1", 3),
        ("-N2 -n4 --gpus=4", 4),
        ("-N2 -n3 --gpus=3", 3),
    ],
)
def test_each_rank_gets_its_own_gpu(slurm, request_, ranks):
    slurm.run(
        "sbatch",
        "--wait",
        "-o",
        "out",
        *request_.split(),
        "--wrap",
        "plaunch --gpus-per-rank 1 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'",
    ).ok()
    lines = (slurm.work / "out").read_text().splitlines()
    assert len(set(lines)) == len(lines) == ranks and all(re.fullmatch(r"n\d [01]", line) for line in lines)


def test_a_gpu_that_another_job_holds_is_not_used(slurm):
    other = submit(slurm, "-w n1 --gres=gpu:1", "echo gpu $CUDA_VISIBLE_DEVICES; sleep 1000")
    output_when(slurm, "gpu 0", 1)
    result = salloc(slurm, "-w n1 --gres=gpu:1", "plaunch", "--gpus-per-rank", 1, "printenv", "CUDA_VISIBLE_DEVICES")
    slurm.run("scancel", other).ok()
    assert result.clean().out == "1\n"


def test_warning_signals_reach_the_ranks_and_scancel_leaves_nothing(slurm):
    rank = slurm.write(
        "rank",
        "for name in USR1 USR2; do trap \"echo got$name\" $name; done; trap 'echo gotTERM; exit' TERM\n"
        "setsid sh -c 'trap \"\" USR1 USR2; sleep 1000' & echo up; while :; do sleep 0.1; done 2>&-",
    )
    job = submit(slurm, "-N4", f"exec plaunch --radix 2 sh {rank}")
    output_when(slurm, "up", 4)
    slurm.run("scancel", "--signal=USR1", "--batch", job).ok()
    output_when(slurm, "gotUSR1", 4)
    slurm.run("scancel", "--signal=USR2", job).ok()
    output_when(slurm, "gotUSR2", 4)
    slurm.run("scancel", job).ok()
    output_when(slurm, "gotTERM", 4)


def test_a_caller_without_the_secret_is_dropped(slurm):
    let_parent_in = slurm.firewall(
        "n2", "ip saddr 10.77.0.2 drop", "ip saddr 10.77.0.1 tcp dport > 10000 ct state new drop"
    )
    job = slurm.start(
        "salloc",
        "-Q",
        "-w",
        "n1,n2",
        "-N2",
        "plaunch",
        "--radix",
        1,
        "--launch-timeout",
        60,
        "sh",
        "-c",
        "echo up; cat",
    )

    def listening():
        return re.findall(r"\*:(\d+) .*plaunch-orted", slurm.root("n2", "ss", "-ltnpH").out)

    (port,) = wait_until(listening, "the daemon to listen")
    slurm.start("bash", "-c", f"exec 3<>/dev/tcp/n2/{port}; cat <&3", on="n3", user="other")
    slurm.sh(f"exec 3<>/dev/tcp/n2/{port}; yes | head -c 999 >&3; cat <&3", on="n3", user="other")
    wrong_key = slurm.run(
        "openssl",
        "s_client",
        "-connect",
        f"n2:{port}",
        "-psk",
        "ab" * 32,
        "-psk_identity",
        "plaunch",
        on="n3",
        user="other",
    )
    assert wrong_key.status != 0 and "PLAUNCH" not in wrong_key.out
    let_parent_in()
    job.read_lines(2)
    assert listening() == []
    for daemon in slurm.processes("n2", "plaunch-orted") + slurm.processes(name="srun"):
        with open(f"/proc/{daemon.pid}/environ") as environment:
            assert not re.search("[0-9a-f]{64}", daemon.command + environment.read())
    job.finish().clean()


def test_killing_plaunch_ends_its_step(slurm):
    job = slurm.start("salloc", "-Q", "-N2", "sh", "-c", "plaunch sh -c 'echo up; exec sleep 1000' </dev/null; cat")
    job.read_lines(2)
    (launcher,) = slurm.processes(name="plaunch")
    slurm.run("kill", f"-{signal.SIGKILL.value}", launcher.pid).ok()
    wait_until(lambda: not slurm.run("squeue", "-hs").ok().out, "the step to end")
    wait_until(lambda: not slurm.states("sleep"), "the ranks to end while the allocation lasts")
    job.finish()


def test_plaunch_batch_returns_the_status_and_keeps_arguments(slurm):
    words = [b"a b", b"'\"$x`y`\\", b"\n#SBATCH --nodes=99\n", b"\r\n", b"", b"\xff", b"$(touch ran)&"]
    result = slurm.run(
        "plaunch-batch", "--wait", "--", "-np", 1, "sh", "-c", 'printf "%s\\0" "$@" >out; exit 7', "sh", *words
    )
    assert result.status == 7
    assert (slurm.work / "out").read_bytes().split(b"\0") == words + [b""]


def test_plaunch_batch_sizes_a_gpu_job_and_just_runs_inside_an_allocation(slurm):
    slurm.run(
        "plaunch-batch",
        "--wait",
        "--submit-arg",
        "--output=out",
        "--",
        "-np",
        4,
        "-N",
        2,
        "--gpus-per-rank",
        1,
        "--mem-per-rank",
        "100M",
        "printenv",
        "CUDA_VISIBLE_DEVICES",
    ).ok()
    assert sorted((slurm.work / "out").read_text().split()) == ["0", "0", "1", "1"]
    assert salloc(slurm, "-w n3", "plaunch-batch", "--", "hostname").clean().out == "n3\n"


# Each step has its own id and ports, and each task its own process. plaunch does the binding that Slurm would.
OF_ONE_STEP = re.compile(r"SLURM_(STEP_?ID|SRUN_COMM_PORT|STEP_LAUNCHER_PORT|TASK_PID|CPU_BIND.*|STEP_GPUS)$")


@pytest.mark.parametrize("way", ["salloc", "sbatch"])
@pytest.mark.parametrize(
    "request_",
    ["-J train -N2 --ntasks-per-node=2", "-N3 -n4 --mem=200M", "-N2 -n2 -c2 --gres=gpu:1", "-N2 -n3 --gpus-per-task=1"],
)
def test_ranks_see_the_slurm_variables_that_srun_gives(slurm, way, request_):
    dump = slurm.write("dump", "#!/bin/sh\nenv | grep ^SLURM_ >$1.$SLURM_PROCID\n", 0o755)
    # Slurm 22.05's srun does not take the job's -c by itself.
    line = f"srun {'-c2' * ('-c2' in request_)} {dump} srun && plaunch {dump} plaunch"
    if way == "salloc":
        salloc(slurm, request_, "sh", "-c", line).ok()
    else:
        slurm.run("sbatch", "--wait", "-o", "out", *request_.split(), "--wrap", line).ok()

    def seen(launcher):
        return {
            (file.suffix, name, value)
            for file in slurm.work.glob(f"{launcher}.*")
            for name, _, value in (line.partition("=") for line in file.read_text().splitlines())
            if not OF_ONE_STEP.match(name)
        }

    assert len(seen("srun")) > 50
    assert sorted(seen("srun") - seen("plaunch")) == []
    assert sorted(seen("plaunch") - seen("srun")) == []


def test_slurms_variables_follow_a_launch_that_differs_from_the_request(slurm):
    show = "echo $SLURM_PROCID $SLURM_STEP_NODELIST $SLURM_TASKS_PER_NODE $SLURM_NTASKS_PER_NODE $SLURM_NNODES"
    result = salloc(slurm, "-w n[1-3] --ntasks-per-node=2", "plaunch", "-H", "n3:1,n1:1", "sh", "-c", show)
    assert result.clean().lines == ["0 n3,n1 1(x2) 1 2", "1 n3,n1 1(x2) 1 2"]


@pytest.mark.parametrize("options", [[], ["--clean-env"]], ids=["forwarded", "clean"])
def test_what_a_task_prolog_does_is_kept(slurm, options):
    slurm.use_task_prolog("#!/bin/sh\necho export NEW=$SLURMD_NODENAME\necho export OLD=node\necho unset GONE\n")
    show = ["sh", "-c", "echo $NEW $OLD ${GONE-unset} ${KEPT-unset} $NAMED"]
    mine = ["env", "OLD=mine", "GONE=mine", "KEPT=mine"]
    result = salloc(slurm, "-w n1,n2", *mine, "plaunch", *options, "-x", "NAMED=x", *show)
    kept = "unset" if options else "mine"
    assert result.clean().lines == [f"n1 node unset {kept} x", f"n2 node unset {kept} x"]


def test_a_pool_in_an_allocation_has_all_its_gpus_and_not_its_starters_variables(slurm):
    script = """
        FIRST=1 plaunch-ctl start lab
        plaunch --pool lab --gpus-per-rank 1 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES $SLURM_NTASKS ${FIRST-unset}'
        plaunch-ctl stop lab"""
    result = salloc(slurm, "-w n1,n2 -n3 --gpus-per-task=1", "sh", "-ec", script)
    assert result.clean().lines == ["n1 0 3 unset", "n1 1 3 unset", "n2 0 3 unset"]


@pytest.mark.parametrize("way", ["salloc", "sbatch"])
def test_a_heterogeneous_job_runs_on_all_its_components(slurm, way):
    request = "-w n1 -n1 : -w n2,n3 -n4 --gpus-per-task=1"
    show = "echo $SLURM_PROCID $(hostname) $SLURM_JOB_NODELIST $SLURM_TASKS_PER_NODE gpus=$CUDA_VISIBLE_DEVICES"
    script = slurm.write("job", f"#!/bin/sh\nexec plaunch sh -c '{show}' >ranks\n", 0o755)
    slurm.run(*(["salloc"] if way == "salloc" else ["sbatch", "--wait"]), *request.split(), script).ok()
    assert sorted((slurm.work / "ranks").read_text().splitlines()) == [
        f"{rank} n{node} n[1-3] 1,2(x2) gpus={'0,1' * (node > 1)}" for rank, node in enumerate([1, 2, 2, 3, 3])
    ]


@pytest.mark.parametrize("request_", ["--mem=200M", "--mem-per-cpu=100M"])
def test_only_the_granted_memory_is_counted(slurm, request_):
    launch = ["plaunch", "-np", 2, "--mem-per-rank"]
    salloc(slurm, f"-N1 -n2 {request_}", *launch, "100M", "true").clean()
    salloc(slurm, f"-N1 -n2 {request_}", *launch, "101M", "true").fails(125, "200M")


def test_plaunch_batch_gives_each_rank_a_gpu(slurm):
    show = ["sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES"]
    slurm.run("plaunch-batch", "--wait", "--submit-arg=-oout", "--", "-np", 4, "--gpus-per-rank", 1, *show).ok()
    lines = (slurm.work / "out").read_text().splitlines()
    assert len(set(lines)) == 4 and all(re.fullmatch(r"n\d [01]", line) for line in lines)


def test_no_folder_of_libraries_is_left(slurm):
    salloc(slurm, "-N2", "env", "SLURM_SEND_LIBS=yes", "plaunch", "true").clean()
    slurm.assert_nothing_left()


def test_a_job_id_without_its_nodes_is_not_run_here(cluster):
    cluster.plaunch("hostname", env={"SLURM_JOB_ID": "7"}).fails(125, "SLURM_JOB_ID is set, but SLURM_JOB_NODELIST")
    assert cluster.plaunch("-H", "n1", "hostname", env={"SLURM_JOB_ID": "7"}).clean().out == "n1\n"


def test_plaunch_batch_submits_from_a_job_that_has_emptied_its_node_list(slurm):
    line = ["plaunch-batch", "--wait", "--submit-arg=-oout", "--", "-np", 1, "hostname"]
    assert "Submitted" in slurm.run(*line, env={"SLURM_JOB_NODELIST": ""}).ok().out
