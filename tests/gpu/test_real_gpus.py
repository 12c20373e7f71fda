"""Detection and binding on this machine's NVIDIA GPUs, checked against nvidia-smi and what CUDA gives a rank."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

RANK = [sys.executable, str(Path(__file__).parent / "cuda_rank.py")]
SUM = sum(range(1001))
# Only a guard against a hang.
PATIENCE = 240


def nvidia_smi(query):
    return subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader"], text=True).split()


def plaunch(*arguments, **variables):
    command = ["plaunch", *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=PATIENCE)


def ranks_of(*arguments, **variables):
    result = plaunch(*arguments, **variables)
    assert result.returncode == 0, result.stderr
    return sorted(map(json.loads, result.stdout.splitlines()), key=lambda seen: seen["rank"])


def cpus_in(text):
    ranges = [part.split("-") for part in text.strip().split(",")]
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


@pytest.fixture(autouse=True)
def no_inherited_mask(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="module")
def uuids():
    return nvidia_smi("--query-gpu=uuid")


def test_every_gpu_is_found(uuids):
    headings, row = plaunch("--check").stdout.splitlines()
    assert row[headings.index("gpus") :].split()[0] == str(len(uuids))


def test_each_rank_computes_on_the_planned_gpu_from_the_cores_near_it(uuids, tmp_path):
    report = tmp_path / "report.json"
    ranks = ranks_of("--gpus-per-rank", 1, "--report", report, *RANK)
    assert [(seen["visible"], seen["uuid"], seen["sum"]) for seen in ranks] == [(1, uuid, SUM) for uuid in uuids]
    for seen, planned in zip(ranks, json.loads(report.read_text())["ranks"]):
        assert [gpu["pci"] for gpu in planned["gpus"]] == [seen["pci"]]
        assert seen["cpus"] == cpus_in(planned["cpus"])
        near = cpus_in(Path("/sys/bus/pci/devices", seen["pci"], "local_cpulist").read_text())
        assert set(seen["cpus"]) <= set(near)


def test_one_rank_too_many_is_refused(uuids):
    result = plaunch("--gpus-per-rank", 1, "-np", len(uuids) + 1, "--oversubscribe", *RANK)
    assert (result.returncode, result.stdout) == (125, "")
    assert f"the hosts have only {len(uuids)}" in result.stderr


def test_ranks_share_a_gpu_and_not_their_cores(uuids):
    first, second = ranks_of("--ranks-per-gpu", 2, "-np", 2, *RANK)
    assert (first["uuid"], first["sum"]) == (second["uuid"], second["sum"]) == (uuids[0], SUM)
    assert not set(first["cpus"]) & set(second["cpus"])


def test_a_program_without_gpus_sees_none_beside_one_with(uuids):
    ranks = ranks_of("-np", 1, "--gpus-per-rank", 0, *RANK, ":", "-np", 1, "--gpus-per-rank", 1, *RANK)
    assert [seen["visible"] for seen in ranks] == [0, 1]


@pytest.mark.parametrize("by", ["index", "uuid", "uuid prefix"])
def test_an_inherited_mask_is_the_pool(uuids, by):
    mask = {"index": str(len(uuids) - 1), "uuid": uuids[-1], "uuid prefix": uuids[-1][:12]}[by]
    assert [seen["uuid"] for seen in ranks_of("--gpus-per-rank", 1, *RANK, CUDA_VISIBLE_DEVICES=mask)] == uuids[-1:]


@pytest.mark.parametrize("mask", ["", "-1", "99", "GPU-00000000-0000"])
def test_a_mask_that_gives_cuda_no_gpu_is_not_widened(mask):
    assert ranks_of("-np", 1, *RANK, CUDA_VISIBLE_DEVICES=mask)[0]["visible"] == 0
    result = plaunch("--gpus-per-rank", 1, *RANK, CUDA_VISIBLE_DEVICES=mask)
    assert (result.returncode, result.stdout) == (125, "")


@pytest.mark.parametrize("options", ["--gpus-per-rank 1", "--gpus-per-rank 1 --gpu-visible job", "-pergpu"])
def test_nccl_starts_from_the_variables(uuids, options):
    assert plaunch("--check", *options.split()).returncode == 0
    ranks = ranks_of(*options.split(), *RANK, "reduce")
    assert [(seen["uuid"], seen["sum"]) for seen in ranks] == [(uuid, SUM * len(uuids)) for uuid in uuids]


def test_queued_tasks_take_the_gpus_in_turn(uuids):
    tasks = ranks_of("--gpus-per-rank", 1, "--queue", "-np", len(uuids) + 1, *RANK)
    assert len(tasks) == len(uuids) + 1 and {seen["uuid"] for seen in tasks} == set(uuids)


def test_cudas_address_reservations_do_not_count_against_the_memory_ceiling():
    assert ranks_of("-np", 1, "--gpus-per-rank", 1, "--mem-per-rank", "4G", *RANK)[0]["sum"] == SUM


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_gpu_is_given_back_however_plaunch_ends(number):
    def users():
        return set(nvidia_smi("--query-compute-apps=pid"))

    before = users()
    command = [
        "plaunch",
        "-np",
        "1",
        "--gpus-per-rank",
        "1",
        "--grace",
        "1",
        "setsid",
        "--fork",
        "--wait",
        *RANK,
        "hold",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        try:
            assert json.loads(job.stdout.readline())["sum"] == SUM
            assert users() - before
        finally:
            job.send_signal(number)
    deadline = time.monotonic() + PATIENCE
    while users() - before:
        assert time.monotonic() < deadline, "a process still holds the GPU"
        time.sleep(0.1)
