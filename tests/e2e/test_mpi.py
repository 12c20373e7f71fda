"""Unmodified MPI and PyTorch programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV, TOOLS, mpi_program, remove_shared_memory

HOSTS = "n1:3,n2:1,n3:2,n4:2"
PLACES = {"slot": "11123344", "node": "12341341"}
WRAPPERS = {
    "bare": [],
    "shell": ["sh", "-c", '"$@"; exit', "sh"],
    "python": ["python3", "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"],
}


def expected_reports(places, programs=None):
    size = len(places)
    return [
        f"rank={rank} size={size} host=n{host} sum={sum(range(size))} left={(rank - 1) % size} node_sum="
        f"{sum(other for other in range(size) if places[other] == host)} app={programs[rank] if programs else 0}"
        for rank, host in enumerate(places)
    ]


def reports(cluster, library, count, *arguments, env=None):
    job = cluster.start("plaunch", "--radix", 2, *arguments, env={**MPI_ENV, **(env or {})})
    lines = sorted(job.read_lines(count))
    if library == "mpich4":
        # Across these hosts it often hangs in MPI_Finalize, under its own launcher too.
        job.process.terminate()
        job.finish()
        remove_shared_memory(cluster)
    else:
        job.finish().clean()
    return lines


def run_mpi(cluster, *arguments):
    result = cluster.plaunch("--radix", 2, "-H", "n1:2,n2,n3,n4", *arguments, env=MPI_ENV)
    remove_shared_memory(cluster)
    return result


@pytest.mark.parametrize(
    "mapping, wrapper", [("slot", "bare"), ("node", "bare"), ("slot", "shell"), ("node", "python")]
)
def test_one_job_of_the_right_size(cluster, library, mapping, wrapper):
    lines = reports(cluster, library, 8, "-H", HOSTS, "--map-by", mapping, *WRAPPERS[wrapper], mpi_program(library))
    assert lines == expected_reports(PLACES[mapping])


@pytest.mark.loopback
def test_a_clean_exit_on_one_host(cluster, library):
    result = cluster.plaunch("-H", "n1:3", mpi_program(library), "hello", env=MPI_ENV)
    assert result.clean().lines == ["0 of 3", "1 of 3", "2 of 3"]


def test_several_programs_know_their_number(cluster, library):
    program = mpi_program(library)
    lines = reports(
        cluster,
        library,
        8,
        "-f",
        cluster.write("hosts", HOSTS),
        "-np",
        2,
        program,
        ":",
        "-np",
        5,
        program,
        ":",
        "-np",
        1,
        program,
    )
    assert lines == expected_reports(PLACES["slot"], "00111112")


@pytest.mark.parametrize("library", ["openmpi4", "openmpi5"])
def test_data_can_be_fetched_on_demand(cluster, library):
    on_demand = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}
    assert reports(cluster, library, 8, "-H", HOSTS, mpi_program(library), env=on_demand) == expected_reports(
        PLACES["slot"]
    )


@pytest.mark.parametrize("library", ["openmpi4", "openmpi5"])
def test_a_late_ranks_data_is_waited_for(cluster, library):
    on_demand = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}
    late = ["sh", "-c", '[ $RANK != 7 ] || sleep 3; exec "$0"', mpi_program(library)]
    assert reports(cluster, library, 8, "-H", HOSTS, *late, env=on_demand) == expected_reports(PLACES["slot"])


@pytest.mark.parametrize("code, status", [(7, 7), (256, 1)])
def test_abort_gives_its_code(cluster, library, code, status):
    result = run_mpi(cluster, mpi_program(library), "abort", code)
    result.fails(status, f"rank 1 on n1 called MPI_Abort with code {code}", "ending the other 4 ranks")


def test_a_request_that_is_not_served_ends_the_other_ranks(cluster):
    ask = 'exec 3<>/dev/tcp/${PMI_PORT/://}; printf "cmd=initack pmiid=$PMI_ID\\ncmd=novel\\n" >&3'
    result = run_mpi(cluster, "bash", "-c", f"[ $RANK = 1 ] && {{ {ask}; }}; sleep 1000")
    result.fails(125, "rank 1 on n1 sent the PMI request 'novel'", "ending the other 4 ranks")


def test_a_rank_that_does_not_finalize_is_named(cluster, library):
    run_mpi(cluster, mpi_program(library), "vanish").fails(1, "rank 1 on n1 exited without calling MPI_Finalize")


@pytest.mark.parametrize("when", ["true", "sleep 2"])
def test_a_rank_that_never_joins_is_named(cluster, library, when):
    result = run_mpi(cluster, "sh", "-c", f"[ $RANK = 3 ] && exec {when}; exec {mpi_program(library)}")
    result.fails(1, "rank 3 on n3 ended without calling MPI_Init")


def test_a_host_without_libpmix(cluster):
    program = mpi_program("openmpi5")
    cluster.replace_file(
        "n2", Path(cluster.sh("ldconfig -p | grep -o '/.*libpmix.so.2$'").out.split()[0]).resolve(), ""
    )
    assert cluster.plaunch("-H", "n1,n2", program, env=MPI_ENV).clean().lines == expected_reports("12")


def pmix_servers(cluster, *arguments):
    """Runs an MPI job with a rank on n1 and on n2, and returns the libpmix that each host chose."""
    log = cluster.write("log", "")
    result = cluster.plaunch("--log-file", log, "-H", "n1,n2", *arguments, env=MPI_ENV)
    assert result.clean().lines == expected_reports("12")
    servers = dict(re.findall(r"(n\d)\W+PMIx is served by (.*), version", Path(log).read_text()))
    return [re.sub(r"^/.*/openmpi5/.*", "the ranks' libpmix", servers[host]) for host in ("n1", "n2")]


def test_the_ranks_libpmix_serves_only_if_it_is_newer(cluster):
    assert pmix_servers(cluster, mpi_program("openmpi4")) == ["the built-in libpmix"] * 2
    assert pmix_servers(cluster, mpi_program("openmpi5")) == ["the ranks' libpmix"] * 2


def test_a_named_libpmix_serves_though_it_is_not_newer(cluster):
    servers = pmix_servers(cluster, "-x", "PLAUNCH_PMIX_LIBRARY=libpmix.so.2", mpi_program("openmpi4"))
    assert servers == ["libpmix.so.2"] * 2


@pytest.mark.parametrize("trouble", ["unloadable", "crashing"])
def test_the_built_in_libpmix_serves_where_the_ranks_cannot(cluster, trouble):
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a sanitized loader does not need the library that this test breaks")
    # The loader needs libpthread.so.0, and is the only one here that has this folder on its path.
    program = mpi_program("openmpi5")
    cluster.run("mkdir", "n2").clean()
    if trouble == "unloadable":
        cluster.write("n2/libpthread.so.0", "not a library, but long enough to be taken for one " * 20)
    else:
        crash = cluster.write("crash.c", "__attribute__((constructor)) void crash(void) { __builtin_trap(); }")
        cluster.run("gcc", "-shared", "-fPIC", crash, "-o", "n2/libpthread.so.0").clean()
    rank = ["env", "-u", "LD_LIBRARY_PATH", program]
    cluster.mount("n1", "-t", "tmpfs", "cover", cluster.work / "n2")
    servers = pmix_servers(cluster, "-x", f"LD_LIBRARY_PATH={cluster.work}/n2", *rank)
    assert servers == ["the ranks' libpmix", "the built-in libpmix"]


def test_the_loader_asks_for_no_glibc_newer_than_2_17(cluster):
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a sanitized build is for this machine alone")
    job = cluster.start("plaunch", "-H", "n1", mpi_program("openmpi5"), "wait", env=MPI_ENV)
    job.read_lines(1)
    (helper,) = cluster.processes("n1", "plaunch-pmix")
    shutil.copy(f"/proc/{helper.pid}/exe", cluster.work / "loader")
    job.finish(b"\n").clean()
    needs = cluster.run("readelf", "--dynamic", "--version-info", "loader").clean().out
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 17
    assert "GLIBC_ABI" not in needs and "libstdc++" not in needs


@pytest.mark.extended
def test_the_loader_runs_on_glibc_2_17(cluster):
    sysroot, libraries = TOOLS / "openmpi4/x86_64-conda-linux-gnu/sysroot", TOOLS / "openmpi5/lib"
    if not sysroot.exists():
        pytest.skip("glibc 2.17 comes from conda-forge, for x86-64")
    old = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{sysroot}/lib64"]
    headers = subprocess.check_output(["pkg-config", "--cflags", "pmix"], text=True).split()
    pmix = [libraries / "libpmix.so.2", f"-Wl,-rpath,{libraries}", "-Wl,--allow-shlib-undefined"]
    source = Path(__file__).parent / "programs/pmix_fence.c"
    subprocess.run(["gcc", *old, *headers, source, *pmix, "-o", cluster.work / "fence"], check=True)
    # After the mount, no program of this machine's but a static one can start.
    on_old_glibc = f"""if True:
        import os, subprocess, sys
        subprocess.run(["mount", "--bind", "{sysroot}/lib64/ld-2.17.so", "/lib64/ld-linux-x86-64.so.2"], check=True)
        os.setuid(2000)
        os.execvp("plaunch", ["plaunch", "-np", "2", "-x", "LD_LIBRARY_PATH={sysroot}/lib64", *sys.argv[1:]])"""

    def launch(*arguments):
        return cluster.run("unshare", "-m", "python3", "-c", on_old_glibc, *arguments, "./fence", user="root")

    assert launch("--log-file", "log").clean().lines == ["rank 0 on glibc 2.17", "rank 1 on glibc 2.17"]
    assert f"PMIx is served by {libraries}" in (cluster.work / "log").read_text()
    # This takes an exception through the unwinder.
    launch("-x", "PLAUNCH_PMIX_LIBRARY=/absent.so").fails(125, "/absent.so: cannot open shared object file")


def test_a_host_with_no_usable_libpmix_says_so(cluster):
    result = cluster.plaunch("-H", "n2", "-x", "PLAUNCH_PMIX_LIBRARY=/absent.so", mpi_program("openmpi4"))
    result.fails(125, "n2 has no usable libpmix", "/absent.so")


@pytest.mark.parametrize("library", ["openmpi4", "mpich4"])
def test_another_user_cannot_use_the_endpoints(cluster, library):
    script = f"env | grep -E '^PMIX?_' >variables; exec {mpi_program(library)} wait"
    job = cluster.start("plaunch", "-H", "n1", "sh", "-c", script)
    job.read_lines(1)
    variables = dict(line.split("=", 1) for line in (cluster.work / "variables").read_text().splitlines())
    # Even with the rank's secrets, the ports hang up on another user and answer the owner.
    knock = cluster.write(
        "knock.py",
        """if True:
        import socket, sys
        caller = socket.create_connection(("127.0.0.1", int(sys.argv[1].rpartition(":")[2])))
        try:
            caller.sendall(sys.argv[2].encode())
            print(caller.recv(11))
        except ConnectionError: print(b"")""",
    )
    hello = f"cmd=initack pmiid={variables['PMI_ID']}\n"
    for port, text in ((variables["PMI_PORT"], hello + "cmd=abort exitcode=9\n"), (variables["PMIX_SERVER_URI4"], "")):
        assert cluster.run("python3", knock, port, text, on="n1", user="other").clean().out == "b''\n"
    assert cluster.run("python3", knock, variables["PMI_PORT"], hello, on="n1").clean().out == "b'cmd=initack'\n"
    secret = variables["PMIX_NAMESPACE"].removeprefix("plaunch-")
    visible = cluster.sh("find /tmp /dev/shm /var/tmp; grep -r . /tmp; ps -eww -o args", on="n1", user="other").out
    assert len(secret) == 32 and secret not in visible
    assert job.finish(b"\n").status == 0


def test_an_mpi_job_inside_an_mpi_rank(cluster):
    inner = f"plaunch -H n3,n4 {mpi_program('openmpi4')} hello"
    script = f"import os; from mpi4py import MPI; MPI.COMM_WORLD.rank or os.system('{inner}'); MPI.COMM_WORLD.Barrier()"
    assert cluster.plaunch("-H", "n1,n2", "python3", "-c", script, env=MPI_ENV).clean().lines == ["0 of 2", "1 of 2"]


def test_mpi4py(cluster):
    script = "from mpi4py import MPI; world = MPI.COMM_WORLD; print(world.size, world.allreduce(world.rank))"
    assert (
        cluster.plaunch("--radix", 2, "-H", HOSTS, "python3", "-c", script, env=MPI_ENV).clean().lines == ["8 28"] * 8
    )


@pytest.mark.parametrize("tool", ["eu-stack", pytest.param("gdb", marks=pytest.mark.extended)])
def test_stacks_single_out_a_deadlocked_rank(cluster, tool):
    for host in ("n1", "n2", "n3", "n4") if tool == "gdb" else ():
        cluster.replace_file(host, "/usr/bin/eu-stack", "")
    # Something is written until MPI is up, however long that takes here.
    ticker = f"(while [ ! -e up ]; do echo; sleep 0.5; done) & exec {mpi_program('openmpi4')} deadlock"
    job = cluster.start(
        "plaunch", "--radix", 2, "-H", "n[1-4]:2", "--stall-timeout", 3, "--stacks", "sh", "-c", ticker, env=MPI_ENV
    )
    job.read_until("up", "stdout")
    cluster.write("up", "")
    job.finish().fails(124, "rarest first\n  rank 5: PMPI_Recv < halo < main\n  ranks 0-4,6-7: PMPI_Allreduce <")


@pytest.mark.extended
def test_lammps(cluster):
    shutil.copy(Path(__file__).parent / "programs/melt.in", cluster.work)
    lammps = ["lmp", "-in", "melt.in", "-log", "none"]
    alone = cluster.run(*lammps, env={"OMPI_MCA_ess_singleton_isolated": "1", "TMPDIR": str(cluster.work)}).ok().out
    (known,) = re.findall(r"^ +50 .*", alone, re.M)
    out = cluster.plaunch("--radix", 2, "-H", HOSTS, *lammps, env=MPI_ENV).ok().out
    assert out.count("Loop time") == 1 and "on 8 procs" in out
    assert known in out


@pytest.mark.extended
def test_two_pytorch_jobs_at_once(cluster):
    script = shutil.copy(Path(__file__).parent / "programs/ddp.py", cluster.work)
    os.chmod(script, 0o644)
    jobs = [cluster.start("plaunch", "--radix", 2, "-H", "n[1-4]", "python3", script, scale) for scale in (1, 10)]
    assert [job.finish().ok().lines for job in jobs] == [["4 ranks, gradient 2.5"] * 4, ["4 ranks, gradient 25.0"] * 4]


def test_two_mpi_libraries_in_one_job_are_refused(cluster):
    result = run_mpi(cluster, "-np", 1, mpi_program("openmpi4"), ":", "-np", 1, mpi_program("mpich4"))
    result.fails(125, "some ranks use Open MPI and others MPICH")
