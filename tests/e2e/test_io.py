"""Output and stdin."""

import hashlib
import json
import os
import re
import signal
from pathlib import Path

import pytest

from cluster import wait_until
from terminal import Terminal


def peak_memory(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.mark.loopback
def test_lines_stay_whole_and_in_order(cluster, shape):
    writer = cluster.write(
        "writer.py",
        """if True:
        import os, random
        rank = os.environ["PLAUNCH_RANK"]
        text = "".join(f"{rank} {i} {rank * (900000 if i == 500 else i % 300)}\\n" for i in range(5000)).encode()
        at = 0
        while at < len(text): at += os.write(1, text[at:at + random.randint(1, 9000)])""",
    )
    lines = cluster.plaunch(*shape, "-H", "n[1-4]:2", "python3", writer).clean().out.splitlines()
    for rank in "01234567":
        assert [line for line in lines if line[0] == rank] == [
            f"{rank} {i} {rank * (900000 if i == 500 else i % 300)}" for i in range(5000)
        ]
    assert len(lines) == 40000


@pytest.mark.loopback
def test_a_line_written_in_two_pieces_gets_one_tag(cluster):
    result = cluster.plaunch("-l", "-H", "n1,n2", "sh", "-c", r"printf ab; sleep 0.3; printf 'cd\r'; printf '\nend'")
    assert sorted(result.clean().out.split("\n")) == ["[0@n1] abcd\r", "[0@n1] end", "[1@n2] abcd\r", "[1@n2] end"]


@pytest.mark.loopback
def test_one_ranks_bytes_pass_straight_through(cluster):
    job = cluster.start("plaunch", "-H", "n1", "sh", "-c", "printf 'name? '; head -c 3")
    assert job.process.stdout.raw.read(6) == b"name? "
    assert job.finish(b"\0\xff\r").clean().raw == b"\0\xff\r"


@pytest.mark.loopback
def test_a_progress_bar_moves_while_the_job_runs(cluster):
    job = cluster.start("plaunch", "--stdin", "all", "-H", "n1,n2", "sh", "-c", r"printf '50%%\r'; read x")
    assert job.process.stdout.read(8) == b"50%\r50%\r"
    job.finish(b"\n").clean()


@pytest.mark.loopback
def test_streams_files_and_timestamps(cluster):
    script = ["-H", "n1,n2", "sh", "-c", "echo out$PLAUNCH_RANK; echo err$PLAUNCH_RANK >&2"]
    result = cluster.plaunch("--output-filename", "logs/run", "--timestamp-output", *script).ok()
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3} out[01]\n){2}", result.out)
    for text, expected in ((result.out, ["out0", "out1"]), (result.err, ["err0", "err1"])):
        assert sorted(line.partition(" ")[2] for line in text.splitlines()) == expected
    assert (cluster.work / "logs/run/rank.1/stderr").read_text() == "err1\n"
    assert (cluster.work / "logs/run/rank.0/stdout").read_text() == "out0\n"
    assert cluster.plaunch("--merge-stderr-to-stdout", *script).clean().lines == ["err0", "err1", "out0", "out1"]


@pytest.mark.loopback
def test_ranks_have_a_terminal_exactly_when_plaunch_does(cluster):
    ask = ["-H", "n1", "sh", "-c", "test -t 1 && echo yes || echo no"]
    assert cluster.plaunch(*ask).clean().out == "no\n"
    assert cluster.plaunch("--pty", "yes", *ask).clean().out == "yes\n"
    assert Terminal(cluster, "plaunch", *ask).expect("\n").endswith("yes\r\n")
    assert Terminal(cluster, "plaunch", "--pty", "no", *ask).expect("\n").endswith("no\r\n")


@pytest.mark.loopback
def test_a_terminal_shows_an_unfinished_line(cluster):
    terminal = Terminal(cluster, "plaunch", "-H", "n1,n2", "sh", "-c", '[ $RANK = 1 ] || { printf "name? "; read x; }')
    terminal.expect("name? ")
    terminal.type("me\n")
    assert terminal.status() == 0


@pytest.mark.loopback
def test_20_megabytes_of_stdin_reach_a_slow_rank(cluster, shape):
    data = os.urandom(20_000_000)
    slow = "[ $RANK = 3 ] || exec cat; sleep 1; dd bs=3000 status=none | sha256sum"
    result = cluster.plaunch(*shape, "-H", "n[1-4]", "--stdin", 3, "sh", "-c", slow, stdin=data)
    assert result.clean().out == f"{hashlib.sha256(data).hexdigest()}  -\n"


@pytest.mark.loopback
def test_stdin_for_all_outlasts_a_rank_that_leaves(cluster):
    script = "[ $RANK = 0 ] && exit; wc -c"
    result = cluster.plaunch("-H", "n1:2,n2", "--stdin", "all", "sh", "-c", script, stdin=b"x" * 3_000_000)
    assert result.clean().lines == ["3000000"] * 2
    assert cluster.plaunch("-H", "n1", "--stdin", "none", "wc", "-c", stdin=b"x").clean().out == "0\n"


@pytest.mark.loopback
def test_data_flows_both_ways_at_once(cluster):
    data = os.urandom(30_000_000)
    assert cluster.plaunch("-H", "n1", "cat", stdin=data).clean().raw == data


@pytest.mark.loopback
def test_a_closed_pipe_ends_the_job_quietly(cluster, shape):
    result = cluster.sh(f"plaunch {' '.join(shape)} -H n[1-4] yes | head -1; exit ${{PIPESTATUS[0]}}")
    assert (result.status, result.out, result.err) == (141, "y\n", "")


def test_a_stalled_reader_costs_no_memory_and_no_host(cluster, shape):
    job = cluster.start("plaunch", *shape, "--heartbeat-timeout", 2, "--stall-timeout", 2, "-H", "n[1-6]", "yes")
    wait_until(lambda: len(cluster.processes(name="yes")) == 6, "the ranks")
    cluster.run("sleep", 5)
    if "ASAN_OPTIONS" not in os.environ:
        assert max(peak_memory(each) for each in cluster.processes() if each.name.startswith("plaunch")) < 64 << 20
    job.signal(signal.SIGTERM)
    assert job.finish().fails(143).err == "plaunch: got SIGTERM; ending 6 ranks\n"


@pytest.mark.loopback
def test_a_full_disk_is_named(cluster, shape):
    cluster.sh(f"plaunch {' '.join(shape)} -H n[1-4] hostname >/dev/full").fails(125, "stdout: no space left on device")


@pytest.mark.loopback
def test_a_time_out_does_not_wait_for_a_blocked_reader(cluster):
    job = cluster.start("plaunch", "--timeout", 2, "--grace", 0, "-H", "n1", "yes")
    assert job.process.wait(60) == 124
    assert b"--timeout of 2 s" in job.process.stderr.read()


@pytest.mark.loopback
def test_stdin_that_ends_after_the_job_does_not_cut_the_report_short(cluster):
    job = cluster.start("plaunch", "--oversubscribe", "-np", 600, "--report", "-", "true")
    (first,) = job.read_lines(1)
    assert first.startswith('{"version"')
    job.process.stdin.close()
    assert not job.ends_within(1)
    rest = job.process.stdout.read()
    assert rest.endswith(b"}}\n")
    assert [rank["exit_code"] for rank in json.loads(first.encode() + rest)["ranks"]] == [0] * 600
