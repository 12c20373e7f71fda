"""Where we connect, as whom and what we trust, beside real ssh."""

import base64
import hmac
import os
import random
from collections import Counter

import pytest

from cluster import names

TARGETS = names(5, first=2)
# Which host, user, port and variable a login ends up with.
WHO = 'echo $(hostname) $(id -un) ${SSH_CONNECTION##* } "$FROM_SSH"'


def configure(cluster, text):
    cluster.write(cluster.home / ".ssh/config", text)


def known_hosts(cluster, *lines):
    cluster.write(cluster.home / ".ssh/known_hosts", "".join(f"{line}\n" for line in lines))


def address_of(host):
    return f"10.77.0.{int(host[1:]) + 1}"


def chain(cluster, ssh, *program, hosts=3, env=None):
    """Runs on a chain of hosts, which must not go flat."""
    result = cluster.plaunch(
        "--ssh", ssh, "--radix", 1, "-H", f"n[1-{hosts}]", "--report", "report.json", *program, env=env
    ).clean()
    assert cluster.parents() == dict(zip(names(hosts), [None] + names(hosts)))
    assert cluster.links() == {"command" if ssh == "system" else "libssh2"}
    return result.lines


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_with_no_known_hosts_file_a_new_key_is_refused(cluster, ssh):
    shared = cluster.write("shared", f"n1 {cluster.host_key('n1')}\n")
    for policy in ("accept-new", "no"):
        configure(cluster, f"UserKnownHostsFile none\nGlobalKnownHostsFile {shared}\nStrictHostKeyChecking {policy}\n")
        cluster.run("ssh", "n2", "true").fails(255, "Host key verification failed")
        cluster.plaunch("--ssh", ssh, "--radix", 1, "-H", "n1,n2", "true").fails(
            125, "cannot reach n2: its host key is unknown", "UserKnownHostsFile none"
        )
    configure(cluster, "UserKnownHostsFile /dev/null\nStrictHostKeyChecking accept-new\n")
    assert chain(cluster, ssh, "hostname") == names(3)


def test_a_key_that_cannot_be_recorded_is_named(cluster):
    locked = cluster.write("locked", "", 0o444)
    configure(cluster, f"UserKnownHostsFile {locked}\nStrictHostKeyChecking accept-new\n")
    result = cluster.plaunch("-H", "n1", "sh", "-c", "sleep 0.5; hostname").ok()
    assert result.out == "n1\n"
    assert f"cannot add the host key of n1 to {locked}: permission denied" in result.err


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_session_settings_reach_every_host_and_break_no_link(cluster, ssh):
    for host in names(3):
        cluster.configure_sshd(host, "AcceptEnv=FROM_SSH")
    configure(
        cluster,
        'SetEnv FROM_SSH="a \\"b\\" #c"\nStdinNull yes\nForkAfterAuthentication yes\nSessionType none\n'
        "RemoteCommand tmux\nRequestTTY force\nPermitLocalCommand yes\nLocalCommand touch ran\n",
    )
    assert chain(cluster, ssh, "sh", "-c", WHO) == [f'{host} tester 22 a "b" #c' for host in names(3)]
    assert not (cluster.work / "ran").exists()


@pytest.mark.parametrize("ssh", ["auto", "system"])
def test_check_host_ip_keeps_the_tree_and_refuses_as_ssh_does(cluster, ssh):
    lines = [f"{host} {cluster.host_key(host)}" for host in names(4)]
    known_hosts(cluster, *lines, f"{address_of('n4')} {cluster.host_key('n1')}")
    configure(cluster, "CheckHostIP yes\nStrictHostKeyChecking yes\n")
    assert chain(cluster, ssh, "hostname") == names(3)
    for host in names(3 if ssh == "auto" else 1):
        assert cluster.host_key(host) in cluster.run("ssh-keygen", "-F", address_of(host)).out
    cluster.plaunch("--ssh", ssh, "--radix", 1, "-H", "n1,n4", "true").fails(
        125, "cannot reach n4: its host key differs from the one known for its address"
    )


@pytest.mark.parametrize("newer", ["login", "n1"])
def test_two_releases_of_ssh_still_make_a_tree(cluster, newer):
    cluster.use_ssh10(newer)
    for host in names(3):
        cluster.configure_sshd(host, "AcceptEnv=FROM_SSH")
    # The home is shared, and 9.2 rejects the file that 10 needs.
    configure(cluster, "Match sessiontype exec\n SetEnv FROM_SSH=1%%\n" if newer == "login" else "SetEnv FROM_SSH=1%\n")
    assert chain(cluster, "system", "sh", "-c", WHO) == [f"{host} tester 22 1%" for host in names(3)]


class Fleet:
    """Hosts with several keys, two ports and a certificate, and generated files that may or may not trust them."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.authority = self.make_key("ca", "-t", "ed25519")
        self.keys = {host: [cluster.host_key(host)] for host in TARGETS}
        extra = {"n2": ["-t ecdsa", "-t rsa -b 1024"], "n3": ["-t rsa -b 2048"], "n4": [], "n5": []}
        for host in TARGETS:
            settings = ["Port=22", "Port=2222", "AcceptEnv=FROM_SSH"]
            for number, kind in enumerate(extra[host]):
                self.keys[host].append(self.make_key(f"{host}-{number}", *kind.split()))
                settings.append(f"HostKey={cluster.work}/{host}-{number}")
            if host == "n4":
                public = cluster.write("n4.pub", cluster.host_key(host))
                cluster.run("ssh-keygen", "-q", "-s", "ca", "-h", "-I", host, "-n", "n4,key-n4", public).clean()
                settings.append(f"HostCertificate={cluster.work}/n4-cert.pub")
            cluster.configure_sshd(host, *settings, *["PerSourcePenalties=no"] * cluster.has_openssh10(host))

    def make_key(self, name, *options):
        self.cluster.run("ssh-keygen", "-q", "-N", "", "-C", "", "-f", name, *options).clean()
        return (self.cluster.work / f"{name}.pub").read_text().strip()

    def block(self, rng, host, name, is_ten):
        """The lines of ssh_config for one host, and the names that known_hosts might list it under."""
        address = rng.choice([host, host, host, host.upper(), address_of(host)]) if name != host else host
        port = rng.choice([22, 22, 2222])
        settings = [f"HostName {address}", f"Port {port}"]
        spelled = [each if port == 22 else f"[{each}]:{port}" for each in (address.lower(), address_of(host))]
        listed = [spelled[0]] * 5 + [spelled[1]] * 2 + [address.lower(), name]
        if rng.random() < 0.15:
            settings.append(f"HostKeyAlias Key-{host}")
            listed += [f"key-{host}"] * 8
        for chance, choices in [
            (0.6, [f"StrictHostKeyChecking {value}" for value in ("yes", "ask", "no", "accept-new", "accept-new")]),
            (0.3, ["CheckHostIP yes"]),
            (0.2, [f"UserKnownHostsFile {path}" for path in ("none", "/dev/null", "~/absent/x ~/.ssh/known_hosts")]),
            (0.2, [f"HostKeyAlgorithms {value}" for value in ("rsa-sha2-512,ssh-ed25519", "-ssh-ed25519*", "+ssh-rsa")]),
            (0.1, ["RequiredRSASize 2048", "ExitOnForwardFailure yes", "CASignatureAlgorithms rsa-sha2-512"]),
            (0.1, [f"RevokedHostKeys {self.cluster.work}/n4.pub", f"KnownHostsCommand /bin/echo %H {self.keys[host][0]}"]),
            (0.2, ["User other", "SetEnv FROM_SSH=set", "StdinNull yes", "PubkeyAuthentication no", "IdentityFile none"]),
        ]:
            if rng.random() < chance:
                settings.append(rng.choice(choices))
        heads = [f"Host {name}", f"Host ?{name[1:]} !n1", f"Match originalhost {name}", f'Match exec "test %n = {name}"']
        heads += [f"Match sessiontype exec originalhost {name}"] * is_ten
        return "\n ".join([rng.choice(heads)] + settings), listed

    def known_line(self, rng, host, listed):
        name = rng.choice(listed)
        marker = rng.choice([""] * 12 + ["@revoked ", "@cert-authority ", "@cert-authority\t", "#"])
        key = rng.choice(self.keys[host] * 4 + [self.keys["n5"][0], self.keys["n2"][1]])
        if "@" in marker and rng.random() < 0.6:
            key = self.authority
        salt = rng.randbytes(20)
        hashed = b"|".join(map(base64.b64encode, (salt, hmac.digest(salt, name.encode(), "sha1")))).decode()
        spelled = rng.choice([name] * 3 + [f"|1|{hashed}"] * 3 + [name.upper(), f"x,?{name[1:]}", f"{name}*,!{name}"])
        return f"{marker}{spelled} {key}" + rng.choice(["", "", "", " note", "\r"])

    def generate(self, rng, is_ten):
        """Returns each host's name, and the text of each file."""
        aliases = {host: rng.choice([host, f"t{host[1:]}"]) for host in TARGETS}
        blocks, user, shared = [], [], [f"n1 {self.cluster.host_key('n1')}"]
        for host, name in aliases.items():
            block, listed = self.block(rng, host, name, is_ten)
            blocks.append(block)
            for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4])):
                rng.choice([user, user, user, shared]).append(self.known_line(rng, host, listed))
        rng.shuffle(user)
        blocks.append(f"Host *\n GlobalKnownHostsFile {self.cluster.work}/shared\n KexAlgorithms curve25519-sha256")
        ssh = self.cluster.home / ".ssh"
        files = {ssh / "config": blocks, ssh / "known_hosts": user, self.cluster.work / "shared": shared}
        return aliases, {path: "".join(f"{line}\n" for line in lines) for path, lines in files.items()}

    def logins(self, files, run):
        """What `run` prints for each host, and the hosts whose sshd let it in."""
        for path, text in files.items():
            self.cluster.write(path, text)
        before = {host: self.cluster.sshd_log(host).count("Accepted ") for host in TARGETS}
        result = run()
        (self.cluster.home / ".ssh/known_hosts.old").unlink(missing_ok=True)
        entered = {host for host in TARGETS if self.cluster.sshd_log(host).count("Accepted ") > before[host]}
        return {line.split()[0]: line for line in result.lines if not line.startswith("n1 ")}, entered, result.err

    def compare(self, seed, is_ten):
        rng = random.Random(seed)
        aliases, files = self.generate(rng, is_ten)
        loop = 'for host; do ssh -oBatchMode=yes $host "$0" </dev/null; done'
        expected, allowed, said = self.logins(files, lambda: self.cluster.run("sh", "-c", loop, WHO, *aliases.values()))
        options = ["--ssh", rng.choice(["auto", "auto", "system"]), "--radix", rng.choice([1, 1, 64]), "-v"]
        options += ["--skip-bad-hosts", "-pernode", "-H", ",".join(["n1", *aliases.values()])]
        got, entered, log = self.logins(files, lambda: self.cluster.plaunch(*options, "sh", "-c", WHO).ok())
        story = "\n".join([f"seed {seed} {options}", *files.values(), said, log])
        assert entered <= allowed, story
        # Under StrictHostKeyChecking no, ssh goes on with a key that is revoked. We need not.
        stricter = {host for host in allowed - entered if f"{aliases[host]}: its host key is revoked" in log}
        assert got == {host: line for host, line in expected.items() if host not in stricter}, story
        return Counter(both=len(entered), neither=len(TARGETS) - len(allowed), only_ssh=len(stricter))


def compare_with_ssh(cluster, release, seeds):
    if release == "10":
        cluster.use_ssh10("login")
    fleet = Fleet(cluster)
    is_ten = release == "10" or cluster.has_openssh10("login")
    counts = sum((fleet.compare(f"{release}-{seed}", is_ten) for seed in seeds), Counter())
    print(f"ssh {release}, {len(seeds)} seeds: {dict(counts)}")
    assert counts["both"] > 0 and counts["neither"] > 0


@pytest.mark.parametrize("release", ["system", "10"])
def test_plaunch_logs_in_just_where_ssh_does(cluster, release):
    compare_with_ssh(cluster, release, range(4))


@pytest.mark.extended
@pytest.mark.parametrize("release", ["system", "10"])
def test_plaunch_logs_in_just_where_ssh_does_on_many_seeds(cluster, release):
    compare_with_ssh(cluster, release, range(4, 4 + int(os.environ.get("PLAUNCH_SSH_SEEDS", 60))))
