import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "mpi_programs", "peers", "transcripts")

from cluster import Cluster  # noqa: E402
from mpi_programs import library  # noqa: E402, F401
from skips import pytest_terminal_summary  # noqa: E402, F401


def pytest_configure():
    # Under nohup, jobs would inherit an ignored SIGHUP and outlast the tests that send one. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_itemcollected(item):
    if "slurm" in item.fixturenames:
        item.add_marker("slurm")


def pytest_runtest_setup(item):
    if "PLAUNCH_TESTBED" not in os.environ:
        pytest.exit("these tests run inside the testbed; use scripts/test", 2)
    if "PLAUNCH_TESTBED_LOOPBACK" in os.environ and not item.get_closest_marker("loopback"):
        pytest.skip("needs network namespaces, and so root")


@pytest.fixture
def cluster(request):
    """The testbed. After the test it is put back as it was, and nothing of any job may be left on it."""
    bed = Cluster(Path(os.environ["PLAUNCH_TESTBED"]))
    with bed.undo:
        bed.forget_penalties()
        if request.node.get_closest_marker("slurm") and not (bed.state / "slurm").exists():
            pytest.skip("needs a testbed with --slurm")
        if request.node.get_closest_marker("grid_engine"):
            bed.use_grid_engine()
        yield bed
        bed.assert_nothing_left()


@pytest.fixture(params=[["--radix", "2"], ["--no-tree-spawn"]], ids=["tree", "flat"])
def shape(request):
    return request.param


@pytest.fixture(scope="session")
def packages():
    """What scripts/package makes: the path of each, by its last suffix."""
    script = Path(__file__).parents[2] / "scripts/package"
    with tempfile.TemporaryDirectory(dir=os.environ["PLAUNCH_TESTBED"]) as folder:
        os.chmod(folder, 0o755)
        command = [script, "--build", os.environ["PLAUNCH_TESTBED_BUILD"], "--output", folder]
        yield {Path(line).suffix: line for line in subprocess.check_output(command, text=True).splitlines()}
