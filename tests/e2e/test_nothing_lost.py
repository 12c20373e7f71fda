"""What ranks and their children write arrives, and plaunch spoils no file of the user's."""

import json
import signal
from pathlib import Path

import pytest

from cluster import wait_until

BUSY = "while :; do :; done"


def test_a_child_that_still_sorts_is_waited_for(cluster):
    line = "set -o pipefail; plaunch -H n1 bash -c 'seq 1500000 > >(sort -r)' | wc -l"
    assert cluster.sh(line).clean().out == "1500000\n"


def test_a_slow_reader_does_not_use_up_a_childs_grace_time(cluster):
    line = "set -o pipefail; plaunch --grace 3 -H n1 sh -c 'setsid head -c 9000000 /dev/zero &' | (sleep 4; wc -c)"
    assert cluster.sh(line).clean().out == "9000000\n"


def test_a_steady_slow_reader_does_not_either(cluster):
    sip = "import os, time; print(sum(time.sleep(0.02) or len(got) for got in iter(lambda: os.read(0, 65536), b'')))"
    job = "plaunch --grace 2 -np 1 sh -c 'head -c 16000000 /dev/zero &'"
    assert cluster.sh(f'set -o pipefail; {job} | python3 -c "{sip}"').clean().out == "16000000\n"


@pytest.mark.parametrize("kind", [[], ["--queue"]], ids=["rank", "task"])
def test_a_child_that_waits_is_heard_or_else_named(cluster, kind):
    job = [*kind, "-np", 1, "-H", "n1", "sh", "-c"]
    assert cluster.plaunch(*job, "sleep 1000 & (sleep 0.5; echo late) &").clean().out == "late\n"
    result = cluster.plaunch("--grace", 0.5, *job, "(sleep 1000; echo late) & echo $!").ok()
    assert result.err.startswith(f"plaunch: n1 had to end sh (pid {int(result.out)}), still at work")


def test_a_child_that_works_past_the_grace_time_is_named_and_an_idle_one_is_not(cluster):
    result = cluster.plaunch("--grace", 1, "-H", "n1", "sh", "-c", f"setsid sleep 1000 & {BUSY} & echo $!").ok()
    assert result.err.startswith(f"plaunch: n1 had to end sh (pid {int(result.out)}), still at work")
    assert "sleep" not in result.err and cluster.job_processes() == []


def test_ctrl_c_and_the_time_out_end_the_wait_for_children(cluster):
    job = ["--grace", "1h", "-H", "n1", "sh", "-c", f"{BUSY} & echo $$"]
    cluster.plaunch("--timeout", 2, *job).fails(124, "n1 had to end sh", "--timeout of 2 s")
    running = cluster.start("plaunch", *job)
    (rank,) = running.read_lines(1)
    wait_until(lambda: not Path(f"/proc/{rank}").exists(), "the rank to end")
    running.signal(signal.SIGINT)
    running.finish().fails(130, "got SIGINT")


def test_a_failed_ranks_last_words_get_through_its_own_filter(cluster):
    result = cluster.plaunch("-H", "n1", "bash", "-c", "exec 2> >(sleep 0.1; cat >&2); echo why >&2; exit 3")
    assert result.fails(3).err == "why\nplaunch: rank 0 on n1 exited with status 3\n"


def test_a_tasks_leftovers_are_gone_before_the_next_takes_its_seat(cluster):
    task = "pgrep -cx -u $USER sleep; sleep 1000 & seq 50000 > >(sort -rn | sed -n 1p)"
    result = cluster.sh(f"ulimit -n 128; plaunch --queue -np 4 -H n1:1 bash -c '{task}'")
    assert result.clean().out == "0\n50000\n" * 4


@pytest.mark.extended
def test_200_tasks_with_leftovers_fit_in_128_descriptors(cluster):
    line = "ulimit -n 128; plaunch --queue -np 200 -H localhost:2 sh -c 'sleep 20 & echo $PLAUNCH_RANK'"
    assert sorted(map(int, cluster.sh(line).clean().lines)) == list(range(200))


def test_a_queue_waits_when_no_process_can_be_made(cluster):
    # The daemon's threads count too, so far fewer than 40 tasks fit at once.
    # The limit is on all of a user's processes, so this is the user who has no others.
    result = cluster.sh("prlimit --nproc=30 plaunch --queue -np 60 -H localhost:40 --report - sleep 0.5", user="other")
    assert [rank["exit_code"] for rank in json.loads(result.clean().out)["ranks"]] == [0] * 60


def test_a_queue_waits_for_its_reader_and_does_not_run_out_of_descriptors(cluster):
    tasks = "plaunch --queue -np 150 -H localhost:2 head -c 100000 /dev/zero"
    assert cluster.sh(f"set -o pipefail; ulimit -n 64; {tasks} | (sleep 2; wc -c)").clean().out == "15000000\n"


def test_a_retried_tasks_late_output_has_the_tag_of_the_host_that_wrote_it(cluster):
    first = "(until [ -e again ]; do sleep 0.1; done; hostname; touch said) & exit 1"
    second = "hostname; touch again; until [ -e said ]; do sleep 0.1; done"
    task = f"[ $PLAUNCH_RANK = 1 ] && {{ touch done; exit; }}; if mkdir tried 2>&-; then {first}; else {second}; fi"
    task = task.replace("& exit 1", "& until [ -e done ]; do sleep 0.1; done; sleep 0.5; exit 1")
    queue = ["--queue", "-np", 2, "--retries", 1, "--no-sweep", "--tag-output", "-H", "n1,n2"]
    assert cluster.plaunch(*queue, "sh", "-c", task).clean().lines == ["[0@n1] n1", "[0@n2] n2"]


def test_stdin_for_all_does_not_pile_up_where_the_ranks_have_ended(cluster):
    job = cluster.start("plaunch", "--stdin", "all", "-H", "n1,n2", "sh", "-c", "[ $RANK = 0 ] || exec wc -c")
    for _ in range(100):
        job.process.stdin.write(bytes(1 << 20))
    (daemon,) = cluster.processes("n1", "plaunch-orted")
    peak = Path(f"/proc/{daemon.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    assert int(peak) < 50 << 10 or "ASAN_OPTIONS" in cluster.command([])["env"]
    assert job.finish().clean().out == f"{100 << 20}\n"


@pytest.mark.loopback
@pytest.mark.parametrize(
    "line, victim, phrase",
    [
        ("--report app", "app", "no program to run"),
        ("--report notes", "notes", "no program to run"),
        ("--report notes --bogus true", "notes", "unknown option"),
        ("--report app true", "app", "--report would write over app, which is an executable file"),
        ("--log-file app true", "app", "--log-file would write over app, which is an executable file"),
        ("-hostfile notes --report ./link true", "notes", "over ./link, which is the hostfile"),
        ("--commands notes --log-file notes", "notes", "which is the commands file"),
        ("--report notes sh notes", "notes", "which is an argument of the program"),
        ("--report notes cat < notes", "notes", "which is plaunch's stdin"),
        ("--report notes --log-file link true", "notes", "--report and --log-file both name link"),
        ("--output-filename d cat d/rank.0/stderr", "notes", "over d/rank.0/stderr, which is an argument"),
    ],
)
def test_no_output_option_spoils_an_input_or_a_program(cluster, line, victim, phrase):
    cluster.write("app", "localhost\n", 0o755)
    cluster.write("notes", "localhost\n")
    cluster.sh("ln -s notes link; mkdir -p d/rank.0; ln notes d/rank.0/stderr").clean()
    cluster.sh(f"plaunch {line}").fails(125, phrase)
    assert (cluster.work / victim).read_text() == "localhost\n"


@pytest.mark.loopback
@pytest.mark.parametrize("line", ["-np 1", "--bogus 3 true"])
def test_a_usage_error_replaces_an_older_report(cluster, line):
    cluster.plaunch("--report", "report.json", "-np", 1, "true", "report.json").clean()
    cluster.plaunch("--report", "report.json", "-np", 1, "true", "report.json").clean()
    result = cluster.plaunch("--report", "report.json", *line.split()).fails(125)
    assert result.err == f"plaunch: {cluster.report()['error']}\n"


@pytest.mark.loopback
def test_a_report_to_the_file_that_stdout_appends_to_keeps_what_is_there(cluster):
    cluster.sh("echo old > log; plaunch -np 1 --report /dev/stdout echo new >> log").clean()
    assert (cluster.work / "log").read_text().startswith('old\nnew\n{"version": 1, "exit_code": 0')


@pytest.mark.loopback
def test_only_the_files_of_surplus_ranks_are_removed(cluster):
    cluster.plaunch("--oversubscribe", "-np", 5, "--output-filename", "d", "echo", "old").clean()
    cluster.sh("cd d; mkdir kept rank.07; touch rank.3/core rank.07/stdout kept/stdout; ln -s kept rank.9").clean()
    cluster.plaunch("--oversubscribe", "-np", 2, "--output-filename", "d", "echo", "new").clean()
    assert cluster.sh("cd d; find . -mindepth 1 -printf '%P\\n'").lines == sorted(
        ["kept", "kept/stdout", "rank.07", "rank.07/stdout", "rank.3", "rank.3/core", "rank.9"]
        + [f"rank.{rank}{name}" for rank in (0, 1) for name in ("", "/stdout", "/stderr")]
    )
    assert (cluster.work / "d/rank.1/stdout").read_text() == "new\n"


@pytest.mark.loopback
def test_an_output_file_may_be_a_fifo(cluster):
    line = "mkdir -p d/rank.0; mkfifo d/rank.0/stdout; wc -l d/rank.0/stdout & plaunch -np 1 --output-filename d seq 9"
    assert cluster.sh(f"{line} >/dev/null; wait").clean().out == "9 d/rank.0/stdout\n"


@pytest.mark.loopback
@pytest.mark.parametrize(
    "line, phrase",
    [
        ("plaunch -np 1 cat < .", "cannot read stdin: is a directory"),
        ("plaunch -np 1 --report /dev/full true", "cannot write the report /dev/full: no space left"),
        ("ulimit -f 1; plaunch -np 1 --output-filename d seq 9999", "d/rank.0/stdout: file too large (ulimit -f is 1K)"),
    ],
)
def test_a_read_or_write_that_fails_is_no_clean_end(cluster, line, phrase):
    cluster.sh(line).fails(125, phrase)


@pytest.mark.loopback
def test_a_stdin_that_nohup_has_closed_is_just_empty(cluster):
    assert cluster.sh("plaunch -np 1 wc -c 0>/dev/null").clean().out == "0\n"


@pytest.mark.loopback
def test_the_shell_of_a_commands_file(cluster):
    plain = cluster.write("plain", "echo $0\nfalse &> log\n")
    result = cluster.plaunch("--commands", "plain").ok()
    assert result.out == "sh\n" and result.err.startswith("plaunch: plain:2: 'false &> log' has '&>'")
    marked = cluster.write("marked", "#!/usr/bin/env bash\r\necho $0\r\nfalse &> log\r\n")
    for arguments in (["--shell", "bash", "--commands", plain], ["--commands", marked]):
        result = cluster.plaunch(*arguments).fails(1, "1 of 2 tasks failed")
        assert result.out == "bash\n" and "--shell" not in result.err
    cluster.plaunch("--shell", "nosh", "--commands", plain).fails(127, "nosh was not found", "that --shell")
    cluster.plaunch("--shell", "bash", "true").fails(125, "--shell is for the lines of --commands")


def test_a_slow_reader_does_not_cut_a_failed_ranks_filter_off(cluster):
    line = "plaunch -H n1 bash -c 'seq 400000 | cat & exit 1' | (sleep 2; wc -l)"
    assert cluster.sh(line).out == "400000\n"


@pytest.mark.loopback
def test_a_log_in_the_file_that_stderr_goes_to_overwrites_nothing(cluster):
    cluster.sh("plaunch -np 1 --log-file /dev/stderr sh -c 'seq 300 >&2' 2> both").clean()
    lines = (cluster.work / "both").read_text().splitlines()
    assert [line for line in lines if line.isdigit()] == [str(number) for number in range(1, 301)]
    assert "found the routes" in lines[0]
