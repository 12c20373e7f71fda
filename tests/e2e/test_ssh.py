"""Wherever ssh works: keys, configuration and trust."""

import os
import shutil

import pytest

from cluster import names, wait_until

pytestmark = pytest.mark.ssh


def keygen(cluster, name, *options):
    cluster.run("ssh-keygen", "-q", "-N", "", "-f", name, *options).clean()
    return cluster.work / name


def only_key(cluster, key):
    cluster.write(cluster.state / "authorized/tester", key.with_suffix(".pub").read_text())


def configure(cluster, text):
    cluster.write(cluster.home / ".ssh/config", text)


def known_hosts(cluster, *lines):
    return cluster.write(cluster.home / ".ssh/known_hosts", "".join(f"{line}\n" for line in lines))


def launch(cluster, *options, hosts=4, env=None):
    result = cluster.plaunch(
        "-v", "--radix", 2, *options, "-H", f"n[1-{hosts}]", "--report", "report.json", "hostname", env=env
    )
    assert result.ok().lines == names(hosts)
    return result


def start_agent(cluster, *keys, agent_env=None):
    cluster.start("ssh-agent", "-D", "-a", cluster.work / "agent", env=agent_env)
    wait_until((cluster.work / "agent").exists, "the agent")
    env = {"SSH_AUTH_SOCK": str(cluster.work / "agent")}
    cluster.run("ssh-add", *keys, env=env).ok()
    return env


@pytest.mark.parametrize("kind", ["-t ed25519", "-t ecdsa", "-t ecdsa -m PEM", "-t rsa -b 2048"])
def test_each_kind_of_user_key(cluster, kind):
    key = keygen(cluster, "key", *kind.split())
    only_key(cluster, key)
    configure(cluster, f"IdentityFile {key}\n")
    result = launch(cluster)
    needs_ssh = "rsa" in kind and os.environ.get("PLAUNCH_TEST_LIBSSH2", "1.10").startswith("1.10")
    assert cluster.links() == {"command" if needs_ssh else "libssh2"}
    assert ("cannot log in with a key of type ssh-rsa" in result.err) == needs_ssh
    assert cluster.parents()["n2"] == "n1"


def test_an_agent_with_no_key_file(cluster):
    key = keygen(cluster, "key", "-t", "ed25519")
    only_key(cluster, key)
    env = start_agent(cluster, keygen(cluster, "wrong", "-t", "ecdsa"), key)
    key.unlink()
    launch(cluster, env=env)
    # The agent is not forwarded, so no inner host can log in.
    assert (cluster.links(), set(cluster.parents().values())) == ({"libssh2"}, {None})
    configure(cluster, "IdentitiesOnly yes\n")
    cluster.plaunch("-H", "n1", "true", env=env).fails(125, "n1: the login as tester was refused")


def test_a_locked_key_points_to_ssh_add(cluster):
    key = keygen(cluster, "key", "-t", "ed25519", "-N", "secret")
    only_key(cluster, key)
    cluster.plaunch("--ssh-args", f"-i {key}", "-H", "n1", "true").fails(125, f"{key} is locked", "ssh-add")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_key_that_is_cut_short_is_named(cluster, kind):
    key = keygen(cluster, "key", "-t", kind)
    only_key(cluster, key)
    key.write_bytes(key.read_bytes()[:200])
    cluster.plaunch("--ssh-args", f"-i {key}", "-H", "n1", "true").fails(125, f"{key} is damaged")


def test_a_wrong_login_is_tried_only_a_few_times(cluster):
    before = {host: len(cluster.sshd_log(host)) for host in names(8)}
    for host in names(8, first=4):
        cluster.configure_sshd(host, "AuthorizedKeysFile=none")
    cluster.plaunch("--radix", 1, "-H", "n[1-8]", "true").fails(125, "n[4-8]: the login as tester was refused")
    tries = [cluster.sshd_log(host)[before[host] :].count("authenticating user") for host in names(8, first=4)]
    assert 1 <= min(tries) and max(tries) <= 4


def test_a_user_certificate(cluster):
    authority, key = keygen(cluster, "ca", "-t", "ed25519"), keygen(cluster, "key", "-t", "ed25519")
    cluster.run("ssh-keygen", "-q", "-s", authority, "-I", "me", "-n", "tester", f"{key}.pub").clean()
    cluster.write(cluster.state / "authorized/tester", "cert-authority " + (cluster.work / "ca.pub").read_text())
    configure(cluster, f"IdentityFile {key}\n")
    assert "using system ssh: libssh2 cannot log in with a certificate" in launch(cluster).err
    assert cluster.links() == {"command"}


def test_a_host_certificate(cluster):
    authority = keygen(cluster, "ca", "-t", "ed25519")
    for host in names(5):
        public = cluster.write(f"{host}.pub", cluster.host_key(host))
        cluster.run("ssh-keygen", "-q", "-s", authority, "-h", "-I", host, "-n", host.replace("5", "6"), public).clean()
        cluster.configure_sshd(host, f"HostCertificate={cluster.work}/{host}-cert.pub")
    known_hosts(cluster, "@cert-authority n* " + (cluster.work / "ca.pub").read_text())
    launch(cluster)
    assert cluster.parents()["n2"] == "n1"
    cluster.plaunch("--radix", 1, "-H", "n1,n5", "true").fails(125, "cannot reach n5: its host key is unknown")


def test_a_host_known_only_by_its_rsa_key(cluster):
    key = keygen(cluster, "host", "-t", "rsa", "-b", "2048")
    cluster.configure_sshd("n1", f"HostKey={key}")
    known_hosts(cluster, "n1 " + key.with_suffix(".pub").read_text())
    launch(cluster, hosts=1)
    # Only the key that is known may have been accepted.
    known_hosts(cluster, "n1 " + keygen(cluster, "another", "-t", "rsa", "-b", "2048").with_suffix(".pub").read_text())
    cluster.plaunch("-H", "n1", "true").fails(125, "cannot reach n1: its host key has changed")


def test_a_jump_host(cluster):
    for host in ("n2", "n3"):
        cluster.firewall(host, "ip saddr 10.77.0.1 drop")
    configure(cluster, "Host n2 n3\n ProxyJump n8\n")
    assert "n2: using system ssh: ProxyJump is set" in launch(cluster).err
    assert [(host["link"], host["parent"]) for host in cluster.report()["hosts"]] == [
        ("libssh2", None),
        ("command", None),
        ("command", None),
        ("libssh2", None),
    ]


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_aliases_includes_and_matches(cluster, ssh):
    cluster.configure_sshd("n2", "Port=2222")
    known_hosts(
        cluster,
        f"n1 {cluster.host_key('n1')}",
        f"[n2]:2222 {cluster.host_key('n2')}",
        f"n?,!n1,!n2 {cluster.host_key('n3')}",
    )
    included = cluster.write("more", "Host box\n HostName n2\n Port 2222\nMatch host n2\n User other\n")
    configure(cluster, f"Include {included}\nHost 3\n HostName n%h\n")
    cluster.run("ssh-keygen", "-q", "-H").ok()
    (cluster.home / ".ssh/known_hosts.old").unlink()
    result = cluster.plaunch(
        "--ssh",
        ssh,
        "--radix",
        1,
        "-H",
        "n1,3,box",
        "--report",
        "report.json",
        "sh",
        "-c",
        "echo $(hostname) $(id -un)",
    )
    assert result.clean().lines == ["n1 tester", "n2 other", "n3 tester"]
    assert cluster.parents() == {"n1": None, "3": "n1", "box": "3"}


def test_like_hosts_share_one_question_to_ssh(cluster):
    cluster.write("ssh", '#!/bin/sh\necho >>asked; exec /usr/bin/ssh "$@"\n', 0o755)
    configure(cluster, "".join(f"Host node{n}\n HostName n{n}\n User tester\n" for n in range(1, 9)))
    result = cluster.sh("PATH=$PWD:$PATH plaunch -H node[1-8] hostname")
    assert result.clean().lines == names(8)
    assert (cluster.work / "asked").read_text() == "\n"


def test_ssh_args_and_algorithm_lists(cluster):
    cluster.configure_sshd("n1", "Port=2200", "LogLevel=DEBUG1")
    result = cluster.plaunch(
        "--ssh-args",
        "-p 2200 -l other -o Ciphers=aes256-ctr -o KexAlgorithms=ecdh-sha2-nistp384",
        "-H",
        "n1",
        "--report",
        "report.json",
        "id",
        "-un",
    )
    assert (result.clean().out, cluster.links()) == ("other\n", {"libssh2"})
    assert "kex: algorithm: ecdh-sha2-nistp384" in cluster.sshd_log("n1")
    assert "cipher: aes256-ctr" in cluster.sshd_log("n1")
    cluster.plaunch("--ssh-args", "-o Bogus=1", "-H", "n1", "true").fails(125, "Bad configuration option")


def test_a_key_exchange_that_libssh2_lacks_goes_to_system_ssh(cluster):
    configure(cluster, "KexAlgorithms sntrup761x25519-sha512@openssh.com\n")
    assert "libssh2 has none of the permitted KexAlgorithms" in launch(cluster).err
    assert cluster.links() == {"command"}
    cluster.plaunch("--ssh", "libssh2", "-H", "n1", "true").fails(125, "permitted KexAlgorithms")


def test_an_ipv6_host(cluster):
    known_hosts(cluster, *[f"fd77::1:{n} {cluster.host_key(f'n{n}')}" for n in (1, 2)])
    hosts = cluster.write("hosts", "tester@[fd77::1:1]:1 port=22\nfd77::1:2 slots=1\n")
    assert cluster.plaunch("--radix", 1, "-f", hosts, "hostname").clean().lines == names(2)


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh", "fish"])
def test_each_login_shell_finds_and_receives_the_daemon(cluster, shell):
    passwd = cluster.state / "etc/passwd"
    cluster.undo.callback(passwd.write_text, passwd.read_text())
    passwd.write_text(passwd.read_text().replace("tester:/bin/bash", f"tester:/usr/bin/{shell}"))
    cluster.cover("n2", cluster.state / "plaunch")
    shutil.rmtree(cluster.home / ".cache/plaunch", ignore_errors=True)
    uploads = [line for line in launch(cluster, hosts=2).err.splitlines() if "uploading the daemon" in line]
    assert len(uploads) == 1 and "n2" in uploads[0]
    assert "uploading" not in launch(cluster, hosts=2).err


@pytest.mark.parametrize("ssh", ["auto", "system"])
@pytest.mark.parametrize("problem", ["unknown", "changed", "revoked"])
def test_an_untrusted_host_is_refused_and_sent_nothing(cluster, problem, ssh):
    key = cluster.host_key("n2")
    lines = {"unknown": [], "changed": [f"n2 {cluster.host_key('n3')}"], "revoked": [f"n2 {key}", f"@revoked * {key}"]}
    known_hosts(cluster, "not a valid line", f"n1 {cluster.host_key('n1')}", *lines[problem])
    # The inner host's own trust must not widen the user's.
    cluster.replace_file("n1", cluster.home / ".ssh/known_hosts", f"n2 {key}\n")
    configure(cluster, "")
    cluster.replace_file("n1", cluster.home / ".ssh/config", f"KnownHostsCommand /bin/echo n2 {key}\n")
    before = len(cluster.sshd_log("n2"))
    cluster.plaunch("--ssh", ssh, "--radix", 1, "-H", "n1,n2", "true").fails(
        125, "cannot reach n2: its host key", problem
    )
    assert "tester" not in cluster.sshd_log("n2")[before:]


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_accept_new_adds_keys_here_and_still_refuses_a_changed_one(cluster, ssh):
    known_hosts(cluster, f"n5 {cluster.host_key('n6')}")
    configure(cluster, "StrictHostKeyChecking accept-new\n")
    launch(cluster, "--ssh", ssh)
    for host in names(4):
        assert cluster.host_key(host) in cluster.run("ssh-keygen", "-F", host).out
    cluster.plaunch("--ssh", ssh, "-H", "n5", "true").fails(125, "n5: its host key has changed")
    lax = cluster.plaunch("--ssh", ssh, "--ssh-args", "-o StrictHostKeyChecking=no", "-H", "n5", "hostname")
    assert lax.clean().out == "n5\n"
    assert cluster.host_key("n5") not in cluster.run("ssh-keygen", "-F", "n5").out


def test_a_controlpersist_master_outlives_the_job(cluster):
    configure(cluster, f"ControlMaster auto\nControlPersist 600\nControlPath {cluster.work}/%h\n")
    assert cluster.plaunch("-H", "login,n1", "sh", "-c", "setsid sleep 99 & hostname").clean().lines == ["login", "n1"]
    cluster.run("ssh", "-O", "exit", "n1").ok()


@pytest.mark.parametrize("shell", ["ssh -x", "./agent %h --"])
def test_a_remote_shell(cluster, shell):
    cluster.write("agent", '#!/bin/bash\nexec ssh "$1" "$(printf "%q " "${@:3}")"\n', 0o755)
    launch(cluster, "--remote-shell", shell)
    assert (cluster.links(), cluster.parents()["n1"]) == ({"command"}, None)
    assert cluster.parents()["n2"] == ("n1" if shell == "ssh -x" else None)


def test_nothing_of_the_job_shows_in_a_daemons_command_line(cluster):
    job = cluster.sleepers("--ssh", "system", "--radix", 2, "-x", "TOKEN=hunter2", script="exec sleep 424242")
    others = [each.command for each in cluster.processes() if each.name not in ("plaunch", "sleep", "sh")]
    assert sum("plaunch-orted" in command for command in others) >= 14
    assert not [command for command in others if "hunter2" in command or "424242" in command]
    job.process.terminate()
    job.finish().fails(143)
