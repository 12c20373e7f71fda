"""--show-ranks, --fold-output, --terminal and --log-file."""

# flake8: noqa: F811

import fcntl
import re
import struct
import termios
from datetime import datetime

import pytest

from cluster import wait_until
from pools import ctl  # noqa: F401
from terminal import Terminal

RULE = "-" * 16


def folded(*groups):
    return "".join(f"{RULE}\n{heading}\n{RULE}\n{text}" for heading, text in groups)


def log_entries(path):
    """Each line's time, level, source and text."""
    matches = [re.fullmatch(r"(\S+) (debug|info|warning) ([^:]+): (.*)", line) for line in path.read_text().splitlines()]
    assert matches and all(matches), path.read_text()
    return [(datetime.fromisoformat(match[1]), *match.groups()[1:]) for match in matches]


def test_show_ranks_hides_only_stdout_and_only_here(cluster):
    script = "echo out$RANK; echo err$RANK >&2; [ $RANK != 1 ]"
    options = ["--show-ranks", "0,2-3", "--keep-going", "--output-filename", "files", "-H", "n1:3,n2:2"]
    result = cluster.plaunch(*options, "sh", "-c", script).fails(1, "rank 1 on n1", *[f"err{rank}" for rank in range(5)])
    assert result.lines == ["out0", "out2", "out3"]
    assert [(cluster.work / f"files/rank.{rank}/stdout").read_text() for rank in (1, 4)] == ["out1\n", "out4\n"]


def test_a_hidden_rank_is_not_held_up(cluster):
    script = "[ $RANK = 0 ] || seq 3000000; echo done$RANK"
    assert cluster.plaunch("--show-ranks", 0, "-H", "n1,n2", "sh", "-c", script).clean().out == "done0\n"


def test_fold_output_prints_each_text_once_under_its_hosts(cluster):
    script = "echo same; [ $(hostname) = n4 ] && printf odd || echo usual"
    result = cluster.plaunch("--fold-output", "--radix", 2, "-H", "n[1-5]", "sh", "-c", script).clean()
    assert result.out == folded(("n[1-3,5]", "same\nusual\n"), ("n4", "same\nodd\n"))


def test_fold_output_names_ranks_where_a_host_differs_and_outlasts_a_failure(cluster):
    script = "echo $((RANK / 2)); echo err >&2; [ $RANK != 2 ]"
    result = cluster.plaunch("--fold-output", "--keep-going", "-H", "n1:3", "sh", "-c", script).fails(1)
    assert result.out == folded(("n1 (ranks 0-1)", "0\n"), ("n1 (rank 2)", "1\n"))
    assert result.err.splitlines().count("err") == 3


@pytest.fixture(params=["plain", "pool"])
def on_terminal(request, cluster, ctl):
    """Runs a script as rank 1 of two, with the terminal."""
    if request.param == "pool":
        ctl.pool("n[1-2] slots=1", "--radix", 1)
    hosts = ["--pool", "lab"] if request.param == "pool" else ["--radix", 1, "-H", "n1,n2"]
    return lambda script: Terminal(cluster, "plaunch", *hosts, "--terminal", 1, "sh", "-c", f"[ $RANK = 0 ] && exit; {script}")


def is_raw(terminal):
    return not termios.tcgetattr(terminal.fd)[3] & (termios.ICANON | termios.ISIG | termios.ECHO)


def test_a_terminal_rank_gets_raw_keys(on_terminal):
    terminal = on_terminal("[ -t 0 -a -t 1 -a -t 2 ] && stty raw -echo </dev/tty && echo ready && head -c 6 | od -An -tx1")
    terminal.expect("ready")
    wait_until(lambda: is_raw(terminal), "raw keys")
    terminal.type("a\x03\x04\x1a\x1c\r")
    terminal.expect("61 03 04 1a 1c 0d")
    assert terminal.status() == 0 and not is_raw(terminal)


def test_ctrl_c_and_the_window_size_reach_a_terminal_rank(on_terminal):
    terminal = on_terminal(
        "trap 'stty size' WINCH; trap 'echo caught; go=1' INT; stty size;"
        "until [ $go ]; do sleep 0.05; done; read line; echo got-$line"
    )
    terminal.expect("40 120")
    wait_until(lambda: is_raw(terminal), "raw keys")
    fcntl.ioctl(terminal.fd, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 77, 0, 0))
    terminal.expect("50 77")
    terminal.type("\x03")
    terminal.expect("caught")
    terminal.type("more\r")
    terminal.expect("got-more")
    assert terminal.status() == 0


@pytest.mark.parametrize("ending, status", [("failure", 3), ("signal", 143), ("lost host", 125)])
def test_the_terminals_modes_are_restored(cluster, ending, status):
    line = "stty -g >before; plaunch --terminal 0 -H n1 sh -c 'read x; exit 3'; s=$?; stty -g >after; exit $s"
    terminal = Terminal(cluster, "sh", "-c", line)
    wait_until(lambda: is_raw(terminal), "raw keys")
    if ending == "failure":
        terminal.type("\r")
    elif ending == "signal":
        cluster.kill("login", "plaunch", 15)
    else:
        cluster.kill("n1", "plaunch-orted")
    assert terminal.status() == status
    assert (cluster.work / "after").read_text() == (cluster.work / "before").read_text() != ""


def test_the_end_of_a_piped_stdin_reaches_a_terminal_rank_that_uses_readline(cluster):
    result = cluster.plaunch("--terminal", 0, "-H", "n1", "bash", "--norc", stdin=b"echo $((6 * 7))\n")
    assert "42" in result.ok().out


def test_the_end_of_stdin_reaches_a_terminal_rank_that_starts_after_it(cluster):
    line = ["-H", "n1:128", "--terminal", 127, "sh", "-c", "cat; echo $RANK"]
    assert sorted(map(int, cluster.plaunch(*line, stdin=b"").ok().lines)) == list(range(128))


def test_a_terminal_for_no_rank_is_refused(cluster):
    assert cluster.plaunch("--terminal", 2, "-H", "n1,n2", "hostname").fails(125, "--terminal 2 names no rank").out == ""


def test_the_log_has_times_levels_and_the_daemons_lines(cluster):
    began = datetime.now().replace(microsecond=0)
    script = "echo of-the-rank; [ $RANK = 0 ]"
    result = cluster.plaunch("--log-file", "log", "--keep-going", "--radix", 1, "-H", "n1,n2", "sh", "-c", script).fails(1)
    assert all("rank 1 on n2 exited" in line for line in result.err.splitlines())
    entries = log_entries(cluster.work / "log")
    times = [began] + [entry[0] for entry in entries] + [datetime.now()]
    assert times == sorted(times)
    assert {entry[1:3] for entry in entries} >= {("info", "plaunch"), ("debug", "daemon on n1"), ("debug", "daemon on n2")}
    assert any(level == "warning" and "rank 1 on n2 exited with status 1" in text for _, level, _, text in entries)


def test_a_pools_log_tells_of_its_jobs(cluster, ctl):
    pool = ctl.pool("n1 slots=1", "--log-file", "log")
    (job,) = pool.run("--log-file", "own", "sh", "-c", "echo $PLAUNCH_JOB_ID; exit 3").fails(3).lines
    ctl("stop", "lab").clean()
    cluster.assert_nothing_left()
    assert f"job {job} ended with status 3" in [entry[3] for entry in log_entries(cluster.work / "log")]
    assert "daemon on n1" in [entry[2] for entry in log_entries(cluster.work / "own")]


def test_a_log_that_cannot_be_written_is_reported(cluster):
    assert cluster.plaunch("--log-file", "no/log", "-H", "n1", "hostname").fails(125, "cannot write the log no/log").out == ""
    assert cluster.plaunch("--log-file", "/dev/full", "-H", "n1", "hostname").fails(125, "no space left").out == "n1\n"
