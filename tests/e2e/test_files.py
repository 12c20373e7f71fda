"""--ship, --carry and --collect, between hosts with homes of their own."""

import os
import signal
import stat

import pytest

from cluster import names, wait_until
from pools import ctl  # noqa: F401
from terminal import Terminal

PROJECT = r"""
mkdir -p p/empty p/deep/er p/.git p/read-only p/collected/n1; cd p
echo one >a; echo 'cat a' >run; echo secret >deep/er/key; echo x >read-only/x; echo x >.git/HEAD; : >none
echo x >collected/n1/old; head -c 700000 /dev/urandom >large
for name in 'a b' -rf $'line\nbreak' $'\xff\xfe' '$(touch x)' '*' 'é'; do echo "$name" >"./$name"; done
ln -s a link; ln -s /nowhere dangling; ln -s deep to-folder
chmod 755 run; chmod 600 deep/er/key; chmod 700 deep; chmod 444 read-only/x; chmod 555 read-only
"""


def contents(folder):
    found = {}
    for parent, folders, files in os.walk(os.fsencode(folder)):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            inside = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and open(path, "rb").read()
            found[os.path.relpath(path, os.fsencode(folder))] = (mode, inside)
    return found


@pytest.fixture
def project(cluster):
    cluster.separate_homes("n1", "n2", "n3")
    cluster.sh(PROJECT).clean()
    return cluster.work / "p"


def ship(cluster, *argv, hosts="n1,n2,n3"):
    return cluster.plaunch("-H", hosts, "--ship", "p", *argv)


def hold(cluster, *options, hosts="n1"):
    job = cluster.start("plaunch", "-H", hosts, "--ship", "p", *options, "sh", "-c", "echo $PLAUNCH_JOB_ID; cat")
    job.id = job.read_lines(1)[0]
    return job


def test_ship_keeps_modes_links_empty_folders_and_odd_names(cluster, project, shape):
    cluster.write(cluster.path_on("n2", cluster.home / ".bashrc"), "umask 077\n")
    assert ship(cluster, *shape, "--collect-to", "p/collected", "./run").clean().lines == ["one"] * 3
    expected = {path: entry for path, entry in contents(project).items() if not path.startswith((b".git", b"collected"))}
    for host in names(3):
        assert contents(cluster.shipped_folder(host)) == expected
    assert (cluster.shipped_folder("n1") / "a").stat().st_mtime_ns == (project / "a").stat().st_mtime_ns


def test_a_later_run_replaces_only_what_changed_at_the_source(cluster, project):
    ship(cluster, "sh", "-c", "echo mine >a; echo mine >run; echo mine >result; rm large").clean()
    untouched = (cluster.shipped_folder("n1") / "deep/er/key").stat().st_ino
    edits = "touch a; echo two >run; rm none link; mkdir link; echo y >link/y; chmod u+w read-only/x; echo y >read-only/x"
    cluster.sh(f"cd p; {edits}").clean()
    result = ship(cluster, "sh", "-c", "echo $(cat a run result link/y read-only/x) $(ls large none)")
    assert result.clean().lines == ["mine two mine y y large none"] * 3
    assert (cluster.shipped_folder("n1") / "deep/er/key").stat().st_ino == untouched
    assert stat.S_IMODE((cluster.shipped_folder("n1") / "read-only").stat().st_mode) == 0o555


def test_ship_excludes_and_names_what_it_cannot_send(cluster, project):
    cluster.sh("mkfifo p/fifo; chmod 0 p/deep/er/key").clean()
    ship(cluster, "true").fails(125, "p/deep/er/key: permission denied; --ship-exclude")
    result = ship(cluster, "--ship-exclude", "key", "-wdir", "deep", "ls", "-A", "er")
    assert result.fails(0, "not shipping sockets, FIFOs or devices, such as fifo").out == ""
    ship(cluster, "--ship-exclude", project / "deep/er", "./missing").fails(127, "its path counts from the shipped folder")
    cluster.plaunch("--ship", "p/a", "true").fails(125, "cannot ship p/a: it is not a folder")


def test_a_copy_that_would_change_a_running_jobs_files_is_refused(cluster, project):
    running = hold(cluster)
    cluster.write("p/new", "")
    ship(cluster, "ls", "new").clean()
    cluster.write("p/a", "two\n")
    for options in ([], ["--skip-bad-hosts"]):
        ship(cluster, *options, "./run").fails(125, f"n1 has job {running.id} running", "would change a under it")
    assert (cluster.shipped_folder("n1") / "a").read_text() == "one\n"
    running.signal(signal.SIGKILL)
    wait_until(lambda: not cluster.job_processes(), "its daemon's end")
    assert ship(cluster, "./run").clean().lines == ["two"] * 3


@pytest.mark.parametrize("hosts", ["n1,n2,n3", "login,n4,n5"], ids=["separate homes", "one home"])
def test_jobs_that_ship_at_once_do_not_damage_each_other(cluster, project, hosts):
    for _ in range(2):
        cluster.sh("cd p; head -c 20M /dev/urandom >large; for n in $(seq 300); do echo $RANDOM >f$n; done").clean()
        add_up = "cat large f* | cksum"
        jobs = [cluster.start("plaunch", "-H", hosts, "--ship", "p", "sh", "-c", add_up) for _ in range(3)]
        assert [job.finish().clean().lines for job in jobs] == [cluster.sh(f"cd p; {add_up}").lines * 3] * 3


@pytest.mark.parametrize("victim", ["plaunch", "daemon"])
def test_an_interrupted_copy_leaves_no_half_written_file(cluster, project, victim):
    ship(cluster, "true", hosts="n1").clean()
    copy, before = cluster.shipped_folder("n1"), (project / "large").read_bytes()
    cluster.sh("head -c 30M /dev/urandom >p/large").clean()
    cluster.root("login", "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "8mbit", "burst", "32k", "latency", "1s")
    speed_up = cluster.undo_early(cluster.root, "login", "tc", "qdisc", "del", "dev", "eth0", "root")
    job = Terminal(cluster, "plaunch", "-H", "n1", "--ship", "p", "true")
    job.expect("of 30M")
    wait_until(lambda: any(file.stat().st_size for file in copy.glob(".plaunch-part-*")), "a partial file")
    job.process.kill() if victim == "plaunch" else cluster.kill("n1", "plaunch-orted")
    speed_up()
    assert job.status() != 0
    assert (copy / "large").read_bytes() == before
    wait_until(lambda: not cluster.job_processes(), "the daemon's end")
    ship(cluster, "cmp", "large", project / "large", hosts="n1").clean()
    assert list(copy.glob(".plaunch-part-*")) == []


def test_a_full_disk_names_the_host(cluster, project):
    cluster.separate_homes("n4", size="500k")
    ship(cluster, "./run", hosts="n1,n4").fails(125, "n4 cannot write", "/large: no space left on device")
    assert list(cluster.shipped_folder("n4").glob(".plaunch-part-*")) == []
    assert ship(cluster, "--skip-bad-hosts", "./run", hosts="n4,n1").fails(0, "skipping n4").out == "one\n"


@pytest.mark.parametrize("end, status", [("true", 0), ("exit 3", 3), ("sleep 1000", 130)])
def test_collect_fetches_from_each_host_however_the_job_ends(cluster, project, shape, end, status):
    script = f"mkdir -p out/sub; hostname >out/sub/name; cp large out; ln -s large out/last; echo up; cat; {end}"
    job = cluster.start(
        "plaunch",
        *shape,
        "-H",
        "n[1-3]",
        "--stdin",
        "all",
        "--ship",
        "p",
        "--collect",
        "out/*",
        "--collect",
        "a",
        "sh",
        "-c",
        script,
    )
    job.read_lines(3)
    if status == 130:
        job.signal(signal.SIGINT)
    job.finish().fails(status)
    for host in names(3):
        assert contents(cluster.work / "collected" / host / "out") == contents(cluster.shipped_folder(host) / "out")
        assert sorted(path.name for path in (cluster.work / "collected" / host).iterdir()) == ["a", "out"]


@pytest.mark.loopback
def test_collect_keeps_earlier_results_and_says_when_it_finds_none(cluster):
    job = ["-H", "n1", "--collect", "out*", "--collect-to", "a/b", "sh", "-c"]
    for text in ("one", "two", "three"):
        cluster.plaunch(*job, f"echo {text} >out").clean()
    cluster.plaunch(*job, "rm out").fails(0, "no host has anything that matches --collect out*")
    assert {path.parent.name: path.read_text() for path in cluster.work.glob("a/b/*/out")} == {
        "n1.1": "one\n",
        "n1.2": "two\n",
        "n1.3": "three\n",
    }


def test_collect_names_what_it_cannot_fetch_and_fetches_the_rest(cluster, project):
    assert ship(cluster, "--collect", "a", "--collect-to", "/usr/x", "./run").fails(125, "cannot collect to /usr/x").out == ""
    ship(cluster, "--collect", "a", "--collect", "run", "sh", "-c", "[ $RANK != 1 ] || chmod 0 a").fails(
        125, "cannot collect from n2: cannot read"
    )
    assert sorted(path.parent.name for path in cluster.work.glob("collected/*/a")) == ["n1", "n3"]
    assert (cluster.work / "collected/n2/run").exists()
    cluster.cover("login", cluster.work / "collected", "uid=2000,size=100k")
    ship(cluster, "--collect", "large", "true", hosts="n1").fails(125, "cannot collect from n1", "no space left")
    assert list(cluster.path_on("login", cluster.work / "collected/n1").iterdir()) == []


def test_collect_logs_in_again_below_a_lost_host(cluster, project):
    job = hold(cluster, "--radix", 1, "--collect", "a", hosts="n[1-3]")
    cluster.stop_sshd("n2")
    cluster.kill("n2", "plaunch-orted")
    job.finish().fails(125, "lost n2", "cannot collect from n2")
    assert sorted(path.parent.name for path in cluster.work.glob("collected/*/a")) == ["n1", "n3"]


def test_carry_spreads_the_first_hosts_files_and_keeps_newer_ones(cluster, project, shape):
    script = """
    [ $PLAUNCH_RESTART = 1 ] && exec echo $(cat ckpt/*)
    mkdir ckpt
    [ $RANK = 0 ] && { echo saved >ckpt/a; echo old >ckpt/b; touch -d 2020-01-01 ckpt/b; } || echo own >ckpt/b
    echo up; cat; exit 1"""
    options = ["-H", "n[1-3]", "--stdin", "all", "--ship", "p", "--restarts", 1, "--carry", "ckpt/*"]
    job = cluster.start("plaunch", *shape, *options, "sh", "-c", script)
    job.read_lines(3)
    assert job.finish().ok().lines == ["saved old", "saved own", "saved own"]


def test_a_restart_runs_the_files_that_the_job_began_with(cluster, project):
    options = ["-np", 1, "--skip-bad-hosts", "--restarts", 1, "--grace", 0]
    job = cluster.start("plaunch", "-H", "n1,n2", "--ship", "p", *options, "sh", "-c", "echo $(hostname) $(cat a); cat")
    assert job.read_lines(1) == ["n1 one"]
    cluster.write("p/a", "two\n")
    cluster.kill("n1", "plaunch-orted")
    assert job.finish().ok().out == "n2 one\n"


def test_the_line_for_a_nights_run_in_a_pool_and_without(cluster, project, ctl):  # noqa: F811
    cluster.write("p/train", "mkdir -p ckpt; [ -e ckpt/a ] && exit; [ $RANK = 0 ] || exec sleep 1000; echo 1 >ckpt/a; exit 1")
    hosts = "n1 gpus=2\nn2 gpus=2\n"
    files = ["--ship", "p", "--carry", "ckpt/*", "--collect", "ckpt/*", "--restarts", 5, "--skip-bad-hosts"]
    for where in (["-hostfile", cluster.write("hosts", hosts)], ["--pool", ctl.pool(hosts).name]):
        job = ctl.detach(*where, "-pergpu", *files, "--report", "report.json", "sh", "train")
        ctl("wait", job).ok()
        assert [attempt["exit_code"] for attempt in cluster.report()["attempts"]] == [1, 0]
        assert (cluster.work / "collected/n2/ckpt/a").read_text() == "1\n"
        ship(cluster, "rm", "-rf", "ckpt").clean()


def test_a_job_holds_its_folder_between_its_runs_and_no_longer(cluster, project, ctl):  # noqa: F811
    pool = ctl.pool("n1:2\n")
    job = pool.start("-np", 1, "--ship", "p", "--restarts", 1, "--restart-delay", "1h", "false")
    job.read_until("before the restart")
    cluster.write("p/a", "two\n")
    pool.run("-np", 1, "--ship", "p", "./run").fails(125, "would change a under it")
    job.signal(signal.SIGINT)
    job.finish().fails(1)
    assert pool.run("-np", 1, "--ship", "p", "./run").clean().out == "two\n"


def test_a_host_that_cannot_read_what_is_to_be_carried_is_bad(cluster, project):
    script = "[ $PLAUNCH_RESTART = 1 ] && exec cat ckpt; hostname >ckpt; [ $RANK = 1 ] || chmod 0 ckpt; echo up; cat; exit 1"
    for options, status, lines in (([], 125, []), (["--skip-bad-hosts"], 0, ["n2", "n2"])):
        ship(cluster, "rm", "-f", "ckpt").clean()
        line = ["-H", "n[1-3]", "-np", 2, "--stdin", "all", "--ship", "p", "--restarts", 1, "--carry", "ckpt", *options]
        job = cluster.start("plaunch", *line, "sh", "-c", f"[ $RANK = 0 ] && sleep 0.1; {script}")
        job.read_lines(2)
        assert job.finish().fails(status, "n1 cannot read").lines == lines


def test_a_stopped_client_does_not_keep_its_pool_from_ending(cluster, project, ctl):  # noqa: F811
    job = ctl.pool("n1:1\n").hold(1, "--ship", "p", "--collect", "a")
    job.signal(signal.SIGSTOP)
    ctl("stop", "lab").ok()
    job.signal(signal.SIGCONT)
    job.finish().fails(143, "what is not yet collected stays on the hosts")


@pytest.mark.parametrize("ahead", ["n1", "n2"])
def test_when_rank_0s_host_comes_back_the_newest_files_win(cluster, project, ahead):
    script = f"[ $PLAUNCH_RESTART = 1 ] && exec cat ckpt; hostname >ckpt; [ $(hostname) = {ahead} ] || touch -d 2020-01-01 ckpt"
    options = ["-H", "n[1-3]", "--stdin", "all", "--ship", "p", "--restarts", 1, "--grace", 0, "--carry", "ckpt"]
    job = cluster.start("plaunch", *options, "sh", "-c", f"{script}; echo up; cat")
    job.read_lines(3)
    cluster.write("p/a", "edited\n")
    cluster.kill("n1", "plaunch-orted")
    assert job.finish().fails(0, "a has changed since this job was given").lines == [ahead] * 3


@pytest.mark.parametrize("is_back", [True, False])
def test_collect_tries_a_host_that_an_earlier_run_lost(cluster, project, is_back):
    job = hold(
        cluster, "-np", 1, "--restarts", 1, "--skip-bad-hosts", "--grace", 0, "--collect", "a", "--carry", "b", hosts="n1,n2"
    )
    if not is_back:
        cluster.stop_sshd("n1")
    cluster.kill("n1", "plaunch-orted")
    assert ("collecting nothing from n1" in job.finish().ok().err) != is_back
    assert (cluster.work / "collected/n1/a").exists() == is_back


def test_plaunchs_own_files_are_not_shipped_and_an_idle_carry_is_named(cluster, project):
    own = "--report p/report --log-file p/log --output-filename p/out --restarts 1 --carry 'chkpt/*'"
    result = cluster.sh(f"plaunch -H n1,n2 --ship p {own} sh -c '[ $PLAUNCH_RESTART = 1 ]' >p/stdout")
    result.fails(0, "nothing on n1 matches --carry chkpt/*")
    assert not {"report", "log", "out", "stdout"} & {path.name for path in cluster.shipped_folder("n1").iterdir()}
