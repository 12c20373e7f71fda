"""The other batch systems, given only as the files and variables that they set, and plaunch-batch's scripts."""

import pytest

SLOTS = "n1\nn1\nn2\n"


@pytest.mark.parametrize(
    "variable, content",
    [
        ("PBS_NODEFILE", SLOTS),
        ("LSB_DJOB_HOSTFILE", SLOTS),
        ("LSB_MCPU_HOSTS", "n1 2 n2 1 "),
        ("OAR_NODEFILE", SLOTS),
        ("PE_HOSTFILE", "n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 <NULL>\n"),
    ],
)
def test_bare_plaunch_fills_the_allocation(cluster, variable, content):
    cluster.write("oarsh", '#!/bin/sh\ntouch used-oarsh; exec ssh "$@"\n', 0o755)
    value = content if variable == "LSB_MCPU_HOSTS" else cluster.write("nodes", content)
    result = cluster.sh("PATH=$PWD:$PATH plaunch -l hostname", env={variable: value}, on="n1")
    assert result.clean().lines == ["[0@n1] n1", "[1@n1] n1", "[2@n2] n2"]
    assert (cluster.work / "used-oarsh").exists() == (variable == "OAR_NODEFILE")


def test_pbs_gpus_are_each_hosts_own(cluster):
    env = {"PBS_NODEFILE": cluster.write("nodes", SLOTS), "CUDA_VISIBLE_DEVICES": "2,3"}
    show = ["sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES"]
    assert cluster.plaunch("-pernode", *show, env=env, on="n1").clean().lines == ["n1 2,3", "n2"]
    env["PBS_GPUFILE"] = cluster.write("gpus", "n1-gpu2\nn1-gpu3\nn2-gpu1\n")
    assert cluster.plaunch("--gpus-per-rank", 1, *show, env=env, on="n1").clean().lines == ["n1 2", "n1 3", "n2 1"]


def test_the_mpi_operators_pods_with_long_names_that_resolve_late(cluster):
    pods = [f"pi-worker-{n}.pi.default.svc" for n in (0, 1)]
    env = {
        "OMPI_MCA_orte_default_hostfile": cluster.write("hostfile", "".join(f"{pod} slots=1\n" for pod in pods)),
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_set_default_slots": "1",
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=20",
    }
    cluster.write(cluster.home / ".ssh/config", "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    hosts = cluster.state / "etc/hosts"
    cluster.undo.callback(hosts.write_text, hosts.read_text())
    job = cluster.start("plaunch", "-l", "hostname", env=env)
    cluster.run("sleep", 4)
    with hosts.open("a") as file:
        file.write(f"10.77.0.2 {pods[0]}\n10.77.0.3 {pods[1]}\n")
    assert job.finish().clean().lines == [f"[0@{pods[0]}] n1", f"[1@{pods[1]}] n2"]


@pytest.mark.loopback
@pytest.mark.parametrize(
    "scheduler, directives",
    [
        (
            "slurm",
            "--nodes=2|--ntasks=8|--ntasks-per-node=4|--cpus-per-task=2|--threads-per-core=1|"
            "--mem-per-cpu=512M|--gres=gpu:4|--time=01:30:00",
        ),
        ("pbs", "-l select=2:ncpus=8:mpiprocs=4:mem=4096mb:ngpus=4|-l walltime=01:30:00|-q big"),
        ("lsf", '-n 16|-R "span[ptile=8]"|-gpu "num=4"|-W 90|-q big'),
        ("sge", "-pe mpi 16|-l gpu=0.5|-l h_rt=01:30:00|-q big"),
    ],
)
def test_job_scripts_ask_for_what_the_ranks_need(cluster, scheduler, directives):
    script = (
        cluster.run(
            "plaunch-batch",
            "--print",
            "--scheduler",
            scheduler,
            "--time",
            "90m",
            "--partition",
            "big",
            "--",
            "-np",
            8,
            "-N",
            4,
            "--cpus-per-rank",
            2,
            "--mem-per-rank",
            "1G",
            "--gpus-per-rank",
            1,
            "app",
            "x\n#$ -l evil\n#PBS -l evil",
        )
        .ok()
        .out
    )
    written = [line.partition(" ")[2] for line in script.splitlines()[1:] if line.startswith("#")]
    assert set(written) >= set(directives.split("|"))
    assert not [line for line in written if "evil" in line]


@pytest.mark.loopback
@pytest.mark.parametrize(
    "arguments, phrase",
    [
        (["--name", "a\n#SBATCH -N9", "--", "app"], "--name takes letters"),
        (["--time", "soon", "--", "app"], "--time takes"),
        (["--", "--radx", "app"], "did you mean --radix"),
        (["-np", "2", "app"], "go after --"),
        (["--", "-np", "1", "--gpus-per-rank", "4", "a", ":", "-np", "64", "b"], "every program needs -N"),
        (["--", "--gpus-per-rank", "1", "a"], "give -np or -N"),
    ],
)
def test_plaunch_batch_refuses_bad_input(cluster, arguments, phrase):
    assert cluster.run("plaunch-batch", "--print", "--scheduler", "slurm", *arguments).fails(125, phrase).out == ""


@pytest.mark.parametrize("option", [["--detach"], ["--pool", "lab"]], ids=["detach", "pool"])
def test_plaunch_batch_refuses_what_no_batch_job_can_do(cluster, option):
    result = cluster.run("plaunch-batch", "--scheduler", "slurm", "--print", "--", *option, "-np", 2, "true")
    result.fails(125, f"{option[0]} cannot be submitted")
