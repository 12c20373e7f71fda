"""Puts test hosts on the roots that scripts/install-deps --roots makes, or on busybox alone."""

import shutil
from pathlib import Path

import pytest

from cluster import TOOLS

RELEASES = ["debian11", "debian12", "debian13"]


def root_of(release):
    if not (TOOLS / f"roots/{release}.recipe").exists():
        pytest.skip("needs the roots of other releases, which scripts/install-deps --roots makes from a Debian mirror")
    return TOOLS / "roots" / release


def move_to(cluster, host, release):
    """Leaves the host with only what a bare system of that release has, and its sshd."""
    cluster.use_root(host, root_of(release))
    assert f'VERSION_ID="{release.removeprefix("debian")}"' in cluster.run("cat", "/etc/os-release", on=host).ok().lines
    assert cluster.run("find", "/usr", "-name", "libpmix*", on=host, user="root").clean().out == ""


def confine_to_busybox(cluster, host):
    """The host's logins see nothing but busybox, an empty home and the kernel's file systems. Returns that root."""
    if not (busybox := shutil.which("busybox")):
        pytest.skip("needs busybox-static")
    # sshd wants it, and all above it, to be root's alone.
    folder = Path("/mnt")
    cluster.mount(host, "-t", "tmpfs", "-o", "mode=755", "busybox", folder)
    root = cluster.path_on(host, folder)
    home = root / cluster.home.relative_to("/")
    for each in [root / name for name in ("bin", "dev", "etc", "proc", "sys", "tmp")] + [home]:
        each.mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.chown(home, "tester", "tester")
    shutil.copy(busybox, root / "bin/busybox")
    cluster.root(host, "chroot", folder, "/bin/busybox", "--install", "/bin")
    for name in ("dev", "proc", "sys"):
        cluster.mount(host, "--bind", f"/{name}", folder / name)
    accounts = Path("/etc/passwd").read_text().replace("/bin/bash", "/bin/sh")
    (root / "etc/passwd").write_text(accounts)
    shutil.copy("/etc/hosts", root / "etc")
    cluster.replace_file(host, "/etc/passwd", accounts)
    cluster.configure_sshd(host, f"ChrootDirectory={folder}")
    return root
