"""What scripts/package makes, installed as its users would."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster import names
from peers import LAUNCHERS
from releases import move_to, root_of
from test_upload import uninstall

pytestmark = pytest.mark.extended

ROOT = Path(__file__).parents[2]
PROGRAMS = ["bin/plaunch", "bin/plaunch-batch", "bin/plaunch-ctl", "libexec/plaunch/plaunch-orted"]
NOTICES = "share/doc/plaunch/copyright"
# Debian's names for their sources.
LIBRARIES = (
    "asio boost cxxopts fmtlib gcc glibc hwloc libevent libssh2 lz4 nlohmann-json3 openssl pmix spdlog utfcpp xxhash zlib"
).split()


def expected_files(manual_suffix, zsh_folder):
    pages = [page.stem for page in ROOT.glob("man/*.md")]
    return {
        *PROGRAMS,
        *(f"libexec/plaunch/as/{dialect}/{name}" for dialect in LAUNCHERS for name in ("mpirun", "mpiexec")),
        *(f"libexec/plaunch/as/{dialect}/mpiexec.hydra" for dialect in ("mpich", "intel")),
        NOTICES,
        "share/doc/plaunch/README.md",
        *(f"share/man/man{page[-1]}/{page}{manual_suffix}" for page in pages),
        *(f"share/bash-completion/completions/{name}" for name in ("plaunch", "plaunch-batch", "plaunch-ctl")),
        *(f"share/zsh/{zsh_folder}/_{name}" for name in ("plaunch", "plaunch-ctl")),
    }


def files_below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def unpack(cluster, packages):
    (cluster.work / "unpacked").mkdir()
    shutil.chown(cluster.work / "unpacked", "tester")
    cluster.run("tar", "-xf", packages[".gz"], "-C", "unpacked").clean()
    (prefix,) = (cluster.work / "unpacked").iterdir()
    return prefix


def assert_runs_the_main_job(cluster, plaunch):
    """The hosts get their daemon from this copy of plaunch, since no other is left."""
    uninstall(cluster, "login", *names(8))
    for host in names(8):
        cluster.cover(host, Path(plaunch).parents[1] / "libexec")
    result = cluster.run(plaunch, "-v", "-hostfile", cluster.hostfile(8), "-pernode", "hostname").ok()
    assert result.lines == names(8) and result.err.count("uploading the daemon") == 8


def test_the_archive_runs_for_an_ordinary_user_on_a_bare_old_system(cluster, packages):
    for host in ["login"] + names(4):
        move_to(cluster, host, "debian11")
    prefix = unpack(cluster, packages).rename(cluster.work / "moved elsewhere")
    assert files_below(prefix) == expected_files("", "vendor-completions")
    assert_runs_the_main_job(cluster, prefix / "bin/plaunch")
    assert cluster.run(prefix / "libexec/plaunch/as/mpich/mpiexec", "-l", "hostname").clean().out == "[0] login\n"
    assert cluster.run(prefix / "bin/plaunch-ctl", "start", "lab", "-H", "n5").ok()
    assert cluster.run(prefix / "bin/plaunch", "--pool", "lab", "hostname").clean().out == "n5\n"
    cluster.run(prefix / "bin/plaunch-ctl", "stop", "lab").clean()
    script = cluster.run(prefix / "bin/plaunch-batch", "--scheduler", "slurm", "--print", "--", "-np", 2, "true").clean().out
    assert "#SBATCH" in script and "moved elsewhere/bin/plaunch" in script


def test_the_deb_installs_in_a_bare_old_system(cluster, packages):
    root = cluster.work / "root"
    subprocess.run(["cp", "-a", root_of("debian11"), root], check=True)
    shutil.copy(packages[".deb"], root / "plaunch.deb")
    before = files_below(root / "usr")
    cluster.root("login", "chroot", root, "env", "PATH=/usr/bin:/usr/sbin", "dpkg", "--install", "/plaunch.deb")
    assert files_below(root / "usr") - before == expected_files(".gz", "vendor-completions")
    assert "--gpus-per-rank" in cluster.run("man", "-M", root / "usr/share/man", "plaunch").ok().out
    cluster.use_root("login", root)
    assert_runs_the_main_job(cluster, "/usr/bin/plaunch")


def test_the_rpm_installs_in_an_empty_system_and_owns_only_its_own(cluster, packages):
    def query(*options):
        return cluster.run("rpm", "--query", "--package", packages[".rpm"], *options).ok().lines

    files = expected_files(".gz", "site-functions")
    folders = ["libexec/plaunch", "libexec/plaunch/as", *(f"libexec/plaunch/as/{dialect}" for dialect in LAUNCHERS)]
    assert set(query("--list")) == {f"/usr/{name}" for name in [*files, *folders, "share/doc/plaunch"]}
    assert [each for each in query("--requires") if not each.startswith("rpmlib(")] == []
    assert query("--recommends") == ["openssh-clients"] and query("--licensefiles") == [f"/usr/{NOTICES}"]
    root = cluster.work / "root"
    cluster.root("login", "rpm", "--root", root, "--dbpath", "/var/lib/rpm", "--install", packages[".rpm"])
    assert files_below(root / "usr") == files
    assert (root / "usr" / PROGRAMS[-1]).read_bytes() == cluster.daemon.read_bytes()
    assert_runs_the_main_job(cluster, root / "usr/bin/plaunch")


def test_the_notices_cover_what_is_linked_in(cluster, packages):
    text = (unpack(cluster, packages) / NOTICES).read_text(errors="replace")
    _, *parts = re.split(r"^======== (.+) ========$", text, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2]))
    for library in LIBRARIES:
        (title,) = [title for title in sections if title.startswith(library)]
        assert "copyright" in sections[title].lower()
    version = subprocess.check_output(["dpkg-query", "-Wf", "${source:Version}", "libc6-dev"], text=True)
    assert Path("/usr/share/doc/libc6-dev/copyright").read_text() in sections[f"glibc {version}"]
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in sections["/usr/share/common-licenses/LGPL-2.1"]
    assert set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text)) <= set(sections)


def test_a_library_of_unknown_origin_needs_a_notice(cluster):
    archive = cluster.write("libown.a", "")
    command = [ROOT / "scripts/lib/notices.sh", archive]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and f"put its notice in {archive}.copyright" in refused.stderr
    cluster.write("libown.a.copyright", "The terms of libown.\n")
    assert "The terms of libown." in subprocess.check_output(command, text=True).splitlines()
