"""The daemon brings itself."""

import os

import pytest

from cluster import names

pytestmark = pytest.mark.ssh

WHICH_DAEMON = ["sh", "-c", "readlink /proc/$PPID/exe"]


def uninstall(cluster, *hosts):
    """Leaves each host without plaunch, and with an empty cache of its own."""
    (cluster.home / ".cache").mkdir(exist_ok=True)
    os.chown(cluster.home / ".cache", 2000, 2000)
    for host in hosts:
        cluster.cover(host, cluster.state / "plaunch")
        cluster.cover(host, cluster.home / ".cache")
        cluster.cover(host, "/var/tmp", "mode=1777")


def cache(cluster, host):
    return cluster.path_on(host, cluster.home / ".cache/plaunch")


def daemon_used(cluster, host="n1", *options):
    return cluster.plaunch(*options, "-H", host, *WHICH_DAEMON).clean().out.strip()


@pytest.mark.parametrize(
    "no_keys, not_installed", [(True, False), (False, True), (True, True)], ids=["no keys", "not installed", "both"]
)
def test_bare_inner_hosts(cluster, shape, no_keys, not_installed):
    cluster.needs(16)
    for host in names(16) if no_keys else []:
        cluster.cover(host, cluster.home / ".ssh")
    uninstall(cluster, *(names(16) if not_installed else []))
    options = ["-v", *shape, "-H", "n[1-16]", "--report", "report.json", "hostname"]
    result = cluster.plaunch(*options).ok()
    assert result.lines == sorted(names(16))
    assert result.err.count("uploading the daemon") == (16 if not_installed else 0)
    assert list(cluster.parents().values()).count(None) == (2 if "--radix" in shape and not no_keys else 16)
    assert "uploading" not in cluster.plaunch(*options).ok().err


def test_the_programs_need_no_library(cluster):
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a sanitized build has shared libraries")
    for program in (cluster.daemon, *(cluster.state / "plaunch/bin").iterdir()):
        headers = cluster.run("readelf", "--dynamic", "--program-headers", program).clean().out
        assert "LOAD" in headers and "NEEDED" not in headers and "INTERP" not in headers


def test_concurrent_first_launches_share_one_cache(cluster):
    uninstall(cluster, "n1")
    jobs = [cluster.start("plaunch", "-H", "n1", *WHICH_DAEMON) for _ in range(6)]
    used = {job.finish().clean().out.strip() for job in jobs}
    (file,) = cache(cluster, "n1").iterdir()
    assert {os.path.basename(path).removesuffix(" (deleted)") for path in used} == {file.name}
    assert file.read_bytes() == cluster.daemon.read_bytes()
    assert cache(cluster, "n1").stat().st_mode & 0o777 == 0o700


def test_a_cut_upload_leaves_nothing_that_is_used(cluster):
    uninstall(cluster, "n1")
    cutter = cluster.write("cutter", '#!/bin/sh\ndd bs=1 count=300000 status=none | ssh "$@"\n', 0o755)
    cluster.plaunch("--remote-shell", cutter, "-H", "n1", "true").fails(125, "cannot reach n1")
    assert list(cache(cluster, "n1").iterdir()) == []
    assert ".cache/plaunch/orted-" in daemon_used(cluster)


@pytest.mark.parametrize("damage", ["short", "zeroed", "writable"])
def test_a_bad_copy_in_the_cache_is_replaced(cluster, damage):
    uninstall(cluster, "n1")
    daemon_used(cluster)
    (file,) = cache(cluster, "n1").iterdir()
    size = file.stat().st_size
    file.write_bytes(
        {"short": b"\x7fELF", "zeroed": bytes(size), "writable": b"#!/bin/sh\ntouch /tmp/ran\n".ljust(size)}[damage]
    )
    file.chmod(0o777 if damage == "writable" else 0o700)
    assert os.path.basename(daemon_used(cluster)) == file.name
    assert file.read_bytes() == cluster.daemon.read_bytes()
    assert file.stat().st_mode & 0o777 == 0o700
    assert not cluster.path_on("n1", "/tmp/ran").exists()


def test_old_builds_are_removed(cluster):
    uninstall(cluster, "n1")
    cluster.sh(
        "mkdir -m 700 ~/.cache/plaunch; cd ~/.cache/plaunch; for n in 1 2 3 4; do"
        ' touch -d "$n days ago" orted-$n part.$n; done',
        on="n1",
    ).clean()
    newest = os.path.basename(daemon_used(cluster))
    assert {file.name for file in cache(cluster, "n1").iterdir()} == {newest, "orted-1", "orted-2"}


def test_only_our_own_files_are_removed_from_the_cache(cluster):
    uninstall(cluster, "n1")
    theirs = ["orted-notes.txt", "orted-1 orted-2", "part.of.mine", "kept/part.abcdef"]
    files = " ".join(f"'{name}'" for name in theirs)
    cluster.sh(
        "mkdir -p -m 700 ~/.cache/plaunch; cd ~/.cache/plaunch; mkdir kept; touch orted-1 orted-2;"
        f" touch -d '9 days ago' {files}",
        on="n1",
    ).clean()
    daemon_used(cluster)
    assert [name for name in theirs + ["orted-1", "orted-2"] if not (cache(cluster, "n1") / name).exists()] == []


def test_a_link_that_another_user_made_is_never_followed(cluster):
    uninstall(cluster, "n1")
    cluster.cover("n1", cluster.home / ".cache", "ro")
    cluster.cover("n1", "/tmp", "mode=1777")
    cluster.sh("mkdir -m 700 ours; touch ours/orted-{1,2,3,4,5}").clean()
    cluster.run("ln", "-s", cluster.work / "ours", "/var/tmp/plaunch-2000", on="n1", user="other").clean()
    assert daemon_used(cluster).startswith("/tmp/plaunch-2000/orted-")
    assert sorted(file.name for file in (cluster.work / "ours").iterdir()) == [f"orted-{n}" for n in range(1, 6)]


@pytest.mark.parametrize(
    "options",
    ["noexec,uid=2000,mode=755", "size=1m,uid=2000,mode=755", "mode=777"],
    ids=["noexec", "full", "open to all"],
)
def test_an_unfit_cache_folder_falls_back_to_another(cluster, options):
    uninstall(cluster, "n1")
    cluster.cover("n1", cluster.home / ".cache", options)
    assert daemon_used(cluster).startswith("/var/tmp/plaunch-2000/orted-")


def test_another_users_folder_is_never_used(cluster):
    uninstall(cluster, "n1")
    name = os.path.basename(daemon_used(cluster))
    cluster.cover("n1", cluster.home / ".cache", "ro")
    for folder in ("/tmp", "/dev/shm"):
        cluster.cover("n1", folder, "noexec,mode=1777")
    cluster.sh(
        f"mkdir -m 755 /var/tmp/plaunch-2000; cd /var/tmp/plaunch-2000; echo 'touch /tmp/ran' >{name};"
        f" truncate -s {cluster.daemon.stat().st_size} {name}; chmod 755 {name}",
        on="n1",
        user="other",
    ).clean()
    cluster.plaunch("-H", "n1", "true").fails(125, "n1: none of ~/.cache", "--prefix")
    assert [file.name for file in cluster.path_on("n1", "/var/tmp/plaunch-2000").iterdir()] == [name]
    assert not cluster.path_on("n1", "/tmp/ran").exists()


@pytest.mark.parametrize("flaw", ["another size", "another build", "another user's", "writable by all"])
def test_an_unfit_daemon_at_the_same_path_is_not_used(cluster, flaw):
    assert daemon_used(cluster) == str(cluster.daemon)
    uninstall(cluster)
    cluster.cover("n1", cluster.home / ".cache")
    real = cluster.daemon.read_bytes()
    trap = b"#!/bin/sh\ntouch /tmp/ran; exit\n"
    source_id = cluster.run(cluster.daemon, "--link").out.split()[-1].encode()
    content = {"another size": trap, "another build": real.replace(source_id, b"0" * 16)}.get(
        flaw, trap.ljust(len(real))
    )
    file = cluster.write("stale", content, 0o777 if flaw == "writable by all" else 0o755)
    if flaw == "another user's":
        os.chown(file, 2001, 2001)
    cluster.mount("n1", "--bind", file, cluster.daemon)
    assert ".cache/plaunch/orted-" in daemon_used(cluster)
    assert not cluster.path_on("n1", "/tmp/ran").exists()


def test_an_old_glibc_is_no_obstacle(cluster):
    uninstall(cluster, "n1")
    cluster.replace_file("n1", "/usr/bin/getconf", "#!/bin/sh\necho glibc 2.17\n", 0o755)
    assert ".cache/plaunch/orted-" in daemon_used(cluster)


def test_another_architecture_is_named_though_it_shares_our_files(cluster):
    # To this host, the installed daemon is what an x86-64 one is to a RISC-V kernel.
    foreign = bytearray(cluster.daemon.read_bytes())
    foreign[18:20] = (243).to_bytes(2, "little")
    uninstall(cluster)
    cluster.cover("n1", cluster.home / ".cache")
    cluster.replace_file("n1", cluster.daemon, bytes(foreign), 0o755)
    cluster.replace_file("n1", "/usr/bin/uname", "#!/bin/sh\necho riscv64\n", 0o755)
    for options in ([], ["--prefix", cluster.state / "plaunch"]):
        cluster.plaunch(*options, "-H", "n1", "true").fails(125, "n1: it is riscv64", "own build", "--prefix")


def test_a_host_that_cannot_run_our_daemon_points_to_prefix(cluster):
    uninstall(cluster, "n1")
    cluster.replace_file("n1", "/usr/bin/uname", "#!/bin/sh\necho riscv64\n", 0o755)
    cluster.plaunch("-H", "n1", "true").fails(125, "cannot reach n1", "riscv64", "--prefix")
    cluster.sh(f"cp -r {cluster.state}/plaunch 'my prefix'").clean()
    prefix = cluster.work / "my prefix"
    assert daemon_used(cluster, "n1", "--prefix", prefix) == f"{prefix}/libexec/plaunch/plaunch-orted"
    cluster.plaunch("--prefix", "/absent", "-H", "n1", "true").fails(125, "under --prefix /absent")
