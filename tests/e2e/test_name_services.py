"""Users and hosts that only an NSS module knows, which a static program cannot load."""

import subprocess
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV, mpi_program

HOSTS = ["n1", "n2", "n3"]


@pytest.fixture
def directory(cluster):
    """Takes the user out of /etc/passwd, and installs the module."""
    source = Path(__file__).parent / "programs/nss_directory.c"
    module, cache = cluster.work / "libnss_directory.so.2", cluster.work / "ld.so.cache"
    subprocess.run(["gcc", "-shared", "-fPIC", f"-Wl,-soname,{module.name}", source, "-o", module], check=True)
    subprocess.run(["ldconfig", "-X", "-i", "-C", cache, cluster.work], check=True)
    others = "".join(line for line in open("/etc/passwd") if not line.startswith("tester:"))
    for host in ["login", *HOSTS]:
        cluster.mount(host, "--bind", cache, "/etc/ld.so.cache")
        cluster.replace_file(host, "/etc/passwd", others)
        cluster.replace_file(host, "/etc/nsswitch.conf", "passwd: files directory\nhosts: files directory\n")


def test_a_user_that_only_a_module_knows(cluster, directory):
    # The environment must not be what tells the name and the home.
    misleading = {"USER": "nobody", "LOGNAME": "nobody", "HOME": "/"}
    options = ["--radix", 1, "--clean-env", "--report", "report.json", "-H", "login,n1,n2,n3"]
    result = cluster.plaunch(*options, "sh", "-c", "echo $USER $HOME", env=misleading)
    assert result.clean().lines == [f"tester {cluster.home}"] * 4
    assert cluster.links() == {"local", "libssh2"}
    assert cluster.parents() == {"login": None, "n1": None, "n2": "n1", "n3": "n2"}


@pytest.mark.parametrize("library", ["openmpi4", "openmpi5"])
def test_mpi_for_such_a_user(cluster, directory, library):
    result = cluster.plaunch("-H", "n1,n2", mpi_program(library), "hello", env=MPI_ENV)
    assert result.clean().lines == ["0 of 2", "1 of 2"]


def test_names_that_only_a_module_knows(cluster, directory):
    keys = "".join(f"{host}.directory {cluster.host_key(host)}\n" for host in HOSTS)
    cluster.write(cluster.home / ".ssh/known_hosts", keys)
    result = cluster.plaunch("--radix", 1, "--report", "report.json", "-H", "n[1-3].directory", "hostname")
    assert result.clean().lines == HOSTS
    assert cluster.links() == {"libssh2"}
    assert cluster.parents()["n3.directory"] == "n2.directory"
    cluster.plaunch("-H", "x.directory", "true").fails(125, "x.directory: the name does not resolve")
