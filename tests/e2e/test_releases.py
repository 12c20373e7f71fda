"""Hosts that are unlike the build machine, and have neither plaunch nor libpmix."""

import pytest

from cluster import TOOLS, names
from mpi_programs import MPI_ENV, portable_mpi_program
from releases import RELEASES, confine_to_busybox, move_to
from test_mpi import expected_reports
from test_upload import uninstall

pytestmark = pytest.mark.extended

# In a chain, each release logs in to each of the other two.
MIXED = dict(zip(names(7), [RELEASES[each] for each in (0, 1, 2, 0, 2, 1, 0)]))
CHAIN = dict(zip(names(7), [None] + names(6)))
SHOW_RELEASE = ["sh", "-c", ". /etc/os-release; echo $(hostname) debian$VERSION_ID"]


@pytest.fixture
def mixed(cluster):
    cluster.needs(len(MIXED))
    uninstall(cluster, *MIXED)
    for host, release in MIXED.items():
        move_to(cluster, host, release)
    return cluster


@pytest.mark.parametrize(
    "options, parents",
    [([], dict.fromkeys(MIXED)), (["--radix", 1], CHAIN)],
    ids=["flat", "chain"],
)
def test_the_main_job_on_three_releases_at_once(mixed, options, parents):
    job = ["-v", *options, "--report", "report.json", "-hostfile", mixed.hostfile(7), "-pernode", *SHOW_RELEASE]
    for uploads in (len(MIXED), 0):
        result = mixed.plaunch(*job).ok()
        assert result.lines == [f"{host} {release}" for host, release in MIXED.items()]
        assert result.err.count("uploading the daemon") == uploads
        assert mixed.parents() == parents


@pytest.mark.parametrize("name, has_libpmix", [("openmpi4", False), ("openmpi5", True)])
def test_an_open_mpi_job_on_three_releases_at_once(mixed, name, has_libpmix):
    program = portable_mpi_program(name)
    assert any((TOOLS / name).rglob("libpmix.so*")) == has_libpmix
    # Open MPI 4 would warn that a bare host has no InfiniBand libraries.
    env = {**MPI_ENV, "OMPI_MCA_btl": "^openib"}
    result = mixed.plaunch("--radix", 1, "--report", "report.json", "-H", "n1:2,n2:2,n3:2,n4:1", program, env=env)
    assert result.clean().lines == expected_reports("1122334")
    assert mixed.parents() == {host: CHAIN[host] for host in names(4)}


@pytest.mark.parametrize("release", RELEASES)
def test_the_launcher_runs_on_each_release(mixed, release):
    move_to(mixed, "login", release)
    assert mixed.plaunch("-np", 1, *SHOW_RELEASE).clean().out == f"login {release}\n"
    assert mixed.plaunch("-H", "n[1-3]", *SHOW_RELEASE).clean().lines == [f"{host} {MIXED[host]}" for host in names(3)]


def test_a_host_with_only_busybox_runs_a_plain_job(cluster):
    root = confine_to_busybox(cluster, "n1")
    assert cluster.run("ssh", "n1", "ls / /bin/getconf").lines == ["/:", "bin", "dev", "etc", "proc", "run", "sys", "tmp"]
    job = ["-v", "-H", "n1:2", "--wdir", "/tmp", "sh", "-c", "echo $RANK $(hostname) $(readlink /proc/$PPID/exe)"]
    for uploads in (1, 0):
        result = cluster.plaunch(*job).ok()
        assert result.err.count("uploading the daemon") == uploads
        (daemon,) = (root / cluster.home.relative_to("/") / ".cache/plaunch").iterdir()
        assert daemon.read_bytes() == cluster.daemon.read_bytes()
        assert result.lines == [f"{rank} n1 /{daemon.relative_to(root)}" for rank in (0, 1)]
    assert list((root / "tmp").iterdir()) == []
