"""What login scripts and servers can do to a link."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import names, wait_until
from test_ssh import configure, keygen, known_hosts, launch, only_key, start_agent
from test_upload import uninstall

pytestmark = pytest.mark.ssh

either_ssh = pytest.mark.parametrize("ssh", ["auto", "system"])


def login_script(cluster, text):
    cluster.write(cluster.home / ".bashrc", text + "\n")


def end_leftovers(cluster, *commands):
    for process in cluster.processes():
        if process.name in commands:
            os.kill(process.pid, signal.SIGKILL)


def hang(cluster, host, path):
    """Mounts a FUSE file system whose server never answers."""
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs /dev/fuse")
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    mount = cluster.command(["mount", "-i", "-c", "-t", "fuse", "-o", options, "hung", path], host, "root")
    subprocess.run(**mount, pass_fds=[device], check=True)
    cluster.undo.callback(cluster.root, host, "umount", "-l", "-c", "-i", path)
    return cluster.undo_early(os.close, device)


def serve(cluster, host, port, text, forever):
    """Something other than sshd on a port of a test host."""
    script = f"""
import socket, contextlib
with socket.create_server(("", {port})) as server:
    print(flush=True)
    while True:
        with server.accept()[0] as caller, contextlib.suppress(OSError):
            caller.recv(1000)
            caller.sendall({text!r})
            while {forever}:
                caller.sendall({text!r})
"""
    cluster.start("/usr/bin/python3", "-c", script, on=host, user="root").read_lines(1)


# Like a process that waits on stdin with select, which a non-blocking descriptor does not stop.
THIEF = """
import os, select
while select.select([0], [], []):
    try:
        if not os.read(0, 3000):
            break
    except BlockingIOError:
        pass
"""

LOGIN_SCRIPTS = {
    "prints": "(trap '' PIPE; while printf 'no end' || [ -e /proc/$$ ]; do echo ok >&2; sleep 0.002; done) &",
    "prints bytes": "(while [ -e /proc/$$ ]; do head -c 9000 /dev/urandom; sleep 0.01; done) &",
    "reads": "read -r answer; read -r again; head -c 20 >/dev/null",
    "reads behind": "(cat <&0 &)",
    "reads later": "(while [ -e /proc/$$ ]; do sleep 0.02; head -c 100 >/dev/null; done) <&0 &",
    "waits to read": f"(until [ -e $GO ]; do sleep 0.02; done; exec python3 -c '{THIEF}') <&0 &",
}


@either_ssh
@pytest.mark.parametrize("habit", LOGIN_SCRIPTS)
def test_a_job_survives_its_login_script(cluster, ssh, habit):
    login_script(cluster, LOGIN_SCRIPTS[habit].replace("$GO", str(cluster.work / "go")))
    data = os.urandom(600_000)
    script = "touch go; sleep 0.2; cat >$(hostname); [ $PLAUNCH_RANK = 0 ] || cat $(hostname)"
    result = cluster.plaunch("--ssh", ssh, "--radix", 1, "-H", "n1,n2", "--stdin", "all", "sh", "-c", script, stdin=data)
    assert result.clean().raw == data
    assert (cluster.work / "n1").read_bytes() == data


@either_ssh
def test_an_upload_survives_a_login_script(cluster, ssh):
    uninstall(cluster, "n1")
    login_script(cluster, "read -r answer; sleep 0.3; (cat <&0 &); (sleep 0.05; printf ok) &")
    assert cluster.plaunch("--ssh", ssh, "-H", "n1", "hostname").clean().out == "n1\n"
    (copy,) = cluster.path_on("n1", cluster.home / ".cache/plaunch").iterdir()
    assert copy.read_bytes() == cluster.daemon.read_bytes()


@either_ssh
def test_a_process_that_holds_the_session_open_does_not_hide_a_death(cluster, ssh):
    login_script(cluster, "echo Welcome >&2; (tail -f /dev/null &)")
    job = cluster.sleepers("--ssh", ssh, "--heartbeat-timeout", 1000, hosts=1)
    cluster.kill("n1", "plaunch-orted")
    assert job.finish().fails(125).err.endswith("n1 (started from this machine): its daemon was killed by SIGKILL\n")
    end_leftovers(cluster, "tail")


def test_a_garbled_link_is_noticed_at_once(cluster):
    shell = cluster.write("shell", '#!/bin/sh\nssh "$@" | stdbuf -o0 tr "\\\\0" "?"\n', 0o755)
    options = ["--remote-shell", shell, "--heartbeat-timeout", 1000, "--launch-timeout", 1000]
    cluster.plaunch(*options, "-H", "n1", "true").fails(125, "n1", "its link is garbled")


@either_ssh
def test_each_way_in_which_a_login_runs_nothing_is_told_apart(cluster, ssh):
    login_script(cluster, "case $HOSTNAME in n1) exit 3 ;; n3) exec </dev/null ;; esac")
    cluster.configure_sshd("n2", "ForceCommand=internal-sftp")
    before = len(cluster.sshd_log("n1"))
    exits, forced, deaf = cluster.plaunch("--ssh", ssh, "-H", "n[1-3]", "true").fails(125).err.splitlines()
    assert "n1: the daemon did not start: the login exited with status 3 in silence" in exits
    assert "'exit' in a login script" in exits
    assert "n2: the daemon did not start: This service allows sftp connections only." in forced
    assert "ForceCommand" in forced
    assert "n3: its login gives commands no stdin" in deaf
    assert cluster.sshd_log("n1")[before:].count("Accepted") == 1


@either_ssh
def test_a_channel_timeout_is_named(cluster, ssh):
    login_script(cluster, "echo Welcome >&2")
    cluster.configure_sshd("n1", "ChannelTimeout=session*=2s")
    result = cluster.plaunch("--ssh", ssh, "-H", "n1", "sleep", 1000).fails(125, "lost n1", "ChannelTimeout")
    assert "Welcome" not in result.err


@either_ssh
def test_a_daemon_that_gave_up_on_its_parent_says_so(cluster, ssh):
    job = cluster.sleepers("--ssh", ssh, "--radix", 1, "--heartbeat-timeout", 2, hosts=1)
    # With both stopped, it is n1 that gives up first, as after a cut that mends in time for only one side.
    job.signal(signal.SIGSTOP)
    cluster.kill("login", "plaunch-orted", signal.SIGSTOP)
    wait_until(lambda: not cluster.processes("n1", "plaunch-guard"), "n1 to give up")
    cluster.kill("login", "plaunch-orted", signal.SIGCONT)
    job.signal(signal.SIGCONT)
    job.finish().fails(125, "lost n1", "its daemon gave up after hearing nothing for 2 s: the network was cut")


@either_ssh
def test_a_connection_that_is_reset_is_named(cluster, ssh):
    job = cluster.sleepers("--ssh", ssh, "--heartbeat-timeout", 4, hosts=1)
    mend = cluster.firewall("n1", "tcp dport 22 reject with tcp reset")
    result = job.finish().fails(125, "lost n1 (started from this machine): the connection broke: ")
    assert "reset by peer" in result.err or "Broken pipe" in result.err
    mend()


@pytest.mark.extended
def test_the_words_with_which_sshd_disconnects_are_quoted(cluster):
    cluster.configure_sshd("n1", "MaxAuthTries=1")
    only_key(cluster, keygen(cluster, "right", "-t", "ed25519"))
    cluster.plaunch("--ssh", "libssh2", "-H", "n1", "true").fails(125, "sshd said: Too many authentication failures")


@either_ssh
@pytest.mark.parametrize("text", [b"chargen\r\n" * 1000, b"x" * 9000], ids=["lines", "no line end"])
def test_a_port_that_streams_text_is_not_an_sshd(cluster, ssh, text):
    serve(cluster, "n1", 2019, text, forever=True)
    result = cluster.plaunch("--ssh", ssh, "--ssh-args", "-p 2019", "-H", "n1", "true")
    result.fails(125, "cannot reach n1: what listens on port 2019 is not an sshd")


def test_a_port_that_answers_with_something_else_is_quoted(cluster):
    serve(cluster, "n1", 2080, b"HTTP/1.1 400 Bad Request\r\n\r\n", forever=False)
    cluster.plaunch("--ssh-args", "-p 2080", "-H", "n1", "true").fails(125, "is not an sshd", "400 Bad Request")


@pytest.mark.parametrize("what", ["agent", "agent's signature", "key", "cache"])
def test_what_hangs_is_named_at_the_launch_time_out(cluster, what):
    env, path = {}, cluster.work / "agent"
    if what == "agent":
        env = start_agent(cluster, cluster.home / ".ssh/id_ed25519")
        cluster.kill("login", "ssh-agent", signal.SIGSTOP)
    elif what == "agent's signature":
        asks = cluster.write("asks", "#!/bin/sh\nexec tail -f /dev/null\n", 0o755)
        asking = {"SSH_ASKPASS": asks, "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": ":0"}
        env = start_agent(cluster, "-c", cluster.home / ".ssh/id_ed25519", agent_env=asking)
    elif what == "key":
        path = cluster.work / "key"
        os.mkfifo(path, 0o666)
        configure(cluster, f"IdentityFile {path}\n")
    else:
        uninstall(cluster, "n1")
        path = cluster.home / ".cache/plaunch"
        release = hang(cluster, "n1", path.parent)
    result = cluster.plaunch("--launch-timeout", 2, "-H", "n1", "true", env=env)
    result.fails(125, f"cannot reach n1: got no answer from {path} within 2 s")
    end_leftovers(cluster, "tail")
    if what == "cache":
        release()


@pytest.mark.extended
@either_ssh
def test_an_inner_host_whose_keys_hang_still_runs_its_rank(cluster, ssh):
    cluster.configure_sshd("n1", "PermitUserRC=no")  # or the login itself would hang
    release = hang(cluster, "n1", cluster.home / ".ssh")
    result = cluster.plaunch("--ssh", ssh, "--radix", 1, "-H", "n1,n2", "--report", "report.json", "hostname")
    assert (result.clean().lines, cluster.parents()) == (names(2), {"n1": None, "n2": None})
    release()


def test_a_key_that_another_user_owns_is_used_as_ssh_would(cluster):
    key = keygen(cluster, "key", "-t", "ed25519")
    only_key(cluster, key)
    configure(cluster, f"IdentityFile {key}\n")
    key.chmod(0o644)
    assert cluster.run("ssh", "-oBatchMode=yes", "n8", "true").status == 255
    cluster.plaunch("-H", "n7", "true").fails(125, f"{key} is ignored, since others may read it")
    os.chown(key, 2001, 2001)
    cluster.run("ssh", "n1", "true").clean()
    launch(cluster)
    assert (cluster.links(), cluster.parents()["n2"]) == ({"libssh2"}, "n1")


def test_setenv_reaches_the_login_under_libssh2(cluster):
    for host in names(2):
        cluster.configure_sshd(host, "AcceptEnv=SITE")
    configure(cluster, 'SetEnv DECLINED=1 "SITE=a b"\n')
    login_script(cluster, f'echo "$SITE:$DECLINED" >{cluster.work}/$HOSTNAME')
    launch(cluster, "--radix", 1, hosts=2)
    assert (cluster.links(), cluster.parents()["n2"]) == ({"libssh2"}, "n1")
    assert [(cluster.work / host).read_text() for host in names(2)] == ["a b:\n"] * 2


def test_libssh2_offers_only_aes_ctr_with_plain_sha2(cluster):
    cluster.configure_sshd("n1", "LogLevel=DEBUG2")
    before = len(cluster.sshd_log("n1"))
    launch(cluster, hosts=1)
    offer = cluster.sshd_log("n1")[before:].partition("peer client KEXINIT proposal")[2]
    offered = {kind: offer.partition(f"{kind} ctos: ")[2].split()[0] for kind in ("ciphers", "MACs")}
    assert offered == {"ciphers": "aes128-ctr,aes192-ctr,aes256-ctr", "MACs": "hmac-sha2-256,hmac-sha2-512"}
    cluster.configure_sshd("n1", "MACs=hmac-sha1")
    launch(cluster, hosts=1)
    assert cluster.links() == {"command"}


def watch_penalties(cluster, host, *settings):
    """Gives the host OpenSSH 10; returns the function that lists the penalties that it has logged."""
    cluster.configure_sshd(host, "LogLevel=VERBOSE", *settings, openssh10=True)
    before = len(cluster.sshd_log(host))
    return lambda: [line for line in cluster.sshd_log(host)[before:].splitlines() if "penalty" in line]


def test_a_refused_key_beside_an_accepted_rsa_key_earns_no_penalty(cluster):
    key = keygen(cluster, "rsa", "-t", "rsa", "-b", "2048")
    only_key(cluster, key)
    configure(cluster, f"IdentityFile ~/.ssh/id_ed25519\nIdentityFile {key}\n")
    penalties = [watch_penalties(cluster, host) for host in names(2)]
    for _ in range(5):
        launch(cluster, "--radix", 1, hosts=2)
        assert cluster.parents()["n2"] == "n1"
    cluster.run("ssh", "n1", "true").clean()
    assert [logged() for logged in penalties] == [[], []]


def test_an_inner_host_that_is_refused_stops_trying_before_it_is_locked_out(cluster):
    only_from_here = 'from="10.77.0.1" ' + (cluster.home / ".ssh/id_ed25519.pub").read_text()
    cluster.write(cluster.state / "authorized/tester", only_from_here)
    penalties = watch_penalties(cluster, "n2")
    for _ in range(6):
        launch(cluster, "--radix", 1, hosts=2)
    assert penalties() and not [line for line in penalties() if "activating" in line]


@pytest.mark.extended
def test_falling_back_to_system_ssh_again_and_again_locks_nobody_out(cluster):
    penalties = watch_penalties(cluster, "n1", "Ciphers=chacha20-poly1305@openssh.com")
    said = "".join(launch(cluster, hosts=1).err for _ in range(25))
    assert "libssh2 and its sshd agree on no key exchange" in said
    assert not [line for line in penalties() if "activating" in line]


@either_ssh
def test_a_cancelled_login_earns_no_penalty(cluster, ssh):
    slow = cluster.state / "slow-keys"
    slow.write_text(f"#!/bin/sh\ntouch {cluster.work}/asked; sleep 0.15; cat {cluster.state}/authorized/$1\n")
    slow.chmod(0o755)
    cluster.undo.callback(slow.unlink)
    settings = ["AuthorizedKeysFile=none", f"AuthorizedKeysCommand={slow} %u", "AuthorizedKeysCommandUser=tester"]
    penalties = watch_penalties(cluster, "n1", *settings)
    job = cluster.start("plaunch", "--ssh", ssh, "-H", "n1", "sleep", 1000)
    wait_until((cluster.work / "asked").exists, "the login")
    job.signal(signal.SIGINT)
    job.finish().fails(130)
    cluster.run("ssh", "n1", "true").clean()
    assert penalties() == []


@either_ssh
def test_a_penalty_that_is_met_is_named(cluster, ssh):
    penalties = watch_penalties(cluster, "n1", "PerSourcePenalties=authfail:10m")
    assert cluster.run("ssh", "-oBatchMode=yes", "-l", "root", "n1", "true").status == 255
    wait_until(penalties, "the penalty")
    result = cluster.plaunch("--ssh", ssh, "--launch-timeout", 1, "-H", "n1", "true")
    result.fails(125, "cannot reach n1: sshd on port 22 hung up", "penalty for failed logins (PerSourcePenalties)")
    assert ("Not allowed at this time" in result.err) == (ssh == "auto")


@either_ssh
def test_a_login_through_dropbear(cluster, ssh):
    if not Path("/usr/sbin/dropbear").exists():
        pytest.skip("needs dropbear")
    key = cluster.work / "dropbear.key"
    public = cluster.root("n1", "dropbearkey", "-t", "ed25519", "-f", key).out.partition("ssh-ed25519 ")[2].split()[0]
    known_hosts(cluster, f"[n?]:2022 ssh-ed25519 {public}")
    cluster.write(cluster.home / ".ssh/authorized_keys", (cluster.home / ".ssh/id_ed25519.pub").read_text(), 0o600)
    uninstall(cluster, "n2")
    login_script(cluster, "read -r answer; (sleep 0.1; echo ok) &")
    for host in names(2):
        server = cluster.start("dropbear", "-F", "-E", "-s", "-r", key, "-p", 2022, "-P", "pid", on=host, user="root")
        wait_until(lambda: ":2022" in cluster.root(host, "ss", "-ltn").out, "dropbear")
    launch(cluster, "--ssh", ssh, "--ssh-args", "-p 2022", "--radix", 1, hosts=2)
    assert (cluster.links(), cluster.parents()["n2"]) == ({"libssh2" if ssh == "auto" else "command"}, "n1")
    assert "from 10.77.0.2:" in server.read_until("Pubkey auth succeeded for 'tester'")[-1]


def start_kdc(cluster, hosts):
    """A realm with its KDC on n8, a key table for each of `hosts`, and a ticket for the user on the login host."""
    if not Path("/usr/sbin/krb5kdc").exists() or not Path("/etc/krb5.conf").exists():
        pytest.skip("needs a KDC, from scripts/install-deps --extended")
    settings = f"""
[libdefaults]
 default_realm = TEST
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 rdns = false
 qualify_shortname = ""
 default_keytab_name = {cluster.work}/hosts.keytab
[realms]
 TEST = {{
  kdc = n8
  database_name = {cluster.work}/principals
  key_stash_file = {cluster.work}/stash
 }}
"""
    for host in ["login", "n8", *hosts]:
        cluster.replace_file(host, "/etc/krb5.conf", settings)
    as_admin = dict(on="n8", user="root", env={"KRB5_KDC_PROFILE": "/etc/krb5.conf"})
    cluster.run("kdb5_util", "create", "-s", "-P", "master", **as_admin).ok()
    requests = ["addprinc -pw secret tester"]
    for host in hosts:
        requests += [f"addprinc -randkey host/{host}", f"ktadd -k {cluster.work}/hosts.keytab host/{host}"]
    cluster.run("kadmin.local", stdin="\n".join(requests + [""]).encode(), **as_admin).ok()
    cluster.start("krb5kdc", "-n", **as_admin)
    wait_until(lambda: ":88 " in cluster.root("n8", "ss", "-ltn").out, "the KDC")
    env = {"KRB5CCNAME": f"FILE:{cluster.work}/ticket"}
    cluster.run("kinit", "tester", stdin=b"secret\n", env=env).ok()
    return env


@pytest.mark.extended
@pytest.mark.parametrize("openssh10", [False, True], ids=["system sshd", "OpenSSH 10"])
def test_a_login_through_kerberos(cluster, openssh10):
    env = start_kdc(cluster, names(2))
    for host in names(2):
        cluster.cover(host, "/var/tmp", "mode=1777")  # for the replay cache
        cluster.configure_sshd(host, "GSSAPIAuthentication=yes", "AuthorizedKeysFile=none", openssh10=openssh10)
    configure(cluster, "GSSAPIAuthentication yes\n")
    before = {host: len(cluster.sshd_log(host)) for host in names(2)}
    for _ in range(6):
        launch(cluster, "--radix", 1, hosts=2, env=env)
        assert cluster.links() == {"command"}
    for host in names(2):
        log = cluster.sshd_log(host)[before[host] :]
        assert log.count("Accepted gssapi-with-mic for tester") == 6 and "activating" not in log
        for file in cluster.path_on(host, "/var/tmp").iterdir():
            file.unlink()
