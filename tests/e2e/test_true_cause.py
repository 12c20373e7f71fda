"""A failure is told by its real cause, and what the message quotes stays text."""

import pytest

from cluster import names


@pytest.mark.loopback
@pytest.mark.parametrize(
    "arguments, status, advice",
    [
        (["uptime | cut -c1-9"], 127, "run a shell line as sh -c 'LINE'"),
        (["t.py"], 126, "t.py is not executable on n1: permission denied; set its run bit"),
        (["./t.py"], 126, "./t.py is not executable on n1: permission denied; set its run bit"),
        (["\u2013np", "2", "true"], 127, "the dash '\u2013', not '-'"),
    ],
)
def test_advice_fits_the_slip(cluster, arguments, status, advice):
    cluster.write("t.py", "print(1)\n")
    assert "--preload-binary" not in cluster.plaunch("-H", "n1", *arguments).fails(status, advice).err


@pytest.mark.loopback
def test_what_plaunch_quotes_stays_text(cluster):
    tasks = cluster.write("tasks", b"false # \x1b]0;title\x07 \xc2\x9b2J \xe2\x80\xae \xff\n")
    shown = r"false # \x1b]0;title\x07 \xc2\x9b2J \xe2\x80\xae \xff"
    result = cluster.plaunch("--commands", tasks, "--log-file", "log").fails(1)
    assert result.err.endswith(f"task 0 is: {shown}\n") and shown in (cluster.work / "log").read_text()
    for line in (["\x1b[2J"], ["-hostfile", "\x1b[2J", "true"], ["-wdir", "\x1b[2J", "true"]):
        assert r"\x1b[2J" in cluster.plaunch(*line).err
    assert r"\x1b[2J" in cluster.run("plaunch-ctl", "start", "lab", "-hostfile", "\x1b[2J").fails(125).err


@pytest.mark.parametrize("limit", [1, 3, 4, 6, 7, 8, 9])
def test_a_limit_on_processes_is_named(cluster, limit):
    result = cluster.run("prlimit", f"--nproc={limit}", "plaunch", "--oversubscribe", "-np", 8, "sleep", 9)
    result.fails(125, f"ulimit -u is {limit}")


@pytest.mark.extended
def test_a_limit_on_memory_is_enough_or_named(cluster):
    if b"__asan_init" in cluster.daemon.read_bytes():
        pytest.skip("AddressSanitizer maps terabytes")
    assert cluster.sh("ulimit -v 300000; plaunch -np 1 --report report.json echo fits").clean().out == "fits\n"
    cluster.sh("ulimit -v 307200; plaunch --report report.json --dry-run --oversubscribe -np 16000000 true").fails(
        125, "cannot allocate memory (ulimit -v is 300M)"
    )
    assert cluster.report()["exit_code"] == 125


def test_a_host_with_no_home_is_told_apart(cluster):
    accounts = cluster.root("n2", "cat", "/etc/passwd").out
    cluster.replace_file("n2", "/etc/passwd", accounts.replace(str(cluster.home), "/gone"))
    cluster.sh("mkdir -p shared/here").clean()
    for host in names(2):
        cluster.cover(host, cluster.work / "shared")
    result = cluster.sh("cd shared/here; plaunch -H n1,n2 pwd").ok()
    assert result.lines == ["/", str(cluster.home)]
    assert result.err.splitlines() == [
        f"plaunch: {cluster.work}/shared/here is missing on n1; ranks there start in the home folder",
        f"plaunch: {cluster.work}/shared/here is missing on n2, and so is the home /gone; ranks there start in /",
    ]


@pytest.mark.parametrize(
    "login, options, cause",
    [
        ("export HWLOC_COMPONENTS=stop", [], "hwloc cannot read this machine"),
        ("ulimit -n 64", ["-ppn", 40], "n1 may open only 64 files"),
    ],
)
def test_any_host_that_cannot_serve_is_skipped(cluster, shape, login, options, cause):
    cluster.write(cluster.home / ".bashrc", f'[ "$(hostname)" != n1 ] || {login}\n')
    result = cluster.plaunch(*shape, "--skip-bad-hosts", *options, "-H", "n[1-3]", "hostname").ok()
    assert set(result.lines) == {"n2", "n3"}
    assert result.err.startswith("plaunch: skipping n1: ") and cause in result.err and result.err.count("\n") == 1


def test_hosts_that_lack_the_program_are_skipped_unless_all_do(cluster, shape):
    cluster.sh("mkdir bin; cp /bin/hostname bin/app").clean()
    for host in names(2):
        cluster.cover(host, cluster.work / "bin")
    job = [*shape, "--skip-bad-hosts", "-np", 1, "-H", "n[1-4]"]
    result = cluster.plaunch(*job, "bin/app").ok()
    assert result.out == "n3\n" and result.err.startswith("plaunch: skipping n[1-2]: bin/app was not found on n[1-2]")
    assert "skipping" not in cluster.plaunch(*job, "bin/typo").fails(127, "bin/typo was not found on n1").err


def test_a_host_with_no_room_for_the_preloaded_files_is_skipped(cluster):
    cluster.cover("n2", "/tmp", "size=16k,mode=1777")
    job = ["--skip-bad-hosts", "--preload", cluster.write("data", bytes(99999)), "-H", "n[1-3]"]
    result = cluster.plaunch(*job, "sh", "-c", "echo $(hostname) $(wc -c < $PLAUNCH_STAGE/data)").ok()
    assert result.lines == ["n1 99999", "n3 99999"]
    assert result.err.startswith("plaunch: skipping n2: ") and "no space left" in result.err


@pytest.mark.loopback
def test_windows_line_ends_in_a_script_are_named(cluster):
    script = cluster.write("script", "#!/bin/sh\r\necho hi\r\n", 0o755)
    cluster.plaunch("-H", "n1", script).fails(127, "its #! line has a Windows line end")


def test_a_login_path_without_the_usual_folders_serves_and_is_kept(cluster):
    cluster.write(cluster.home / ".bashrc", "PATH=/opt/none\n")
    assert cluster.plaunch("--clean-env", "-H", "n1", "/usr/bin/printenv", "PATH").clean().out == "/opt/none\n"


def test_a_remote_shell_with_a_terminal_is_named(cluster):
    job = ["--remote-shell", "ssh -tt", "--launch-timeout", "1h", "-H", "n1", "true"]
    cluster.plaunch(*job).fails(125, "n1", "its login has a terminal")


@pytest.mark.extended
def test_a_host_that_is_silent_after_its_hello_is_given_up_at_the_launch_time_out(cluster):
    shell = cluster.write("shell", '#!/bin/sh\nssh "$@" | { sed -u /PLAUNCH:hello/q; cat >/dev/null; }\n', 0o755)
    job = ["--remote-shell", shell, "--launch-timeout", 3, "--heartbeat-timeout", "1h", "-H", "n1", "true"]
    cluster.plaunch(*job).fails(125, "n1", "said hello, and then nothing for 3 s")
