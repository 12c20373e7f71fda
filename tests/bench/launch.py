"""Launches that start from nothing: on this machine, and over SSH."""

import contextlib
import shutil

from cluster import names
from launchers import HYDRA, OPEN_MPI, floor, hydra, open_mpi, plaunch
from race import Runner, has_lines, judge, race, ratio


def cheap_key_exchange(cluster):
    @contextlib.contextmanager
    def around():
        config = cluster.home / ".ssh/config"
        config.write_text("KexAlgorithms ecdh-sha2-nistp256\n")
        yield
        config.unlink()

    return around


def cold(cluster, rounds, count):
    check, slow_runs = has_lines(names(count)), 1 if count > 100 else 3
    runners = [
        Runner("plaunch", plaunch(cluster, count) + ["hostname"], check),
        Runner("plaunch, flat", plaunch(cluster, count, "--no-tree-spawn") + ["hostname"], check),
        Runner("floor", floor(cluster, count), check),
    ]
    tuned = cheap_key_exchange(cluster)
    peers = [
        Runner("Hydra", hydra(cluster, count) + ["hostname"], check),
        Runner("Hydra, nistp256", hydra(cluster, count) + ["hostname"], check, around=tuned),
        Runner("Open MPI 4", open_mpi(cluster, count, "Open MPI 4") + ["hostname"], check),
    ]
    if count == 64:
        peers.append(Runner("plaunch --ssh system", plaunch(cluster, count, "--ssh", "system") + ["hostname"], check))
    for peer in peers:
        peer.most_runs = slow_runs if count > 1 else rounds
    medians = race(cluster, f"Cold launch of hostname on {count} hosts", runners + peers, rounds * (1 if count > 100 else 2))
    print(f"  times faster than Hydra: {ratio(medians, 'Hydra', 'plaunch') or 0:.3g}")
    if count > 1:
        judge("times the floor", ratio(medians, "plaunch", "floor"), at_most=1.15)


def local(cluster, rounds):
    check = has_lines(["login"] * 2)
    runners = [
        Runner("plaunch", ["plaunch", "-n", 2, "hostname"], check),
        Runner("Hydra", [HYDRA, "-n", 2, "hostname"], check),
        *[Runner(name, [path, "-n", 2, "hostname"], check, most_runs=rounds) for name, path in OPEN_MPI.items() if path.exists()],
    ]
    medians = race(cluster, "Two local ranks", runners, rounds * 40)
    judge("times faster than Hydra", ratio(medians, "Hydra", "plaunch"), at_least=2)


def beside_release(cluster, rounds, installed):
    if not installed.exists():
        return print("\nThe last release is not built, since this copy of the source has no history")
    # Both are copied, so that the two have paths of one length on one file system.
    builds = {"plaunch": (cluster.state / "plaunch", "new"), "the last release": (installed, "old")}
    programs = {name: shutil.copytree(source, cluster.work / to) / "bin/plaunch" for name, (source, to) in builds.items()}
    for title, options, expected, runs in (
        ("Two local ranks", ["-n", 2], ["login"] * 2, rounds * 100),
        ("Cold launch on 1 host", plaunch(cluster, 1)[1:], names(1), rounds * 20),
        ("Cold launch on 64 hosts", plaunch(cluster, 64)[1:], names(64), rounds * 5),
        ("Cold launch on 266 hosts", plaunch(cluster, 266)[1:], names(266), rounds * 2),
    ):
        runners = [Runner(name, [path, *options, "hostname"], has_lines(expected)) for name, path in programs.items()]
        medians = race(cluster, f"{title}, beside the last release", runners, runs)
        judge("times the release's time", ratio(medians, "plaunch", "the last release"), at_most=1)


def upload(cluster, rounds):
    # The user's own copy is in a folder that the other hosts lack, and each has an empty cache of its own.
    cluster.sh(f"cp -r {cluster.state}/plaunch /tmp/own; mkdir -p ~/.cache").clean()
    for host in names(64):
        cluster.cover(host, cluster.home / ".cache")

    @contextlib.contextmanager
    def empty_caches():
        yield
        for host in names(64):
            shutil.rmtree(cluster.path_on(host, cluster.home / ".cache/plaunch"))

    check = has_lines(names(64))
    runners = [
        Runner("plaunch", ["/tmp/own/bin/plaunch", *plaunch(cluster, 64)[1:], "hostname"], check, around=empty_caches),
        Runner("Hydra", hydra(cluster, 64) + ["hostname"], check),
    ]
    medians = race(cluster, "First launch on 64 hosts, with the upload", runners, min(rounds, 3))
    judge("times Hydra's time", ratio(medians, "plaunch", "Hydra"), at_most=1)
