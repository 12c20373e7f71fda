"""The manual's ways to install plaunch. Each installs into a folder or a root of the test's own."""

import os
import shutil
import subprocess

import pytest

from manual import ROOT, tagged
from releases import root_of
from transcripts import assert_as_shown, sections, start_typing


def install_from_the_build(cluster, command, _):
    (cluster.work / "build").symlink_to(os.environ["PLAUNCH_TESTBED_BUILD"])
    cluster.cover("login", "/usr/local", "mode=755")
    cluster.root("login", "sh", "-c", command)
    assert cluster.path_on("login", "/usr/local/share/man/man1/plaunch.1").exists()
    return "/usr/local/bin/plaunch"


def install_the_deb(cluster, command, request):
    root = cluster.work / "root"
    subprocess.run(["cp", "-a", root_of("debian11"), root], check=True)
    shutil.copy(request.getfixturevalue("packages")[".deb"], root)
    cluster.root("login", "chroot", root, "env", "PATH=/usr/bin:/usr/sbin", "/bin/sh", "-c", command)
    return root / "usr/bin/plaunch"


def install_the_rpm(cluster, command, request):
    root = cluster.work / "root"
    shutil.copy(request.getfixturevalue("packages")[".rpm"], cluster.work)
    cluster.root("login", "sh", "-c", f"{command} --root {root} --dbpath /var/lib/rpm")
    return root / "usr/bin/plaunch"


INSTALLERS = {"cmake": install_from_the_build, "dpkg": install_the_deb, "rpm": install_the_rpm}


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[] if "cmake" in line else [pytest.mark.extended])
        for line in sorted({line for block in tagged("sh install") for line in block.lines})
    ],
)
def test_a_command_installs_a_plaunch_that_runs(cluster, request, line):
    command = line.removeprefix("sudo ")
    plaunch = INSTALLERS[command.split()[0]](cluster, command, request)
    assert cluster.run(plaunch, "-np", 1, "hostname").clean().out == "login\n"


@pytest.mark.extended
def test_the_archive_is_unpacked_as_shown(cluster, packages):
    (section,) = [each for each in sections() if each.heading == "From the archive"]
    shutil.copy(packages[".gz"], cluster.work)
    cluster.login_environment["PATH"] = "/usr/bin:/bin"
    assert_as_shown(cluster, section, start_typing(cluster, section).finish())


@pytest.mark.loopback
@pytest.mark.parametrize("line", sorted({line for block in tagged("sh checkout") for line in block.lines}))
def test_a_command_for_a_checkout_is_one_that_the_fresh_root_runs(line):
    """These build the project and run this very suite, so only scripts/test --fresh can run them."""
    assert f'in_root "$folder" env --chdir /srv/plaunch {line}' in (ROOT / "scripts/lib/fresh.sh").read_text()
