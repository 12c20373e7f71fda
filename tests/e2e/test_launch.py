"""The tree: every host once, whatever its size and shape."""

from collections import Counter

import pytest

from cluster import names
from terminal import Terminal


def launch_everywhere(cluster, count, *options, on="login"):
    result = cluster.plaunch(
        *options, "-hostfile", cluster.hostfile(count), "-pernode", "--report", "report.json", "hostname", on=on
    )
    assert result.clean().lines == sorted(names(count))
    return Counter(parent for name, parent in cluster.parents().items() if name != on)


@pytest.mark.parametrize("on", ["login", "n1"], ids=["outside", "inside"])
@pytest.mark.parametrize("flat", [False, True], ids=["tree", "flat"])
@pytest.mark.parametrize("count", [1, 64, 65, 128, 129, 266])
def test_every_host_runs_once(cluster, count, flat, on):
    children = launch_everywhere(cluster, count, *(["--no-tree-spawn"] if flat else []), on=on)
    remote = count - (on == "n1")
    assert children[None] == (remote if flat else min(remote, 64))
    assert flat or max(children.values(), default=0) <= 64


@pytest.mark.parametrize("count, radix", [(63, 1), (66, 2), (72, 3), (127, 8), (130, 300)])
def test_the_tree_has_the_asked_radix(cluster, count, radix):
    children = launch_everywhere(cluster, count, "--radix", radix)
    assert children[None] == max(children.values()) == min(radix, count)


def test_one_handshake_at_a_time(cluster):
    assert launch_everywhere(cluster, 66, "--max-concurrent", 1)[None] == 64


@pytest.mark.parametrize(
    "options, from_here",
    [("", 64), ("-mca plm_rsh_no_tree_spawn 1", 65), ("-mca plm_rsh_num_concurrent 300 -mca routed_radix 600", 65)],
)
def test_mpirun_command_lines_run_as_typed(cluster, options, from_here):
    cluster.hostfile(65)
    result = cluster.sh(
        f"plaunch -np 65 {options} -hostfile hosts_65.txt -pernode hostname", env={"PLAUNCH_OPT_REPORT": "report.json"}
    )
    assert result.clean().lines == sorted(names(65))
    assert Counter(cluster.parents().values())[None] == from_here


def test_one_rank_of_266_hosts_contacts_one(cluster):
    cluster.hostfile(266)
    result = cluster.sh(
        "plaunch -v -display-devel-map -display-allocation -mca routed_radix 600 --bind-to none"
        " -np 1 -hostfile hosts_266.txt -pernode hostname"
    ).ok()
    assert result.out == "n1\n"
    for phrase in ("266 hosts from hosts_266.txt", "1 rank on 1 host", "unbound", "n1: logging in", "n1: ready"):
        assert phrase in result.err
    assert "n2: " not in result.err


@pytest.mark.loopback
@pytest.mark.parametrize("mapping, nodes", [("slot", "00011"), ("node", "01010")])
def test_ranks_follow_the_mapping(cluster, mapping, nodes):
    result = cluster.plaunch(
        "-H",
        "n1:3,n2:2",
        "--map-by",
        mapping,
        "--report",
        "report.json",
        "sh",
        "-c",
        "echo $PLAUNCH_RANK $PLAUNCH_NODE_RANK $PLAUNCH_SIZE $PLAUNCH_NUM_NODES",
    )
    assert result.clean().lines == [f"{rank} {node} 5 2" for rank, node in enumerate(nodes)]
    assert cluster.links() == {"libssh2"}


def test_a_local_job_needs_no_ssh(cluster):
    cluster.replace_file("login", "/usr/bin/ssh", "")
    assert cluster.plaunch("-H", "localhost,login", "--report", "report.json", "hostname").clean().out == "login\n" * 2
    assert cluster.links() == {"local"}
    assert cluster.plaunch("-H", "n1", "hostname").clean().out == "n1\n"


def test_another_user_or_a_port_forces_ssh_to_this_machine(cluster):
    cluster.write(cluster.home / ".ssh/known_hosts", f"login {cluster.host_key('login')}\n")
    cluster.write("hosts", "login:1\nother@login:1\nlogin:1 port=22\n")
    result = cluster.plaunch("-f", "hosts", "--report", "report.json", "sh", "-c", "echo $PLAUNCH_RANK $USER $(id -un)")
    assert result.clean().lines == ["0 tester tester", "1 other other", "2 tester tester"]
    assert [(host["name"], host["link"]) for host in cluster.report()["hosts"]] == [
        ("login", "local"),
        ("other@login", "libssh2"),
        ("login:22", "libssh2"),
    ]


@pytest.mark.loopback
@pytest.mark.parametrize(
    "content",
    [b"n1:1\r\nn2:1\r\n", b"\xef\xbb\xbfn1:1\nn2:1", "n1:1\r\nn2:1".encode("utf-16")],
    ids=["crlf", "bom", "utf16"],
)
def test_a_hostfile_as_windows_saves_it(cluster, shape, content):
    cluster.plaunch(*shape, "-hostfile", cluster.write("hosts", content), "--report", "report.json", "true").clean()
    assert [(rank["host"], rank["exit_code"]) for rank in cluster.report()["ranks"]] == [("n1", 0), ("n2", 0)]


def test_a_hostfile_can_be_a_pipe(cluster):
    assert cluster.sh("plaunch -hostfile <(echo n2:1) hostname").clean().out == "n2\n"


@pytest.mark.loopback
def test_arguments_and_values_arrive_byte_for_byte(cluster, shape):
    words = [b"a b", b"'", b'"', b"$HOME", b"64(x2)", b"one\ntwo", b"", b"`id`;*", b"\xff\xfe", b"--version", b"-n"]
    value = b"|".join(words)
    script = 'printf "%s\\0" "$@" "$NAMED" "$FORWARDED"'
    options = [*shape, "-H", "n[1-4]", "--output-filename", "out"]
    result = cluster.plaunch(
        *options, "-x", b"NAMED=" + value, "sh", "-c", script, "sh", *words, "\\:", env={"FORWARDED": value}
    )
    result.clean()
    for rank in range(4):
        seen = (cluster.work / f"out/rank.{rank}/stdout").read_bytes()
        assert seen.split(b"\0") == words + [b":", value, value, b""]


def test_a_dry_run_predicts_the_tree_and_contacts_no_host(cluster):
    options = ["--radix", 2, "-hostfile", cluster.hostfile(7), "-pernode", "--report", "report.json", "true"]
    before = cluster.sshd_log("n1")
    assert "7 ranks on 7 hosts" in cluster.plaunch("--dry-run", *options).ok().out
    assert cluster.sshd_log("n1") == before
    planned = cluster.parents()
    assert "seconds" not in cluster.report() and "exit_code" not in cluster.report()["ranks"][0]
    assert "n1 starts n[2,4]" in cluster.plaunch("--display-tree", *options).ok().err
    assert cluster.parents() == planned


def test_a_terminal_is_told_which_hosts_are_awaited(cluster):
    restore = cluster.firewall("n3", "tcp dport 22 drop")
    terminal = Terminal(cluster, "plaunch", "--no-tree-spawn", "-H", "n[1-3]", "true")
    terminal.expect("2 of 3 hosts ready; waiting for n3")
    restore()
    assert terminal.status() == 0


def test_the_installed_tree_can_be_moved(cluster):
    result = cluster.sh(
        f"cp -r {cluster.state}/plaunch 'moved here' && 'moved here'/bin/plaunch -H n1 sh -c"
        " 'readlink /proc/$PPID/exe'"
    )
    assert result.clean().out == f"{cluster.work}/moved here/libexec/plaunch/plaunch-orted\n"


@pytest.mark.loopback
@pytest.mark.parametrize(
    "arguments, phrase",
    [
        (["--radx", "2", "true"], "did you mean --radix?"),
        (["-np", "4000", "true"], "4000 ranks do not fit in"),
        (["-np", "8", "-pernode", "-H", "n[1-4]", "true"], "8 ranks do not fit at 1 a host"),
        (["-H", "n[1-99999999999]", "true"], "limit of 1,000,000 hosts"),
        (["-hostfile", "absent", "true"], "cannot read the hostfile absent: no such file"),
        (["--stdin", "7", "-np", "1", "true"], "--stdin 7 names no rank"),
    ],
)
def test_bad_input_is_refused_by_name(cluster, arguments, phrase):
    result = cluster.plaunch(*arguments).fails(125, phrase)
    assert result.out == "" and len(result.err.splitlines()) == 1


@pytest.mark.loopback
def test_the_report_is_written_on_failure_too(cluster):
    result = cluster.plaunch("--report", "report.json", "-hostfile", cluster.write("hosts", "n1 slot=2"), "true")
    result.fails(125, "hosts:1: unknown word 'slot'; did you mean slots=?")
    assert cluster.report()["exit_code"] == 125
    assert result.err == f"plaunch: {cluster.report()['error']}\n"
    cluster.plaunch("--report", "report.json", "-np", "x", "true").fails(125)
    assert cluster.report()["error"].startswith("-np: 'x' is not")


@pytest.mark.loopback
def test_an_error_after_the_head_daemon_is_up_keeps_its_message(cluster):
    cluster.sh("plaunch -hostfile <(sleep 0.5; echo n1 bogus) true").fails(125, "unknown word 'bogus'")


def test_the_hosts_share_no_temporary_folder(cluster):
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        devices = {cluster.path_on(host, folder).stat().st_dev for host in ("login", "n1", "n2")}
        assert len(devices) == 3, folder
