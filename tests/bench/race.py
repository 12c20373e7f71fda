"""Times commands against each other: interleaved, checked, and reported as medians."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

# Open MPI 5 sometimes hangs with no fault.
TIME_LIMIT = 60
COUNTED = {"processes and threads": "processes", "switches": "ctxt", "page faults": "pgfault"}


@dataclass
class Runner:
    name: str
    argv: list
    check: Callable  # given the output, says what is wrong with it, if anything
    env: dict = field(default_factory=dict)
    around: Callable = contextlib.nullcontext
    most_runs: int = 1000
    time_limit: int = TIME_LIMIT
    times: list = field(default_factory=list)
    counts: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    @property
    def is_ours(self):
        return any(Path(str(word)).name == "plaunch" for word in self.argv)


def has_lines(expected):
    return lambda output: None if sorted(output.decode().splitlines()) == sorted(expected) else "wrong output"


def machine_counts():
    """The whole machine's, so that sshd's share is in them."""
    text = Path("/proc/stat").read_text() + Path("/proc/vmstat").read_text()
    return [int(re.search(rf"^{key} (\d+)", text, re.M)[1]) for key in COUNTED.values()]


def time_once(cluster, runner):
    """Enters the login host first, so that only the command itself is timed."""
    output = cluster.work / "output"
    command = cluster.command(
        ["sh", "-c", 'echo >&2; read go; exec "$@" </dev/null 2>errors', "sh", *runner.argv], env=runner.env
    )
    with runner.around(), output.open("wb") as out, subprocess.Popen(
        **command, stdin=subprocess.PIPE, stdout=out, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stderr.readline()
        wait_for_quiet()
        watchdog = threading.Timer(runner.time_limit, os.killpg, (process.pid, signal.SIGKILL))
        watchdog.start()
        before = machine_counts()
        began = time.perf_counter()
        process.stdin.close()
        process.wait()
        took = time.perf_counter() - began
        counts = [after - start for start, after in zip(before, machine_counts())]
        watchdog.cancel()
    if process.returncode == 0:
        fault = runner.check(output.read_bytes())
    else:
        fault = f"did not end in {runner.time_limit} s" if took >= runner.time_limit else f"exit status {process.returncode}"
        cluster.kill_leftovers()
    if fault:
        runner.faults.append(fault)
    else:
        runner.times.append(took)
        runner.counts.append(counts)


def wait_for_quiet():
    """What one launcher leaves to finish must not be charged to the next."""
    for _ in range(200):
        with open("/proc/loadavg") as load:
            if load.read().split()[3].startswith("1/"):
                return
        time.sleep(0.01)


def race(cluster, title, runners, rounds):
    print(f"\n{title}", flush=True)
    for round_ in range(rounds):
        for runner in runners:
            # One that hangs is not given a second minute.
            if round_ < runner.most_runs and f"did not end in {TIME_LIMIT} s" not in runner.faults:
                time_once(cluster, runner)
    medians = {runner.name: statistics.median(runner.times) for runner in runners if runner.times}
    for runner in runners:
        line = f"  {runner.name:<28}"
        if runner.times:
            line += f"{medians[runner.name]:9.4f} s"
            line += f"  ({len(runner.times)} runs, {min(runner.times):.4f} to {max(runner.times):.4f})"
            counts = (statistics.median_low(each) for each in zip(*runner.counts))
            line += "  " + ", ".join(f"{count:,} {what}" for count, what in zip(counts, COUNTED))
        print(line + "".join(f"  [{runner.faults.count(fault)} {fault}]" for fault in sorted(set(runner.faults))), flush=True)
    # A peer's faults are only shown. Ours must not hide behind the runs that went well.
    assert not any(runner.faults for runner in runners if runner.is_ours)
    return medians


def judge(what, value, at_most=None, at_least=None):
    if value is None:
        return print(f"  target  {what}: not measured")
    met = value <= at_most if at_least is None else value >= at_least
    bound = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
    print(f"  target  {what}: {value:.3g}, {bound}: {'met' if met else 'MISSED'}", flush=True)


def ratio(medians, first, second):
    return medians[first] / medians[second] if first in medians and second in medians else None
