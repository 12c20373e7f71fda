"""--detach, and the record that it leaves."""

# flake8: noqa: F811

import json
import os
import random
import re
import signal

import pytest

from cluster import wait_until
from pools import GATE, ctl  # noqa: F401
from terminal import Terminal

STORY = f"echo before; {GATE}; echo after; exit 7"


def assert_story_goes_on(ctl, job, on="login"):
    assert ctl.jobs(on=on)[job]["state"] == "running"
    ctl.open_gate()
    ctl("wait", job, on=on).fails(7, "rank 0 on n2 exited with status 7")
    assert ctl("logs", job, on=on).ok().out == "before\nafter\n"


def test_it_outlives_its_terminal(cluster, ctl):
    shell = Terminal(cluster, "bash", "--norc", "-i")
    shell.type(f"plaunch --detach -H n2 sh -c '{STORY}'; echo status=$?\n")
    (job,) = re.findall(r"([0-9a-f]{12})\r\n", shell.expect("status=0"))
    # This hangs up, and leaves a descriptor for the Terminal to close.
    with open(os.devnull) as null:
        os.dup2(null.fileno(), shell.fd)
    shell.status()
    assert_story_goes_on(ctl, job)


@pytest.mark.parametrize("terminal", ["-tt", "-T"])
def test_it_outlives_the_ssh_login_that_started_it(cluster, ctl, terminal):
    plaunch = f"XDG_STATE_HOME={ctl.state_home} {cluster.state}/plaunch/bin/plaunch"
    login = cluster.run("ssh", terminal, "n1", f"cd {cluster.work}; {plaunch} --detach -H n2 sh -c '{STORY}'").ok()
    wait_until(lambda: not cluster.processes("n1", "sshd"), "the login to end")
    assert_story_goes_on(ctl, re.search("[0-9a-f]{12}", login.out)[0], on="n1")


def test_its_output_is_whole_and_its_status_is_kept(cluster, ctl):
    generator = random.Random(1)
    out, err = generator.randbytes(20_000_000), generator.randbytes(300_000)
    job = ctl.detach("-H", "n1", "sh", "-c", f"cat {cluster.write('out', out)}; cat {cluster.write('err', err)} >&2")
    cluster.assert_nothing_left()
    for _ in range(2):
        ctl("wait", job).clean()
    cluster.sh(f"plaunch-ctl logs {job} >got-out 2>got-err").clean()
    assert (cluster.work / "got-out").read_bytes() == out and (cluster.work / "got-err").read_bytes() == err
    record = ctl.records / job
    assert json.loads((record / "job.json").read_text()).items() >= {"version": 1, "id": job, "machine": "login"}.items()
    assert json.loads((record / "report.json").read_text())["ranks"][0]["exit_code"] == 0


def test_logs_folds_each_run_as_plaunch_does(cluster, ctl):
    line = ["-H", "n1,n2", "--restarts", 1, "--keep-going", "--fold-output", "sh", "-c", "echo same; exit 1"]
    job = ctl.detach(*line)
    assert ctl("logs", "-f", job).ok().out == cluster.plaunch(*line).fails(1).out != ""


def test_a_record_with_a_damaged_status_is_still_read_and_removed(cluster, ctl):
    job = ctl.detach("-H", "n1", "echo", "kept")
    cluster.assert_nothing_left()
    (ctl.records / job / "status.json").write_text("")
    ctl("wait", job).fails(125, "status.json is damaged")
    assert ctl("logs", job).ok().out == "kept\n"
    ctl("rm", job).clean()
    assert ctl.jobs() == {}


def test_it_reads_a_file_on_stdin(cluster, ctl):
    text = "".join(f"{number}\n" for number in range(200000))
    with open(cluster.write("deck", text)) as deck:
        launch = cluster.start("plaunch", "--detach", "-H", "n1", "sh", "-c", f"{GATE}; cat", stdin=deck)
    job = launch.finish().clean().out.strip()
    ctl.open_gate()
    assert ctl("logs", "-f", job).clean().out == text


def test_it_returns_while_it_waits_in_a_pool(ctl):
    holder = ctl.pool("n1 slots=1").hold(1)
    job = ctl.detach("--pool", "lab", "hostname")
    assert ctl.jobs()[job].items() >= {"state": "waiting", "pool": "lab", "ranks": 1}.items()
    holder.finish().clean()
    assert ctl("attach", job).ok().out == "n1\n"


@pytest.mark.parametrize("line", ["-H n1 no-such-program", "-H n1 -np 2 true", "-H n1,n2 true", "--pool none true"])
def test_a_failure_before_the_start_is_reported_as_usual(cluster, ctl, line):
    cluster.stop_sshd("n2")
    usual = cluster.plaunch(*line.split())
    assert usual.status != 0 and usual.err and cluster.plaunch("--detach", *line.split()) == usual
    assert list(ctl.records.glob("*")) == [] and ctl.jobs() == {}


def test_a_full_disk_is_reported_and_what_was_written_stays_readable(cluster, ctl):
    cluster.run("mkdir", ctl.state_home).ok()
    cluster.cover("login", ctl.state_home, "size=256k,mode=700,uid=2000")
    job = ctl.detach("-H", "n1", "sh", "-c", f"{GATE}; seq 1000000; exec sleep 1000")
    ctl.open_gate()
    ctl("wait", job).fails(125, f"{job}/output: no space left on device")
    kept = ctl("logs", job).fails(0, "no space left on device").out
    assert len(kept) > 100_000 and cluster.run("seq", 1000000).out.startswith(kept)
    assert "no space left on device" in ctl("ps", job).clean().out
    refused = cluster.plaunch("--detach", "-H", "n1", "touch", "ran").fails(125, "no space left on device")
    assert refused.out == "" and not (cluster.work / "ran").exists()
    ctl("rm", job).clean()
    assert ctl.jobs() == {}


def test_killing_its_plaunch_leaves_no_rank_and_a_record_that_says_so(cluster, ctl):
    job = ctl.detach("--radix", 1, "-H", "login,n[1-2]", "sh", "-c", "echo up; exec sleep 1000")
    ctl.wait_for_lines(job, 3)
    waiter = cluster.start("plaunch-ctl", "wait", job)
    cluster.kill("login", "plaunch")
    waiter.finish().fails(125, "was killed")
    cluster.assert_nothing_left()
    assert ctl.jobs()[job].items() >= {"state": "ended", "exit_code": 125}.items()
    assert "was killed" in ctl("ps").clean().out
    assert ctl("logs", job).fails(0, "was killed").out == "up\n" * 3
    ctl("rm", job).clean()


def test_a_job_of_another_machine_is_neither_judged_nor_removed(cluster, ctl):
    job = ctl.detach("-H", "n2", "sh", "-c", STORY)
    ctl.wait_for_lines(job, 1)
    for command in ("wait", "rm", "kill", "ps", "stacks"):
        ctl(command, job, on="n1").fails(125, "was started on login, and may still be running")
    assert ctl.jobs(on="n1") == {} and ctl("logs", job, on="n1").clean().out == "before\n"
    killed = ctl.detach("-H", "n3", "sleep", 1000)
    os.kill(json.loads((ctl.records / killed / "job.json").read_text())["pid"], signal.SIGKILL)
    ctl("wait", killed).fails(125, "was killed")
    ctl("rm", killed, on="n1").fails(125, "may still be running")
    assert_story_goes_on(ctl, job)
    ctl("wait", job, on="n1").fails(7)
    ctl("rm", job, on="n1").clean()
    assert list(ctl.jobs()) == [killed]
