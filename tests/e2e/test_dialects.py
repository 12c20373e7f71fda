"""Other launchers' options do what they say, and the folders in libexec/plaunch/as stand in for those launchers."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

from mpi_programs import MPI_ENV, mpi_program, run_dynamic
from peers import launcher, stand_in

ROOT = Path(__file__).parents[2]
TITLES = {"openmpi": "Open MPI 4", "openmpi5": "Open MPI 5", "mpich": "MPICH's Hydra", "intel": "Intel(R) MPI"}
BOTH_STREAMS = ["sh", "-c", "echo out$PMI_RANK; echo err$PMI_RANK >&2"]


def path_for(cluster, dialect):
    return {"PATH": f"{stand_in(cluster, dialect).parent}:{cluster.login_environment['PATH']}"}


def mpirun(cluster, dialect, *words, env=None):
    return cluster.run("env", "mpirun", *words, env={**path_for(cluster, dialect), **MPI_ENV, **(env or {})})


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("dialect", TITLES)
def test_the_folder_on_the_path_gives_the_dialect(cluster, dialect):
    for name in ["mpirun", "mpiexec"] + ["mpiexec.hydra"] * (dialect in ("mpich", "intel")):
        version = cluster.sh(f"{name} --version", env=path_for(cluster, dialect)).clean().out
        assert version.startswith("plaunch ") and TITLES[dialect] in version
    assert mpirun(cluster, dialect, "-n", 1, "sh", "-c", "echo ${OMP_NUM_THREADS-unset}").clean().out == "unset\n"


@pytest.mark.parametrize("dialect, library", [("openmpi", "openmpi4"), ("openmpi5", "openmpi5"), ("mpich", "mpich5")])
def test_each_library_runs_in_its_dialect(cluster, dialect, library):
    out = mpirun(cluster, dialect, "-host", "n1:2,n2:2", "-np", 4, mpi_program(library)).ok().out
    assert sorted(re.findall(r"rank=(\d) size=4", out)) == list("0123")


def documented_options(dialect):
    """The spellings of each, as its own launcher's help has them."""
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "PATH": "/usr/bin"}
    words = ["--help", "all"] if dialect == "openmpi" else ["-help"]
    text = subprocess.run([launcher(dialect), *words], capture_output=True, text=True, env=as_root).stdout
    return {tuple(re.split("[|/]", names)) for names in re.findall(r"^ {0,4}(-[\w|/-]+)", text, re.M)}


# Open MPI 5 lists its options only in a manual that conda-forge's package lacks.
@pytest.mark.parametrize("dialect", ["openmpi", "mpich", "intel"])
def test_each_documented_option_is_known_and_nine_in_ten_are_served(cluster, dialect):
    options, refused = documented_options(dialect), set()
    in_manual = re.findall(r"`--?([\w-]+)`", (ROOT / "man/plaunch-migrating.7.md").read_text().partition("# REFUSED")[2])
    for names in options:
        for name in names:
            # Nothing runs, since there is no program.
            error = cluster.run(stand_in(cluster, dialect), name).err
            assert "unknown option" not in error and "is an option of" not in error
            if "is not supported; " in error:
                assert name.lstrip("-") in in_manual
                refused.add(names)
    print(f"{len(options) - len(refused)} of {len(options)} are served; refused: {sorted(refused)}")
    assert len(options) > 35 and len(refused) <= len(options) / 10


@pytest.mark.parametrize(
    "dialect, options",
    [
        ("openmpi", ["--tag-output"]),
        ("openmpi", ["--tag-output", "--timestamp-output"]),
        ("openmpi", ["--xml"]),
        ("openmpi5", ["--output", "tag,timestamp"]),
        ("openmpi5", ["--output", "rank"]),
        ("mpich", ["-l"]),
        ("mpich", ["-prepend-pattern", "%h.%r.%g%% "]),
        ("intel", ["-prepend-rank"]),
        ("intel", ["-prepend-timestamp"]),
    ],
)
def test_tags_are_the_launchers_own(cluster, dialect, options):
    def output_of(program):
        job = cluster.start(program, *options, "-n", 1, "printf", "a<b\\nc\\n")
        job.ends_within(60)
        return re.sub(r"\d\d", "00", re.sub(r"\w{3} \w{3} [ \d]\d ", "day ", job.finish().ok().out))

    assert output_of(stand_in(cluster, dialect)) == output_of(launcher(dialect))
    cluster.remove_temporary_files()


@pytest.mark.parametrize(
    "dialect, options",
    [
        ("openmpi", ["--oversubscribe", "--tag-output", "--output-filename", "d"]),
        ("openmpi", ["--oversubscribe", "--output-filename", "d:nojobid,nocopy"]),
        ("mpich", ["-l", "-outfile-pattern", "d/out.%r", "-errfile-pattern", "d/err.%h.%r"]),
        ("intel", ["-outfile-pattern", "d/out.%r"]),
    ],
)
def test_output_files_are_laid_out_as_the_launchers_own(cluster, dialect, options):
    def results_of(program):
        script = "rank=${PMI_RANK-$OMPI_COMM_WORLD_RANK}; echo out$rank; echo err$rank >&2"
        cluster.sh("rm -rf d; mkdir d").clean()
        job = cluster.start(program, *options, "-n", 10, "sh", "-c", script)
        job.ends_within(60)
        result = job.finish().ok()
        return files_in(cluster.work / "d"), result.lines, sorted(result.err.splitlines())

    assert results_of(stand_in(cluster, dialect)) == results_of(launcher(dialect))
    cluster.remove_temporary_files()


def test_nocopy_keeps_the_terminal_quiet_but_for_a_failure(cluster):
    assert cluster.plaunch("-np", 1, "--output-filename", "d:nocopy", *BOTH_STREAMS).clean().out == ""
    assert files_in(cluster.work / "d") == {"rank.0/stdout": "out0\n", "rank.0/stderr": "err0\n"}
    cluster.plaunch("-np", 1, "--output-filename", "d:nocopy", "sh", "-c", "echo the cause >&2; exit 3").fails(3, "the cause")


def test_a_larger_runs_files_do_not_outlast_it(cluster):
    for ranks in (10, 1):
        mpirun(cluster, "openmpi", "--oversubscribe", "-np", ranks, "--output-filename", "d", "true").clean()
    assert set(files_in(cluster.work / "d")) == {"1/rank.0/stdout", "1/rank.0/stderr"}


def test_many_ranks_share_a_file_or_have_their_own(cluster):
    script = "echo $PMI_RANK; sleep 0.2; echo $PMI_RANK; echo $PMI_RANK >&2"
    cluster.write("all", "an earlier run\n")
    mpirun(cluster, "mpich", "-n", 40, "-outfile", "new/%r", "-errfile", "all", "sh", "-c", script).clean()
    assert files_in(cluster.work / "new") == {str(rank): f"{rank}\n" * 2 for rank in range(40)}
    assert sorted(map(int, (cluster.work / "all").read_text().split())) == list(range(40))


def test_a_file_under_two_names_loses_nothing_and_a_silent_rank_keeps_nothing_old(cluster):
    mpirun(cluster, "mpich", "-outfile", "log", "-errfile", "./log", *BOTH_STREAMS).clean()
    assert sorted((cluster.work / "log").read_text().split()) == ["err0", "out0"]
    cluster.write("out.0", "an earlier run\n")
    mpirun(cluster, "mpich", "-outfile", "out.%r", "true").clean()
    assert (cluster.work / "out.0").read_text() == ""


def test_a_pattern_never_overwrites_an_input_and_is_checked_first(cluster):
    cluster.write("config", "-n 1 touch ran\n")
    mpirun(cluster, "mpich", "-configfile", "config", "-outfile", "config").fails(125, "would write over config")
    mpirun(cluster, "mpich", "-configfile", "config", "-outfile", "/proc/out.%r").fails(125, "/proc")
    assert not (cluster.work / "ran").exists()


# Its own launcher often fails to make these.
@pytest.mark.parametrize(
    "options, out, err",
    [
        (["--output-filename", "d/log"], "log.prterun-login-PID@1.0.out", "log.prterun-login-PID@1.0.err"),
        (["--output", "dir=d:nocopy"], "prterun-login-PID@1/rank.0/stdout", "prterun-login-PID@1/rank.0/stderr"),
    ],
)
def test_open_mpi5_names_files_by_job_and_rank(cluster, options, out, err):
    mpirun(cluster, "openmpi5", "-n", 1, *options, *BOTH_STREAMS).ok()
    files = {re.sub(r"\d+@", "PID@", name): text for name, text in files_in(cluster.work / "d").items()}
    assert files == {out: "out0\n", err: "err0\n"}


def test_an_xml_file_is_one_document(cluster):
    mpirun(cluster, "openmpi", "-np", 2, "--xml-file", "out.xml", *BOTH_STREAMS).clean()
    lines = {(line.tag, line.get("rank"), line.text) for line in xml.parse(cluster.work / "out.xml").getroot()}
    assert lines == {(f"std{name}", rank, f"{name}{rank}\n") for name in ("out", "err") for rank in "01"}


def test_a_detached_job_keeps_its_tags(cluster):
    state = {"XDG_STATE_HOME": str(cluster.work)}
    job = mpirun(cluster, "mpich", "--detach", "-l", "echo", "a", env=state).clean().out.strip()
    assert cluster.run("plaunch-ctl", "attach", job, env=state).clean().out == "[0] a\n"


@pytest.mark.parametrize("interface", ["second", "192.168.9.0/24"])
def test_iface_picks_the_address_and_tells_the_libraries(cluster, interface):
    for number in (1, 2):
        cluster.root(f"n{number}", "ip", "link", "add", "second", "up", "type", "veth", "peer", "name", "its_peer")
        cluster.undo.callback(cluster.root, f"n{number}", "ip", "link", "delete", "second")
        cluster.root(f"n{number}", "ip", "link", "set", "its_peer", "up")
        cluster.root(f"n{number}", "ip", "address", "add", f"192.168.9.{number}/24", "dev", "second")
        cluster.sh("until ip link show second | grep -q 'state UP'; do sleep 0.05; done", on=f"n{number}").ok()
    show = ["sh", "-c", "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME $FI_TCP_IFACE $NCCL_SOCKET_IFNAME"]
    result = cluster.plaunch("-iface", interface, "-x", "NCCL_SOCKET_IFNAME=own", "-H", "n2,n1", *show)
    assert result.clean().lines == ["192.168.9.2 second second own"] * 2
    cluster.plaunch("-iface", interface, "-H", "n1,n3", "true").fails(125, f"-iface {interface} matches no interface", "on n3")
    assert cluster.plaunch("-iface", interface, "-H", "n3,n1", "--skip-bad-hosts", "hostname").ok().out == "n1\n"


def test_a_parameter_file_and_a_time_limit_are_honoured(cluster):
    (cluster.work / ".openmpi").mkdir()
    cluster.write(".openmpi/mca-params.conf", "rmaps_base_oversubscribe = 1\n")
    assert cluster.plaunch("-H", "localhost", "-np", 2, "echo", env={"HOME": str(cluster.work)}).clean().out == "\n\n"
    mpirun(cluster, "intel", "-genv", "I_MPI_JOB_TIMEOUT", 1, "sleep", 1000).fails(124)


def test_an_app_file_that_never_comes_ends_at_the_time_limit(cluster):
    cluster.run("mkfifo", "app").clean()
    cluster.plaunch("--timeout", 1, "--app", "app").fails(124, "still reading its options", "app")


def test_chosen_ranks_run_under_a_tool(cluster):
    tools = "env TOOL=first:0; env 'TOOL=rank %r':2-3"
    result = mpirun(cluster, "intel", "-gtool", tools, "-hosts", "n1,n2", "-n", 4, "sh", "-c", "echo $PMI_RANK $TOOL")
    assert result.clean().lines == ["0 first", "1", "2 rank 2", "3 rank 3"]
    mpirun(cluster, "intel", "-aps", "-n", 1, "true").fails(127, "aps")


def test_xterm_gets_the_display_and_the_program(cluster):
    cluster.write("xterm", '#!/bin/sh\necho "$DISPLAY $*"\n', 0o755)
    line = f"PATH={cluster.work}:$PATH mpirun -H n1:2 --xterm '1!' true"
    result = cluster.sh(line, env={**path_for(cluster, "openmpi"), "DISPLAY": "desk:0"})
    assert result.clean().out == "desk:0 -T Rank 1 -hold -e /usr/bin/true\n"


def test_ranks_start_among_preloaded_files_under_their_own_names(cluster):
    cluster.write("a", "one\n")
    cluster.write("b", "two\n")
    result = mpirun(cluster, "openmpi", "-H", "n1", "--preload-files", "a,b", "--set-cwd-to-session-dir", "cat", "a", "b")
    assert result.clean().out == "one\ntwo\n"
    result = mpirun(cluster, "openmpi", "-H", "n1:2", "--index-argv-by-rank", "sh", "-c", "echo $0")
    assert result.clean().lines == ["sh-0", "sh-1"]


def test_ranks_that_start_in_the_stage_can_spawn_elsewhere(cluster):
    line = "--dialect openmpi -H n1,n2 -n 1 --set-cwd-to-session-dir"
    assert run_dynamic(cluster, "openmpi4", line, "spawn", 1, "-", "-", "where").clean().out.count("n2") == 1


@pytest.mark.parametrize("dialect", ["openmpi", "openmpi5"])
def test_variables_reach_the_programs_that_open_mpi_gives_them_to(cluster, dialect):
    show = ["-np", 1, "sh", "-c", "echo $OMPI_COMM_WORLD_RANK A=$A B=$B $OMPI_UNIVERSE_SIZE $OMPI_NUM_APP_CTX"]
    words = ["-H", "login:4", "--bind-to", "none", "-x", "A=1", *show, ":", "-x", "B=2", *show, ":", *show]
    assert mpirun(cluster, dialect, *words).clean().lines == cluster.run(launcher(dialect), *words).ok().lines
    cluster.remove_temporary_files()


def test_the_path_option_comes_before_the_path(cluster):
    (cluster.work / "bin").mkdir()
    cluster.write("bin/hostname", "#!/bin/sh\necho mine\n", 0o755)
    assert mpirun(cluster, "openmpi", "-H", "n1", "--path", cluster.work / "bin", "hostname").clean().out == "mine\n"


def test_variables_are_edited_or_held_back(cluster):
    edits = ["--prepend-env", "A[;]", "0", "--append-env", "B", "2", "--unset-env", "C"]
    result = mpirun(cluster, "openmpi5", "-H", "n1", *edits, "sh", "-c", "echo $A $B ${C-unset}", env=dict.fromkeys("ABC", "1"))
    assert result.clean().out == "0;1 1:2 unset\n"


def test_processes_and_exit_codes_are_listed(cluster):
    job = cluster.start(
        stand_in(cluster, "openmpi"), "-H", "n1", "--output-proctable", "--report-pid", "pid", "sh", "-c", "echo $$; cat"
    )
    assert job.read_lines(1, "stderr") == [f"plaunch: rank 0 on n1 is process {job.read_lines(1)[0]}"]
    assert (cluster.work / "pid").read_text() == f"{job.pid}\n"
    job.finish().ok()
    result = mpirun(cluster, "mpich", "-n", 3, "-print-all-exitcodes", "--keep-going", "sh", "-c", "exit $((PMI_RANK / 2))")
    result.fails(1, "exit codes: 0 from ranks 0-1; 1 from rank 2")


def test_the_fork_launcher_runs_every_host_here(cluster):
    result = mpirun(cluster, "mpich", "-launcher", "fork", "-hosts", "n1,n2", "sh", "-c", "echo $PLAUNCH_NODE_RANK $(hostname)")
    assert result.clean().lines == ["0 login", "1 login"]


def test_a_dialect_runs_in_a_pool(cluster):
    cluster.run("plaunch-ctl", "start", "lab", "-H", "n1:2,n2:2").clean()
    show = ["sh", "-c", "echo $PMI_RANK $(hostname)"]
    pool = {"PLAUNCH_OPT_POOL": "lab"}
    assert mpirun(cluster, "mpich", "-hosts", "n2,n1", "-n", 3, *show, env=pool).clean().lines == ["0 n2", "1 n1", "2 n2"]
    assert mpirun(cluster, "intel", "-ppn", 1, *show, env=pool).clean().lines == ["0 n1", "1 n2"]
    assert mpirun(cluster, "openmpi5", "--exclude", "n1", *show, env=pool).clean().lines == ["0 n2", "1 n2"]
    cluster.run("plaunch-ctl", "stop", "lab").clean()


@pytest.mark.slurm
@pytest.mark.parametrize("dialect, options", [("openmpi", "--map-by node"), ("mpich", "-ppn 1 -n 4"), ("intel", "-rr -n 4")])
def test_a_dialect_runs_in_an_allocation(cluster, dialect, options):
    line = f"salloc -Q -w n[1-2] --ntasks-per-node=2 mpirun {options} sh -c 'echo $PMI_RANK $(hostname)'"
    assert cluster.sh(line, env=path_for(cluster, dialect)).clean().lines == ["0 n1", "1 n2", "2 n1", "3 n2"]


@pytest.mark.parametrize("dialect, library", [("openmpi", "openmpi"), ("mpich", "mpich")])
def test_cmake_finds_the_folder_and_ctest_runs_through_it(cluster, dialect, library):
    shutil.copy(Path(__file__).parent / "programs/mpi_cases.c", cluster.work)
    cluster.write(
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.22)
project(hello C)
find_package(MPI REQUIRED)
add_executable(hello mpi_cases.c)
target_link_libraries(hello MPI::MPI_C)
enable_testing()
add_test(NAME hello COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 ${MPIEXEC_PREFLAGS} $<TARGET_FILE:hello>)
""",
    )
    compiler = "" if library == "openmpi" else f"-DMPI_C_COMPILER=mpicc.{library}"
    line = f"cmake -G Ninja -B build {compiler} && cmake --build build && ctest --test-dir build --verbose"
    out = cluster.sh(line, env=path_for(cluster, dialect)).ok().out
    assert f"Test command: {stand_in(cluster, dialect, 'mpiexec')} " in out and "rank=1 size=2" in out
