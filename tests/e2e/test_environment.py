"""What a rank sees."""

import pytest


def environments(cluster, *options, env=None, on="login"):
    cluster.plaunch(*options, "--output-filename", "out", "env", "-0", env=env, on=on).clean()
    files = sorted(cluster.work.glob("out/rank.*/stdout"))
    return [dict(entry.split("=", 1) for entry in file.read_text().split("\0") if entry) for file in files]


def test_every_dialect_of_rank_variables(cluster):
    seen = environments(cluster, "-H", "n1:1,n2:2")
    expected = {
        "PLAUNCH_RANK": "2",
        "PLAUNCH_SIZE": "3",
        "PLAUNCH_LOCAL_RANK": "1",
        "PLAUNCH_LOCAL_SIZE": "2",
        "PLAUNCH_NODE_RANK": "1",
        "PLAUNCH_NUM_NODES": "2",
        "PLAUNCH_RESTART": "0",
        "OMPI_COMM_WORLD_RANK": "2",
        "OMPI_COMM_WORLD_SIZE": "3",
        "OMPI_COMM_WORLD_LOCAL_RANK": "1",
        "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
        "OMPI_COMM_WORLD_NODE_RANK": "1",
        "MPI_LOCALRANKID": "1",
        "MPI_LOCALNRANKS": "2",
        "PMI_RANK": "2",
        "PMI_SIZE": "3",
        "RANK": "2",
        "WORLD_SIZE": "3",
        "LOCAL_RANK": "1",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_RANK": "1",
        "MASTER_ADDR": "10.77.0.2",
    }
    assert {name: seen[2].get(name) for name in expected} == expected
    assert len({(each["PLAUNCH_JOB_ID"], each["MASTER_PORT"]) for each in seen}) == 1


@pytest.mark.parametrize("hosts", ["n1,n2,n3", "login,n2,n3"])
def test_the_master_address_and_port_work(cluster, hosts):
    script = cluster.write(
        "meet.py",
        """if True:
        import os, socket, time
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            server = socket.socket(); server.bind(address); server.listen()
            print(sorted(server.accept()[0].recv(1) for _ in range(2)))
        else:
            while (client := socket.socket()).connect_ex(address): time.sleep(0.02)
            client.send(os.environ["RANK"].encode())""",
    )
    assert cluster.plaunch("--radix", 1, "-H", hosts, "python3", script).clean().out == "[b'1', b'2']\n"


def test_the_users_own_values_win(cluster):
    mine = {"MASTER_ADDR": "head", "MASTER_PORT": "1234", "OMP_NUM_THREADS": "7"}
    assert environments(cluster, "-H", "n1", env=mine)[0].items() >= mine.items()


def test_what_belongs_to_one_login_stays_there(cluster):
    login = {"DISPLAY": ":0", "SSH_AUTH_SOCK": "/here", "HOSTNAME": "login", "XDG_RUNTIME_DIR": "/run/user/1"}
    here, there = environments(cluster, "-H", "login,n1", env={**login, "TMPDIR": "/absent", "KEPT": "yes"})
    assert here.items() >= login.items()
    assert not there.keys() & {*login, "TMPDIR"}
    assert there["KEPT"] == "yes" and there["SSH_CONNECTION"].endswith("10.77.0.2 22")


@pytest.mark.parametrize("host", ["login", "n1"])
def test_a_clean_environment_has_only_what_is_named(cluster, host):
    (seen,) = environments(
        cluster,
        "-H",
        host,
        "--clean-env",
        "-x",
        "NAMED",
        "-genv",
        "G",
        "1",
        "-env",
        "E=2",
        "-mca",
        "btl",
        "self,tcp",
        env={"NAMED": "yes", "SECRET": "no"},
    )
    assert [seen.get(name) for name in ("NAMED", "G", "E", "OMPI_MCA_btl", "SECRET", "USER")] == [
        "yes",
        "1",
        "2",
        "self,tcp",
        None,
        "tester",
    ]


@pytest.mark.loopback
def test_each_program_has_its_own_settings(cluster):
    show = ["sh", "-c", 'echo $PLAUNCH_RANK $PLAUNCH_NODE_RANK "$A" "$B" "$PWD"']
    result = cluster.plaunch(
        "-genv",
        "A",
        "all",
        "-np",
        1,
        "-H",
        "n2",
        "-env",
        "B",
        "first",
        *show,
        ":",
        "-np",
        2,
        "-H",
        "n1,n2",
        "-x",
        "A=own",
        "-wdir",
        "/usr",
        *show,
    )
    assert result.clean().lines == [f"0 0 all first {cluster.work}", "1 0 own  /usr", "2 1 own  /usr"]


@pytest.mark.loopback
def test_the_resulting_path_finds_the_program(cluster):
    cluster.write("tool", "#!/bin/sh\necho found\n", 0o755)
    assert cluster.plaunch("-H", "n1", "-wdir", "/", "-x", f"PATH={cluster.work}", "tool").clean().out == "found\n"


def test_a_host_without_the_working_directory_uses_home(cluster):
    result = cluster.sh("mkdir /tmp/here; cd /tmp/here; plaunch -l -H login,n1,n2 pwd; rmdir /tmp/here").ok()
    assert result.lines == ["[0@login] /tmp/here", f"[1@n1] {cluster.home}", f"[2@n2] {cluster.home}"]
    assert result.err == "plaunch: /tmp/here is missing on n[1-2]; ranks there start in the home folder\n"
    cluster.plaunch("-H", "n1", "-wdir", "/absent", "pwd").fails(125, "cannot enter /absent on n1: no such file")


def test_plaunch_inside_a_rank_starts_a_job_of_its_own(cluster):
    inner = "echo $OUTER $PLAUNCH_RANK/$PLAUNCH_SIZE $RANK $MASTER_ADDR $(hostname)"
    outer = f"OUTER=$RANK plaunch -H n$((RANK + 3)),n5 sh -c '{inner}'"
    assert cluster.plaunch("-H", "n1,n2", "sh", "-c", outer).clean().lines == [
        "0 0/2 0 10.77.0.4 n3",
        "0 1/2 1 10.77.0.4 n5",
        "1 0/2 0 10.77.0.5 n4",
        "1 1/2 1 10.77.0.5 n5",
    ]


def test_variables_give_defaults_and_the_command_line_wins(cluster):
    defaults = {"PLAUNCH_OPT_TAG_OUTPUT": "1", "PLAUNCH_OPT_HOST": "n1"}
    assert cluster.plaunch("hostname", env=defaults).clean().out == "[0@n1] n1\n"
    assert cluster.plaunch("--tag-output=false", "-H", "n2", "hostname", env=defaults).clean().out == "n2\n"


def test_preloaded_files_reach_every_host_and_are_removed(cluster):
    result = cluster.sh(
        """cd /tmp; head -c 3000000 /dev/urandom >data; : >empty; md5sum <data
        printf '#!/bin/sh\\ncat $PLAUNCH_STAGE/empty $PLAUNCH_STAGE/data | md5sum' >tool; chmod +x tool
        plaunch --radix 2 -H n[1-5] -wdir / --preload data --preload empty --preload-binary ./tool
        rm data empty tool"""
    ).clean()
    assert len(result.lines) == 6 and len(set(result.lines)) == 1


def test_a_preload_that_does_not_fit_names_the_host(cluster):
    cluster.cover("n2", "/tmp", "size=64k,mode=1777")
    result = cluster.plaunch("-H", "n1,n2", "--preload", cluster.write("big", b"x" * 500000), "hostname")
    assert result.fails(125, "n2 cannot write", "no space left").out == ""


@pytest.mark.loopback
def test_what_the_user_sets_wins_inside_a_rank_too(cluster):
    inner = "OMP_NUM_THREADS=7 plaunch -np 1 -x LOCAL_RANK=5 printenv OMP_NUM_THREADS LOCAL_RANK"
    assert cluster.plaunch("-np", 1, "sh", "-c", inner).clean().out == "7\n5\n"
