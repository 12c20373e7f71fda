"""Inputs past a limit are refused by name, within a cap on memory and CPU time, and large messages are held once."""

import os

import pytest

from test_io import peak_memory
from test_slurm import salloc, slurm  # noqa: F401

# The sanitizers reserve terabytes of addresses.
SANITIZED = "ASAN_OPTIONS" in os.environ
CAPS = "ulimit -t 30" + ("" if SANITIZED else " -v 1500000")
# What a rank needs in order to speak PMI-1 itself.
PMI = """if True:
    import os, socket, sys
    host, port = os.environ["PMI_PORT"].split(":")
    link = socket.create_connection((host, int(port))).makefile("rw")
    def ask(line, answers=1):
        print(line, file=link, flush=True)
        return [link.readline() for _ in range(answers)][-1]
    ask("cmd=initack pmiid=" + os.environ["PMI_ID"], 4)
"""


@pytest.mark.loopback
@pytest.mark.parametrize(
    "line, phrase",
    [
        ("plaunch --dry-run -f <(yes 'h[1-100000]' | head -170) app", ":21: the ranges add up to more than the limit"),
        ("plaunch --dry-run -f <(yes '^h[1-100000]' | head -170) app", "limit of 2,000,000 names"),
        ("plaunch --dry-run $(yes -- '-n 1 -H h[1-100000] app :' | head -1500) -n 1 app", "limit of 2,000,000 names"),
        ("plaunch --dry-run -H 'r[1-2000]n[1-2000]' app", "limit of 1,000,000 hosts"),
        ("plaunch --dry-run -f <(echo 'h[1-100000]' x/{1..256}=1) app", "limit of 4,000,000 keys"),
        ("plaunch --dry-run -H 'h[1-17]:1000000' app", "limit of 16,000,000 ranks"),
        ("plaunch --dry-run -H 'h[1-1000]' -ppn 1000000 app", "limit of 16,000,000 ranks"),
        ("plaunch --oversubscribe -n 16000001 app", "from 1 to 16000000"),
        ("plaunch --queue -n 16000001 app", "from 1 to 16000000"),
        ("plaunch -f <(yes localhost) app", "limit of 64 MiB"),
        ("plaunch --rankfile <(yes) app", "limit of 64 MiB"),
        ("plaunch --commands <(yes true)", "limit of 64 MiB"),
        ("PBS_NODEFILE=/dev/zero plaunch app", "limit of 64 MiB"),
        ("SLURM_JOB_NODELIST=n1 SLURM_TASKS_PER_NODE='1(x999999),1(x2)' plaunch --dry-run app", "of 1,000,000 hosts"),
    ],
)
def test_input_past_a_limit_is_refused_within_caps(cluster, line, phrase):
    result = cluster.sh(f"{CAPS}; set -f; {line}").fails(125, phrase)
    assert result.out == "" and phrase in result.err.splitlines()[-1]


@pytest.mark.loopback
def test_an_exclusion_needs_no_domain_and_one_that_matches_nothing_is_named(cluster):
    result = cluster.plaunch("-f", cluster.write("hosts", "n1:1\nn2.example:1\n^n2\n^n9\n"), "-l", "echo", "ran").ok()
    assert result.out == "[0@n1] ran\n"
    assert result.err == f"plaunch: {cluster.work}/hosts: ^n9 matches no host, and leaves none out\n"


@pytest.mark.parametrize("way", ["auto", "system"])
def test_a_large_fence_is_held_once_for_16_children(cluster, way):
    rank = cluster.write(
        "rank.py",
        PMI
        + """
    rank = int(os.environ["RANK"])
    value = lambda rank, key: f"{rank:04}{key:04}" * 1000
    for key in range(160): ask(f"cmd=put key={rank}-{key} value={value(rank, key)}")
    ask("cmd=barrier_in")
    print(all(ask(f"cmd=get key={n}-159").endswith(f"={value(n, 159)}\\n") for n in range(16)), flush=True)
    sys.stdin.read()
    ask("cmd=finalize")""",
    )
    options = ["--ssh", way, "--stdin", "all", "-f", cluster.hostfile(16), "-pernode"]
    job = cluster.start("plaunch", *options, "python3", rank)
    assert job.read_lines(16) == ["True"] * 16
    (head,) = cluster.processes("login", "plaunch-orted")
    # The parts as they came, the whole and its frame are 20 MB each. A copy for each child would add 320.
    assert SANITIZED or peak_memory(head) < 120 << 20
    job.finish().clean()


@pytest.mark.loopback
@pytest.mark.parametrize(
    "flood, phrase",
    [
        ("while True: link.write('cmd=get_maxes\\n')", "sends PMI requests and does not read the answers"),
        ("while ask('cmd=put key=a value=' + 'v' * 8000): pass", "put more PMI keys than its host's limit of 256M"),
        ("ask('x' * 100000)", "sent a PMI line above the limit of 8K"),
    ],
    ids=["answers", "keys", "line"],
)
def test_a_rank_that_floods_pmi_is_named(cluster, flood, phrase):
    rank = cluster.write("rank.py", f"{PMI}    {flood}\n")
    cluster.plaunch("-n", 1, "sh", "-c", f"python3 {rank} 2>&-; sleep 1000").fails(125, "rank 0 on ", phrase)


@pytest.mark.parametrize("gpus", ["--gpus-per-task=1", "--gpus=5"])
def test_nodes_with_one_gpu_each_share_a_step(slurm, gpus):  # noqa: F811
    show = ["plaunch", "--gpus-per-rank", 1, "sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES $SLURM_STEP_ID"]
    rows = [line.split() for line in salloc(slurm, f"-N4 -n5 {gpus}", *show).clean().lines]
    assert len({(host, gpu) for host, gpu, _ in rows}) == len(rows) == 5
    assert len({step for _, _, step in rows}) == (2 if slurm.slurm_version() < (23, 11) else 1)


def test_a_containers_memory_limit_and_cpu_quota_are_counted(cluster):
    cluster.cover("n1", "/sys/fs/cgroup")
    limits = {"memory.max": 200 << 20, "cpu.max": "100000 100000"}
    limits |= {"memory/memory.limit_in_bytes": 200 << 20}
    for name in ("cpu", "cpu,cpuacct"):
        limits |= {f"{name}/cpu.cfs_quota_us": 100000, f"{name}/cpu.cfs_period_us": 100000}
    for name, value in limits.items():
        file = cluster.path_on("n1", f"/sys/fs/cgroup/{name}")
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{value}\n")
    hosts = ["-hostfile", cluster.write("hosts", "n1\n"), "--report", "report.json"]
    assert cluster.plaunch(*hosts, "--mem-per-rank", "200M", "printenv", "OMP_NUM_THREADS").clean().lines == ["1"]
    # Every container on the host would choose the same core.
    assert cluster.report()["ranks"][0]["cpus"] is None or os.cpu_count() == 1
    cluster.plaunch(*hosts, "--mem-per-rank", "201M", "true").fails(125, "200M")
