"""The manual's console blocks print what they show. Each section runs in a new shell, with the files of its page."""

import pytest

from cluster import TOOLS, wait_until
from manual import GUIDE, ROOT
from pools import ctl  # noqa: F401
from transcripts import assert_as_shown, save_files, sections, start_typing, steps_of

FRAMEWORKS = TOOLS / "frameworks/bin"
TROUBLESHOOTING = (ROOT / "man" / GUIDE).read_text().partition("\n# TROUBLESHOOTING\n")[2]
MESSAGES = [line.removeprefix("## ") for line in TROUBLESHOOTING.splitlines() if line.startswith("## ")]
WARNINGS = ["ranks there start in the home folder"]
# test_manual_install.py has the packages.
ARCHIVE = "From the archive"


def use_pytorch(cluster):
    if not (FRAMEWORKS / "python3").exists():
        pytest.skip("needs PyTorch, which scripts/install-deps takes from conda-forge")
    cluster.login_environment["TORCHINDUCTOR_CACHE_DIR"] = str(cluster.work / "cache")
    cluster.login_environment["PATH"] = f"{FRAMEWORKS}:{cluster.login_environment['PATH']}"


def know_n2_by(cluster, key):
    lines = [f"n1 {cluster.host_key('n1')}\n"] + ([f"n2 {key}\n"] if key else [])
    cluster.write(cluster.home / ".ssh/known_hosts", "".join(lines))


def lock_the_key(cluster):
    key = cluster.home / ".ssh/id_ed25519"
    # Written over itself, so that it comes back after the test.
    cluster.write(key, key.read_bytes(), 0o600)
    cluster.run("ssh-keygen", "-q", "-p", "-N", "a passphrase", "-f", key).ok()


# The state of the hosts that a section speaks of.
SETUPS = {
    "Starting PyTorch": use_pytorch,
    "Surviving a failure": lambda cluster: cluster.separate_homes("n1", "n2"),
    "connection refused": lambda cluster: cluster.stop_sshd("n2"),
    "timed out": lambda cluster: cluster.firewall("n2", "drop"),
    "its host key is unknown": lambda cluster: know_n2_by(cluster, None),
    "its host key has changed": lambda cluster: know_n2_by(cluster, cluster.host_key("n1")),
    "was refused": lambda cluster: cluster.configure_sshd("n2", "AuthorizedKeysFile=/dev/null"),
    "is locked with a passphrase": lock_the_key,
    "the daemon did not start": lambda cluster: cluster.configure_sshd("n2", "ForceCommand=echo account disabled >&2"),
    # Declared, so that this also holds where the tests run on a machine with GPUs.
    "-pergpu finds no host": lambda cluster: cluster.write("hosts.txt", "n1 gpus=0\nn2 gpus=0\n"),
    "may open only": lambda cluster: cluster.write(cluster.home / ".bashrc", "ulimit -n 64\n"),
}


@pytest.fixture
def reader(cluster, ctl):  # noqa: F811
    """The cluster, with plaunch in /usr/local, Open MPI's as the mpicc, and no job on record."""
    cluster.mount("login", "--bind", cluster.state / "plaunch", "/usr/local")
    cluster.sh("mkdir .bin && printf '#!/bin/sh\nexec mpicc.openmpi \"$@\"\n' >.bin/mpicc && chmod +x .bin/mpicc").clean()
    cluster.login_environment["PATH"] = f"{cluster.work}/.bin:{cluster.login_environment['PATH']}"
    return cluster


def examples():
    return [
        pytest.param(section, id=str(section), marks=[pytest.mark.extended] if section.heading == "Starting PyTorch" else [])
        for section in sections()
        if section.heading not in [*MESSAGES, ARCHIVE]
    ]


def prepare(cluster, section):
    save_files(cluster, section.page)
    if setup := SETUPS.get(section.heading):
        setup(cluster)


@pytest.mark.parametrize("section", examples())
def test_an_example_prints_what_is_shown(reader, section):
    prepare(reader, section)
    assert_as_shown(reader, section, start_typing(reader, section).finish())


@pytest.mark.parametrize("message", MESSAGES)
def test_a_message_is_provoked_as_shown(reader, message):
    (section,) = [each for each in sections() if each.heading == message]
    prepare(reader, section)
    shell = start_typing(reader, section)
    if message == "no heartbeat":
        wait_until(lambda: reader.processes("n2", "sleep"), "the rank")
        reader.cut("n2")
    statuses = assert_as_shown(reader, section, shell.finish(), may_fail=True)
    assert any(statuses) != (message in WARNINGS)
    lines = [line for step in steps_of(section) for line in step.output.splitlines()]
    assert any(line.startswith("plaunch: ") and message in line for line in lines)
