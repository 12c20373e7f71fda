"""Real ranks get what was planned, and queued tasks share the slots."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from terminal import Terminal

pytestmark = pytest.mark.loopback
CPUS = "sed -n 's/Cpus_allowed_list:\\s*//p' /proc/self/status"
HOG = "import time; held = b'x' * ({} << 20); time.sleep({})"


@pytest.fixture
def topology(cluster):
    return cluster.write("topology.xml", (Path(__file__).parent / "../unit/launcher/two-package-4gpu.xml").read_text())


def test_ranks_have_the_planned_cpus(cluster):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    result = cluster.plaunch(
        "-H",
        "n1:2",
        "--bind-to",
        "hwthread",
        "--report-bindings",
        "--report",
        "report.json",
        "sh",
        "-c",
        f"echo $RANK $({CPUS}) $OMP_NUM_THREADS",
    ).ok()
    planned = [rank["cpus"] for rank in cluster.report()["ranks"]]
    assert len(set(planned)) == 2
    assert result.lines == [f"{rank} {cpus} 1" for rank, cpus in enumerate(planned)]
    assert f"rank 1 on n1 is bound to CPUs {planned[1]} " in result.err


def test_ranks_stay_within_the_allowed_set(cluster):
    last = max(os.sched_getaffinity(0))
    assert cluster.sh(f"taskset -c {last} plaunch {CPUS}").clean().out == f"{last}\n"


def test_requested_binding_is_an_error_where_default_binding_gives_way(cluster):
    hosts = cluster.write("hosts", "n1 cores=9000 slots=1")
    options = ["-f", hosts, "--cpus-per-rank", 8000, "--display-allocation", "--report", "report.json"]
    result = cluster.plaunch(*options, "printenv", "OMP_NUM_THREADS").ok()
    assert (result.out, cluster.report()["ranks"][0]["cpus"]) == ("8000\n", None)
    assert re.search(r"9000 \(\d+ found\)", result.err)
    assert (
        cluster.plaunch(*options, "--bind-to", "core", "hostname").fails(125, "on n1, --bind-to core needs").out == ""
    )


def test_ranks_see_their_gpus_and_card(cluster, topology):
    show = ["sh", "-c", "echo $RANK $CUDA_VISIBLE_DEVICES $PLAUNCH_GPUS $LOCAL_RANK $NCCL_IB_HCA $CUDA_DEVICE_ORDER"]
    options = ["-H", "n1:8", "--topology", topology, "--gpus-per-rank", 1, "--nic-bind", "--report", "report.json"]
    mask = {"CUDA_VISIBLE_DEVICES": "1,3"}
    assert cluster.plaunch(*options, *show, env=mask).clean().lines == [
        "0 1 0 0 =mlx5_1 PCI_BUS_ID",
        "1 3 0 0 =mlx5_0 PCI_BUS_ID",
    ]
    assert (
        cluster.report()["ranks"][1].items()
        >= {"gpus": [{"id": "3", "pci": "0000:82:00.0"}], "nic": "mlx5_0", "cpus": None}.items()
    )
    assert (
        cluster.plaunch(*options, "--gpu-visible", "job", *show, env=mask).clean().lines[1]
        == "1 1,3 1 1 =mlx5_0 PCI_BUS_ID"
    )


def test_gpu_variables_are_left_alone_or_emptied(cluster):
    show = ["-H", "n1", "printenv", "CUDA_VISIBLE_DEVICES"]
    assert cluster.plaunch(*show, env={"CUDA_VISIBLE_DEVICES": "5"}).clean().out == "5\n"
    assert (
        cluster.plaunch("--gpus-per-rank", 0, "--resource", "x/y=0", *show, env={"CUDA_VISIBLE_DEVICES": "5"})
        .clean()
        .out
        == "\n"
    )


def test_a_job_that_does_not_fit_starts_nothing(cluster):
    result = cluster.plaunch("-f", cluster.hostfile(4, "gpus=1"), "-np", 2, "--gpus-per-rank", 2, "hostname").fails(125)
    assert result.out == ""
    assert result.err == "plaunch: a rank needs 2 GPUs on one host; 4 are free in all, but no host has more than 1\n"


def test_a_rank_above_its_ceiling_is_ended_children_included(cluster):
    twins = 'python3 -c "$0" & (setsid python3 -c "$0" &); wait'
    result = cluster.plaunch("-H", "n1", "--mem-per-rank", "10M:150M", "sh", "-c", twins, HOG.format(100, 1000))
    assert re.search(
        r"rank 0 on n1 was ended for using [\d.]+M of memory, above its limit of 150M", result.fails(137).err
    )


def test_shared_pages_and_the_room_above_the_guarantee_are_not_held_against_a_rank(cluster):
    forks = "import os, time; held = b'x' * (100 << 20); os.fork(); os.fork(); time.sleep(1)\n"
    forks += "try:\n  while True: os.wait()\nexcept ChildProcessError: os.write(1, b'%d\\n' % (len(held) >> 20))"
    assert cluster.plaunch("-H", "n1", "--mem-per-rank", "10M:200M", "python3", "-c", forks).clean().out == "100\n" * 4


def test_300_tasks_run_once_and_never_exceed_the_slots(cluster):
    hosts = cluster.hostfile(min(10, cluster.size), "slots=15")
    task = "echo $PLAUNCH_RANK; log=log.$PLAUNCH_NODE_RANK; echo 1 >>$log; sleep 0.5; echo -1 >>$log"
    result = cluster.plaunch("--radix", 2, "-f", hosts, "--queue", "-np", 300, "sh", "-c", task)
    assert Counter(result.clean().lines) == Counter(map(str, range(300)))
    logs = list(cluster.work.glob("log.*"))
    assert len(logs) == min(10, cluster.size)
    for log in logs:
        steps = [int(step) for step in log.read_text().split()]
        assert 1 < max(sum(steps[:end]) for end in range(len(steps))) <= 15


def test_tasks_inherit_their_slots_gpu_and_no_mpi_variables(cluster, topology):
    task = "gpu=$CUDA_VISIBLE_DEVICES; mkdir $gpu && sleep 0.05 && rmdir $gpu &&"
    task += " echo $gpu$RANK$PMI_PORT$OMPI_MCA_schizo$LOCAL_RANK"
    result = cluster.plaunch(
        "-H", "n1:8", "--topology", topology, "--gpus-per-rank", 1, "--queue", "-np", 20, "sh", "-c", task
    )
    assert len(result.clean().lines) == 20 and set(result.lines) == {"0", "1", "2", "3"}


def test_failed_commands_are_retried_and_listed(cluster):
    commands = cluster.write(
        "commands", "# a note\r\necho fine\r\n\r\necho try; mkdir once 2>&- && exit 1; true\r\necho bad; exit 7\r\n"
    )
    result = cluster.plaunch("-H", "n1", "--commands", commands, "--retries", 2, "--report", "report.json").fails(7)
    assert result.lines == ["bad"] * 3 + ["fine"] + ["try"] * 2
    assert (
        result.err
        == "plaunch: 1 of 3 tasks failed\n  task 2 on n1 exited with status 7\n  task 2 is: echo bad; exit 7\n"
    )
    assert [task["exit_code"] for task in cluster.report()["ranks"]] == [0, 0, 7]


def test_a_terminal_shows_the_queues_progress(cluster):
    task = "[ $PLAUNCH_RANK = 0 ] || until [ -e go ]; do sleep 0.1; done"
    terminal = Terminal(cluster, "plaunch", "-H", "n1", "--queue", "-np", 3, "sh", "-c", task)
    terminal.expect("] 1/3 tasks done, 1 running, 0 failed")
    cluster.write("go", "")
    assert terminal.status() == 0
