"""Runs commands on the testbed as its user, and breaks its hosts in ways that are undone afterwards."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

UIDS = {"root": 0, "tester": 2000, "other": 2001}
# Only a guard against a hang: no test passes or fails on speed.
PATIENCE = 120
TOOLS = Path(os.environ.get("PLAUNCH_TEST_TOOLS", "/opt/plaunch-test-tools"))
OPENSSH10 = TOOLS / "openssh10/bin"


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE / 4
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return result


def names(count, first=1):
    return [f"n{number}" for number in range(first, count + 1)]


@dataclass
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode(errors="replace")

    @property
    def lines(self):
        return sorted(self.out.splitlines())

    def ok(self):
        assert self.status == 0, self.err
        return self

    def clean(self):
        assert (self.status, self.err) == (0, ""), self.err
        return self

    def fails(self, status, *phrases):
        assert self.status == status, self.err
        for phrase in phrases:
            assert phrase in self.err
        return self


class Running:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def read_lines(self, count, stream="stdout"):
        pipe, text = getattr(self.process, stream), b""
        while text.count(b"\n") < count:
            assert select.select([pipe], [], [], PATIENCE)[0], f"only got {text!r}"
            byte = os.read(pipe.fileno(), 1)
            assert byte, f"ended after {text!r}: {self.finish()}"
            text += byte
        return text.decode().splitlines()

    def read_until(self, phrase, stream="stderr"):
        lines = self.read_lines(1, stream)
        while phrase not in lines[-1]:
            lines += self.read_lines(1, stream)
        return lines

    def read_line_or_end(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "it neither wrote nor ended"
        return self.process.stdout.raw.readline()

    def ends_within(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def signal(self, number):
        self.process.send_signal(number)

    def finish(self, stdin=None):
        out, err = self.process.communicate(stdin, timeout=PATIENCE)
        return Result(self.process.returncode, out or b"", (err or b"").decode(errors="replace"))


@dataclass
class Process:
    pid: int
    uid: int
    name: str
    state: str
    command: str
    network: str
    parent: int


class Cluster:
    def __init__(self, state):
        self.state = state
        self.loopback = "PLAUNCH_TESTBED_LOOPBACK" in os.environ
        self.size = int(os.environ["PLAUNCH_TESTBED_HOSTS"])
        self.home = state / "home/tester"
        self.daemon = state / "plaunch/libexec/plaunch/plaunch-orted"
        self.login_environment = {"PATH": f"{state}/plaunch/bin:/usr/bin:/bin:/usr/sbin"}
        self.undo = contextlib.ExitStack()
        self.work = Path(tempfile.mkdtemp(dir=state / "work"))
        self.undo.callback(shutil.rmtree, self.work)
        self.undo.callback(shutil.rmtree, self.home / ".plaunch", ignore_errors=True)
        self.undo.callback(self.kill_leftovers)
        self._give(self.work, 0o755)

    def _give(self, path, mode):
        path.chmod(mode)
        if not self.loopback:
            os.chown(path, UIDS["tester"], UIDS["tester"])

    def needs(self, hosts):
        if hosts > self.size:
            pytest.skip(f"needs a testbed of {hosts} hosts")

    def pid_of(self, host):
        return int((self.state / "hosts" / host / "pid").read_text())

    def path_on(self, host, path):
        return Path(f"/proc/{self.pid_of(host)}/root{path}")

    def write(self, name, content, mode=0o644):
        """Writes a file of the user's; one that was there comes back after the test."""
        path = self.work / name
        if path.exists():
            self.undo.callback(path.write_bytes, path.read_bytes())
        else:
            self.undo.callback(path.unlink, missing_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self._give(path, mode)
        return str(path)

    def hostfile(self, count, suffix=""):
        self.needs(count)
        return self.write(f"hosts_{count}.txt", "".join(f"{name} {suffix}\n" for name in names(count)))

    def command(self, argv, on="login", user="tester", env=None):
        argv = [word if isinstance(word, bytes) else str(word) for word in argv]
        if self.loopback:
            return dict(args=argv, cwd=self.work, env={**os.environ, **(env or {})})
        uid = str(UIDS[user])
        enter = [shutil.which("nsenter"), "-t", str(self.pid_of(on)), "-n", "-u", "-i", "-m", f"--wdns={self.work}"]
        login = {
            "HOME": f"{self.state}/home/{user}",
            "USER": user,
            "LOGNAME": user,
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            **self.login_environment,
        }
        sanitizers = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        return dict(args=enter + ["-S", uid, "-G", uid] + argv, env={**login, **sanitizers, **(env or {})})

    def start(self, *argv, on="login", user="tester", env=None, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        process = subprocess.Popen(**self.command(argv, on, user, env), start_new_session=True, **streams)
        self.undo.callback(process.wait)
        self.undo.callback(process.kill)
        return Running(process)

    def run(self, *argv, stdin=None, **options):
        return self.start(*argv, **options).finish(stdin)

    def plaunch(self, *argv, **options):
        return self.run("plaunch", *argv, **options)

    def sh(self, line, **options):
        return self.run("bash", "-c", line, **options)

    def root(self, host, *argv):
        return self.run(*argv, on=host, user="root").ok()

    def report(self, name="report.json"):
        return json.loads((self.work / name).read_text())

    def parents(self):
        return {host["name"]: host["parent"] for host in self.report()["hosts"]}

    def links(self):
        return {host["link"] for host in self.report()["hosts"]}

    def sleepers(self, *options, hosts=6, script="exec sleep 1000"):
        """Starts a rank on each host, and returns once they all run."""
        job = self.start(
            "plaunch",
            *options,
            "-hostfile",
            self.hostfile(hosts),
            "-pernode",
            "sh",
            "-c",
            script.replace("exec ", "echo up; exec ", 1) if "echo up" not in script else script,
        )
        job.read_lines(hosts)
        return job

    def processes(self, host=None, name=None):
        """The living processes of the testbed's users."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                uid = entry.stat().st_uid
                if uid not in (UIDS["tester"], UIDS["other"]):
                    continue
                head, _, rest = (entry / "stat").read_text().rpartition(") ")
                command = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
                network = os.readlink(entry / "ns/net")
                state, parent = rest.split()[:2]
                found.append(Process(int(entry.name), uid, head.partition("(")[2], state, command, network, int(parent)))
        # Until it runs its own program, what a daemon starts has the daemon's name.
        daemons = {each.pid for each in found if each.name == "plaunch-orted"}
        found = [each for each in found if each.pid not in daemons or each.parent not in daemons]
        network = host and os.readlink(f"/proc/{self.pid_of(host)}/ns/net")
        return [
            each
            for each in found
            if each.state != "Z" and network in (None, each.network) and name in (None, each.name)
        ]

    def states(self, name):
        return [each.state for each in self.processes(name=name)]

    def kill(self, host, name, number=signal.SIGKILL):
        (process,) = self.processes(host, name)
        os.kill(process.pid, number)

    def kill_leftovers(self):
        for process in [] if self.loopback else self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)

    def job_processes(self):
        return [each for each in self.processes() if each.name not in ("sshd", "sshd-session", "ssh-agent")]

    def temporary_files(self):
        folders = [
            self.path_on(host, folder)
            for host in ["login"] + names(min(self.size, 16))
            for folder in ("/tmp", "/var/tmp", "/dev/shm")
        ]
        return [
            path
            for folder in folders
            for path in folder.iterdir()
            if not (path.name.startswith("plaunch-200") and path.is_dir())
        ]

    def assert_nothing_left(self):
        if self.loopback:
            return
        wait_until(lambda: not self.job_processes(), lambda: f"the end of {self.job_processes()}")
        assert self.remove_temporary_files() == []

    def remove_temporary_files(self):
        """Returns those that there were. Other launchers leave some."""
        left = self.temporary_files()
        for path in left:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return left

    def mount(self, host, *arguments):
        self.root(host, "mount", *arguments)
        self.undo.callback(self.root, host, "umount", "-l", arguments[-1])

    def cover(self, host, path, options="mode=755,uid=2000"):
        """Puts an empty folder of the user's over `path`, on one host."""
        self.mount(host, "-t", "tmpfs", "-o", options, "cover", path)

    def separate_homes(self, *hosts, size="50%"):
        """Gives each host an empty home of its own, with the user's keys. Returns the homes."""
        for host in hosts:
            self.cover(host, self.home, f"mode=700,uid=2000,size={size}")
            subprocess.run(["cp", "-a", self.home / ".ssh", self.path_on(host, self.home)], check=True)
        return [self.path_on(host, self.home) for host in hosts]

    def shipped_folder(self, host):
        (folder,) = self.path_on(host, self.home / ".plaunch/work").iterdir()
        return folder

    def add_program(self, name):
        """Copies a file of tests/e2e/programs to the user's folder."""
        return self.write(name, (Path(__file__).parent / "programs" / name).read_text())

    def replace_file(self, host, path, content, mode=0o644):
        self.mount(host, "--bind", self.write(f"replacement-{time.monotonic_ns()}", content, mode), path)

    def firewall(self, host, *rules):
        """Adds rules for incoming packets; returns the function that removes them."""
        table = f"t{time.monotonic_ns()}"
        self.root(
            host,
            "nft",
            f"add table inet {table}; add chain inet {table} in {{ type filter hook input priority 0; }};"
            + "".join(f"add rule inet {table} in {rule};" for rule in rules),
        )
        return self.undo_early(self.root, host, "nft", "delete", "table", "inet", table)

    def cut(self, host):
        """Takes the host off the network; returns the function that puts it back."""
        subprocess.run(["ip", "link", "set", f"v{host}", "nomaster"], check=True)
        return self.undo_early(subprocess.run, ["ip", "link", "set", f"v{host}", "master", "br0"], check=True)

    def undo_early(self, function, *arguments, **keywords):
        once = self.undo.enter_context(contextlib.ExitStack())
        once.callback(function, *arguments, **keywords)
        return once.close

    def _end_sshd(self, host):
        pid_file = self.state / "hosts" / host / "sshd.pid"
        if pid_file.exists():
            pid = int(pid_file.read_text())
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not Path(f"/proc/{pid}").exists(), "sshd to end")

    def _start_sshd(self, host, *settings, openssh10=False):
        self._end_sshd(host)
        folder = self.state / "hosts" / host
        self.root(
            host,
            OPENSSH10 / "sshd" if openssh10 or self.has_openssh10(host) else "/usr/sbin/sshd",
            "-f",
            folder / "sshd_config",
            "-E",
            folder / "sshd.log",
            *[f"-o{setting}" for setting in settings],
        )
        wait_until(lambda: (folder / "sshd.pid").exists() and (folder / "sshd.pid").read_text(), "sshd to start")

    def stop_sshd(self, host):
        """Returns the function that starts it again."""
        self._end_sshd(host)
        return self.undo_early(self._start_sshd, host)

    def configure_sshd(self, host, *settings, openssh10=False):
        if openssh10:
            self.needs_openssh10()
        self.undo.callback(self._start_sshd, host)
        self._start_sshd(host, *settings, openssh10=openssh10)

    def use_root(self, host, folder):
        """Gives the host the programs, libraries, settings and sshd of that root file system."""
        self.undo.callback(self._start_sshd, host)
        for name in ("usr", "etc"):
            self.mount(host, "--bind", "-o", "ro", folder / name, f"/{name}")
        for name in ("hosts", "passwd", "group", "nsswitch.conf"):
            self.mount(host, "--bind", self.state / "etc" / name, f"/etc/{name}")
        self._start_sshd(host)

    def needs_openssh10(self):
        if not (OPENSSH10 / "sshd").exists():
            pytest.skip("needs OpenSSH 10, which scripts/install-deps takes from conda-forge")

    def has_openssh10(self, host):
        """Whether the testbed was started with it on that host."""
        return (self.state / "hosts" / host / "openssh10").exists()

    def use_ssh10(self, host):
        """Makes OpenSSH 10 the host's ssh."""
        self.needs_openssh10()
        self.mount(host, "--bind", self.state / "etc/ssh10", "/usr/bin/ssh")

    def slurm_version(self):
        """Such as (24, 11)."""
        year, month, _ = self.run("sinfo", "--version").ok().out.split()[1].split(".", 2)
        return int(year), int(month)

    def use_task_prolog(self, script):
        """Has Slurm run this script, which starts with #!, before each task."""
        self.write(self.state / "slurm/task_prolog", script, 0o755)

    def use_grid_engine(self):
        """Makes it the batch system that the user finds."""
        folder = self.state / "grid_engine"
        if not folder.exists():
            pytest.skip("needs a testbed with --grid-engine")
        self.login_environment.update(line.split("=", 1) for line in (folder / "environment").read_text().splitlines())
        self.login_environment["PATH"] += f":{folder}/commands"
        if sbatch := shutil.which("sbatch"):
            self.replace_file("login", sbatch, "")

    def forget_penalties(self):
        """OpenSSH 10 would hold one test's refused logins against the next."""
        for host in filter(self.has_openssh10, names(self.size)):
            self._start_sshd(host)
        for host in [] if self.loopback else ["login"] + names(min(self.size, 16)):
            shutil.rmtree(self.path_on(host, "/tmp/plaunch-2000.penalties"), ignore_errors=True)

    def sshd_log(self, host):
        return (self.state / "hosts" / host / "sshd.log").read_text()

    def host_key(self, host):
        return (self.state / "hosts" / host / "key.pub").read_text().strip()
