"""plaunch-ctl's commands, and its errors."""

# flake8: noqa: F811

import json
import os
import shutil
import signal

import pytest

from cluster import wait_until
from pools import GATE, SOCKETS, Pool, assert_unharmed, ctl, table  # noqa: F401
from terminal import Terminal

JOB_COMMANDS = ["ps", "top", "logs", "wait", "attach", "stacks", "kill", "rm"]
NEWER_CONTROLLER = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print("up", flush=True)
while True:
    with listener.accept()[0] as caller:
        try:
            caller.sendall(b"\\nPLAUNCH:protocol 99\\n")
            caller.recv(1)
        except OSError:
            pass
"""


def foreground(cluster, *options, script="exec cat"):
    """A plain job of one rank on n1, and its id."""
    job = cluster.start("plaunch", "-H", "n1", *options, "sh", "-c", f"echo $PLAUNCH_JOB_ID; {script}")
    return job, job.read_lines(1)[0]


def test_hosts_shows_the_free_room_of_each_pool(ctl):
    ctl("hosts").fails(0, "you have no pool")
    pool = ctl.pool("n[1-2] slots=2 cores=4 mem=4G gpus=2 example.com/license=3")
    ctl.pool("n3", name="second")
    holder = pool.hold(1, "--gpus-per-rank", 1, "--mem-per-rank", "1G", "--resource", "example.com/license=2")
    assert [list(row.values()) for row in pool.hosts().values()] == [
        ["n1", "1/2", "2/4", "3G/4G", "1/2", "example.com/license=1/3", "up"],
        ["n2", "2/2", "4/4", "4G/4G", "2/2", "example.com/license=3/3", "up"],
    ]
    both = ctl("hosts").clean().out
    assert "pool lab: 2 of 2 hosts up; 1 job running" in both and "pool second: 1 of 1 host up; 0 jobs running" in both
    assert_unharmed(holder, 1)


def test_stop_ends_a_pools_jobs_and_daemons(cluster, ctl):
    pool = ctl.pool("n[1-2] slots=1")
    running = pool.start("-np", 1, "sh", "-c", f"trap 'echo saved; exit' TERM; echo up; {GATE}")
    running.read_lines(1)
    detached, waiting = [ctl.detach("--pool", "lab", "-np", 1, "sleep", 1000) for _ in range(2)]
    ctl("stop", "lab").clean()
    assert cluster.states("sleep") == []
    assert running.finish().fails(143, "the pool lab was stopped").out == "saved\n"
    for job in (detached, waiting):
        ctl("wait", job).fails(143, "the pool lab was stopped")
    cluster.assert_nothing_left()
    assert list(ctl.sockets.glob("pool-*")) == []


def test_a_pool_keeps_its_name_until_its_ranks_have_ended(cluster, ctl):
    pool = ctl.pool("n1")
    job = pool.start("--grace", 100, "-np", 1, "sh", "-c", f"trap 'echo saving' TERM; echo up; {GATE} 2>&-")
    job.read_lines(1)
    stopping = cluster.start("plaunch-ctl", "stop", "lab")
    job.read_lines(1)
    assert "ending" in pool.summary()
    ctl("start", "lab", "-H", "n1").fails(125, "already running")
    pool.run("true").fails(125, "it is ending")
    ctl.open_gate()
    stopping.finish().clean()
    job.finish().fails(143)
    ctl("start", "lab", "-H", "n1").clean()


def test_sockets_that_are_removed_come_back(cluster, ctl):
    job = ctl.pool("n1").hold(1)
    names = {socket.name for socket in ctl.sockets.glob("[pj]*")}
    shutil.rmtree(ctl.sockets)
    wait_until(lambda: {socket.name for socket in ctl.sockets.glob("*")} == names, "the sockets")
    assert [each["pool"] for each in ctl.jobs().values()] == ["lab"]
    ctl("stop", "lab").clean()
    job.finish().fails(143)


def test_ps_lists_jobs_of_every_kind(cluster, ctl):
    assert ctl.jobs() == {}
    ended = ctl.detach("-H", "n1:2", "sh", "-c", f"{GATE}; exit 3")
    ctl.open_gate()
    ctl("wait", ended).fails(3)
    plain, plain_id = foreground(cluster)
    holder = ctl.pool("n2 slots=2").hold(2, first="echo $PLAUNCH_JOB_ID")
    waiting = ctl.detach("--pool", "lab", "-np", 1, "echo", "late")
    jobs = ctl.jobs()
    assert jobs[waiting] == dict(id=waiting, state="waiting", exit_code=None, command="echo late", pool="lab", ranks=1)
    assert [(job["id"], job["state"], job["exit_code"], job["pool"], job["ranks"]) for job in jobs.values()][:3] == [
        (ended, "ended", 3, None, 2),
        (plain_id, "running", None, None, 1),
        (holder.said[0], "running", None, "lab", 2),
    ]
    rows = table(ctl("ps").clean().out)
    assert [(row["id"], row["state"]) for row in rows] == [(job["id"], job["state"]) for job in jobs.values()]
    assert_unharmed(plain, 1)
    assert_unharmed(holder, 2)
    ctl("wait", waiting).clean()
    assert list(ctl.jobs()) == [ended, waiting]


def test_ps_shows_a_rank_that_has_only_just_ended_as_ended(cluster, ctl):
    # Rank 0 runs ps as soon as rank 1 has gone, while the daemons still hold that exit to merge it.
    ask = f"plaunch-ctl ps $PLAUNCH_JOB_ID >table; mv table seen; {GATE}"
    script = f"if [ $RANK = 1 ]; then exec echo $$ >fifo; fi; read pid <fifo; while [ -e /proc/$pid ]; do :; done; {ask}"
    cluster.sh("mkfifo fifo").clean()
    job = cluster.start("plaunch", "-H", "localhost,n1", "sh", "-c", script)
    wait_until((cluster.work / "seen").exists, "the table")
    assert table((cluster.work / "seen").read_text().partition("\n\n")[2])[1]["state"] == "exited with 0"
    ctl.open_gate()
    job.finish().clean()


def test_ps_shows_a_jobs_ranks_with_their_real_pids(cluster, ctl):
    hosts = cluster.hostfile(2, "slots=2 gpus=2")
    job = ctl.detach("-hostfile", hosts, "--gpus-per-rank", 1, "sh", "-c", f"echo $RANK $(hostname) $$; {GATE}")
    ctl.wait_for_lines(job, 4)
    truth = ctl("logs", job).lines
    for exit_code in (None, 0):
        report = json.loads(ctl("ps", job[:6], "--json").clean().out)
        assert report["exit_code"] == exit_code
        assert ["{rank} {host} {pid}".format(**rank) for rank in report["ranks"]] == truth
        rows = table(ctl("ps", job).clean().out.partition("\n\n")[2])
        assert ["{rank} {host} {pid}".format(**row) for row in rows] == truth
        assert [row["gpus"] for row in rows] == list("0101")
        assert all((row["state"] == "exited with 0") == (exit_code == 0) for row in rows)
        ctl.open_gate()
        ctl("wait", job).clean()


def test_a_stopped_job_is_listed_and_can_be_killed(cluster, ctl):
    job, job_id = foreground(cluster, script="exec sleep 1000")
    job.signal(signal.SIGTSTP)
    wait_until(lambda: cluster.states("plaunch") == ["T"], "plaunch to stop")
    listed = ctl("ps").clean().out
    assert job_id in listed and "sleep 1000" in listed and "is stopped" in listed
    ctl("kill", job_id).clean()
    job.finish().fails(143)


def test_top_when_piped_shows_last_lines_and_gpu_use_once(cluster, ctl):
    cluster.write("nvidia-smi", "#!/bin/sh\necho '00000000:3B:00.0, 87, 2048'\n", 0o755)
    env = {"PATH": f"{cluster.work}:{cluster.state}/plaunch/bin:/usr/bin"}
    script = f"echo old; printf unfinished >&2; sleep 0.2; echo step $RANK; {GATE}"
    job = ctl.detach("-H", "login,n1", "sh", "-c", script, env=env)
    ctl.wait_for_lines(job, 4)
    for named in ([], [job]):
        screen = ctl("top", *named).clean().out
        assert job in screen and "\x1b" not in screen and "GPU 0000:3b:00.0 on login: 87% 2G" in screen
        assert [row.get("last line") for row in table(screen.partition("\n\n")[2])][:2] == ["step 0", "step 1"]
    ctl.open_gate()
    ctl("wait", job).clean()


def test_top_on_a_terminal_is_live_until_q_or_the_jobs_end(cluster, ctl):
    job, job_id = foreground(cluster)
    everything, one = Terminal(cluster, "plaunch-ctl", "top"), Terminal(cluster, "plaunch-ctl", "top", job_id)
    for line in ("first-line", "second-line"):
        os.write(job.process.stdin.fileno(), f"{line}\n".encode())
        assert job_id in everything.expect(line) and job_id in one.expect(line)
    everything.type("q")
    assert everything.status() == 0
    job.finish().clean()
    assert one.status() == 0


def test_logs_follows_and_picks_ranks(cluster, ctl):
    job = ctl.detach("-H", "n1,n2", "-l", "sh", "-c", f"echo one; {GATE}; echo two; echo warning >&2")
    follower = cluster.start("plaunch-ctl", "logs", "-f", job)
    assert sorted(follower.read_lines(2)) == ["[0@n1] one", "[1@n2] one"]
    ctl.open_gate()
    assert follower.finish().ok().lines == ["[0@n1] two", "[1@n2] two"]
    picked = ctl("logs", job, "--show-ranks", 1).ok()
    assert picked.out == "[1@n2] one\n[1@n2] two\n"
    assert sorted(picked.err.splitlines()) == ["[0@n1] warning", "[1@n2] warning"]


def test_ctrl_c_leaves_an_attached_job_running(cluster, ctl):
    job = ctl.detach("-H", "n1", "sh", "-c", f"echo before; {GATE}; echo after; exit 5")
    terminal = Terminal(cluster, "plaunch-ctl", "attach", job)
    terminal.expect("before")
    terminal.type("\x03")
    assert terminal.status() == 130 and ctl.jobs()[job]["state"] == "running"
    again = cluster.start("plaunch-ctl", "attach", job)
    assert again.read_lines(1) == ["before"]
    ctl.open_gate()
    assert again.finish().fails(5, "exited with status 5").out == "after\n"


def test_a_foreground_job_can_be_attached_to_but_has_no_logs(cluster, ctl):
    job, job_id = foreground(cluster, script="until [ -e gate ]; do echo tick; sleep 0.05; done; echo last; exit 4")
    ctl("logs", job_id).fails(125, "is not detached", f"attach {job_id}")
    attached = cluster.start("plaunch-ctl", "attach", job_id)
    assert attached.read_lines(1) == ["tick"]
    ctl.open_gate()
    for each in (attached, job):
        assert each.finish().fails(4, "exited with status 4").out.endswith("last\n")


def test_a_slow_reader_of_a_foreground_job_loses_nothing(cluster, ctl):
    script = "until [ -e gate ]; do echo tick; sleep 0.05; done; seq 500000"
    job, job_id = foreground(cluster, script=script)
    attached = cluster.start("plaunch-ctl", "attach", job_id)
    attached.read_lines(1)
    ctl.open_gate()
    job.finish().clean()
    assert attached.finish().clean().raw.endswith(cluster.run("seq", 500000).raw)


def test_a_running_jobs_record_is_found_under_any_state_home(cluster, ctl):
    job = ctl.detach("-H", "n1", "sh", "-c", f"echo up; {GATE}")
    ctl.wait_for_lines(job, 1)
    assert ctl("logs", job, env={"XDG_STATE_HOME": "/tmp/elsewhere"}).clean().out == "up\n"
    ctl("kill", "-9", job).clean()
    ctl("wait", job).fails(125, "was killed")


def test_stacks_are_shown_here_and_not_in_the_jobs_output(cluster, ctl):
    job, job_id = foreground(cluster)
    wait_until(lambda: cluster.states("cat") == ["S"], "the rank to wait")
    heading, _, row, _, stack = ctl("stacks", job_id).clean().out.splitlines()
    assert heading == "1 rank running" and row.split()[:3] == ["0", "n1", "sleeping"] and "read" in stack
    assert_unharmed(job, 1)


def test_kill_sends_signals_and_rm_takes_only_ended_jobs(ctl):
    job = ctl.detach("-H", "n1,n2", "sh", "-c", f"trap 'echo got' USR1; echo up; {GATE} 2>&-")
    ctl.wait_for_lines(job, 2)
    ctl("kill", job, "-s", "USR1").clean()
    ctl.wait_for_lines(job, 4)
    ctl("kill", job, "-s", "NONE").fails(125, "NONE")
    ctl("rm", job).fails(125, "is still running")
    ctl("rm", "--force", job).fails(125, "unknown option '--force'")
    ctl("kill", job).clean()
    ctl("wait", job).fails(143, "got SIGTERM")
    assert ctl("logs", job).lines == ["got", "got", "up", "up"]
    ctl("kill", job).fails(125, "has already ended, with status 143")
    ctl("rm", "unknown", job).fails(125, "no job 'unknown'")
    assert list(ctl.records.iterdir()) == []


def test_another_user_reaches_no_pool_job_or_record(cluster, ctl):
    ctl.pool("n1")
    job = cluster.sh(f"umask 0; plaunch --pool lab --detach -np 1 sh -c 'echo private; {GATE}'").clean().out.strip()
    assert ctl.jobs(user="other") == {}
    for argv in (["plaunch", "--pool", "lab", "true"], ["plaunch-ctl", "hosts", "lab"], ["plaunch-ctl", "stop", "lab"]):
        cluster.run(*argv, user="other").fails(125, "you have no pool named lab")
    for command in JOB_COMMANDS:
        ctl(command, job, user="other").fails(125, "you have no job")
    for path in (f"{SOCKETS}/pool-lab", f"{SOCKETS}/job-{job}", ctl.records, ctl.records / job / "output"):
        cluster.run("ls", path).ok()
        assert "Permission denied" in cluster.run("ls", path, user="other").err
    ctl.open_gate()
    assert ctl("attach", job).clean().out == "private\n"


def test_unknown_names_and_a_name_that_is_taken(cluster, ctl):
    pool = ctl.pool("n1 slots=1")
    for result in (ctl("hosts", "lob"), ctl("stop", "lob"), cluster.plaunch("--pool", "lob", "true")):
        result.fails(125, "no pool named lob", "you have lab")
    for command in JOB_COMMANDS:
        ctl(command, "nothing").fails(125, "no job 'nothing'")
    ctl("sotp", "lab").fails(125, "did you mean stop?")
    ctl("start", "lab", "-H", "n2").fails(125, "a pool named lab is already running")
    assert pool.run("hostname").clean().out == "n1\n"


def test_of_several_starts_under_one_name_one_wins(cluster, ctl):
    starts = {host: cluster.start("plaunch-ctl", "start", "lab", "-H", host) for host in ("n1", "n2", "n3", "n4")}
    results = {host: start.finish() for host, start in starts.items()}
    (winner,) = [host for host, result in results.items() if "already running" not in result.err]
    assert Pool(ctl, "lab").run("hostname").clean().lines == [winner]


def test_an_ambiguous_id(ctl):
    by_start = {}
    while (job := ctl.detach("-np", 1, "true"))[0] not in by_start:
        by_start[job[0]] = job
    for command in JOB_COMMANDS:
        ctl(command, job[0]).fails(125, "is ambiguous", job, by_start[job[0]])
    ctl("wait", job[:-1]).clean()


@pytest.mark.parametrize("cure", ["start", "stop"])
def test_a_stale_socket(cluster, ctl, cure):
    pool = ctl.pool("n1")
    os.kill(pool.controller(), signal.SIGKILL)
    cluster.assert_nothing_left()
    for result in (pool.run("true"), ctl("hosts", "lab")):
        result.fails(125, f"stale socket {SOCKETS}/pool-lab")
    if cure == "stop":
        ctl("stop", "lab").fails(125, "removed its stale socket")
        ctl("hosts", "lab").fails(125, "no pool named lab")
    assert ctl.pool("n2 slots=1").run("hostname").clean().out == "n2\n"


@pytest.mark.parametrize(
    "socket, lines",
    [
        ("pool-new", ["plaunch --pool new true", "plaunch-ctl hosts new", "plaunch-ctl stop new"]),
        ("job-new", [f"plaunch-ctl {command} new" for command in ("ps", "wait", "attach", "stacks")]),
    ],
)
def test_a_newer_controller(cluster, ctl, socket, lines):
    cluster.run("mkdir", "-p", "-m", 700, SOCKETS).ok()
    stand_in = cluster.start("python3", "-c", NEWER_CONTROLLER, f"{SOCKETS}/{socket}")
    stand_in.read_lines(1)
    for line in lines:
        cluster.run(*line.split()).fails(125, "new was started by a newer plaunch (protocol 99")
    stand_in.process.kill()


def test_with_no_folder_for_sockets_only_a_plain_run_works(cluster, ctl):
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        cluster.cover("n1", folder, "mode=1777")
        cluster.root("n1", "mkdir", f"{folder}/plaunch-2000")
    assert cluster.plaunch("-H", "n1,n2", "hostname", on="n1").clean().lines == ["n1", "n2"]
    cluster.plaunch("--detach", "-H", "n2", "true", on="n1").fails(125, "cannot detach", "a folder of yours alone")
    ctl("start", "lab", "-H", "n2", on="n1").fails(125, "a folder of yours alone")
