"""Measures what things cost here, checks the simulation against real delay, and then scales it up."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from cluster import names, wait_until
from race import judge

DELAY_MS = 20
# Down: Prepare, Start, RunTasks. Up: Ready, Outputs, Exits, Done.
MESSAGES_PER_CHILD = 7


def cpu_seconds(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def kept_costs(cluster, hosts):
    """The head daemon's CPU for a flat launch, and for one more job on the same tree."""
    launch = ["plaunch", "--no-tree-spawn", "-H", hosts]
    cluster.run(*launch, "--keep", 60, "hostname").clean()
    (head,) = cluster.processes("login", "plaunch-orted")
    cold = cpu_seconds(head)
    cluster.run(*launch, "--keep", 60, "hostname").clean()
    warm = cpu_seconds(head) - cold
    cluster.run(*launch, "--keep", 0, "true").clean()
    wait_until(lambda: not cluster.job_processes(), "the tree to end")
    return cold, warm


def real_seconds(cluster, count, radix):
    def once():
        result = cluster.plaunch(
            "--radix", radix or count, "-H", f"n[1-{count}]", "--report", "report.json", "hostname"
        )
        assert result.clean().lines == names(count)
        return sum(cluster.report()["seconds"].values())

    return statistics.median(once() for _ in range(5))


def measure_costs(cluster):
    (one, _), (many, warm) = kept_costs(cluster, "n1"), kept_costs(cluster, "n[1-64]")
    message = warm / 64 / MESSAGES_PER_CHILD
    parent = (many - one) / 63 - MESSAGES_PER_CHILD * message
    # All that one host takes, besides its parent's work, is taken to be the child's.
    return {
        "parent": parent,
        "child": real_seconds(cluster, 1, 1) - one,
        "first": one - parent,
        "probe": 0,
        "message": message,
    }


def simulate(model, costs, hosts, radix, latency, round_trips):
    micros = [round(costs[name] * 1e6) for name in ("parent", "child", "first", "probe", "message")]
    return json.loads(
        subprocess.check_output([model, *map(str, [hosts, radix, round(latency * 1e6), round_trips, *micros])])
    )


def delay(cluster, host):
    """Routes the host's link through a wire that delays it by half of DELAY_MS each way."""

    def start(*argv, **streams):
        process = subprocess.Popen(
            argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, stdin=subprocess.PIPE, **streams
        )
        cluster.undo.callback(process.wait)
        cluster.undo.callback(process.kill)

    def ip(*commands):
        subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    near, far, bridge, switch = f"a{host}", f"b{host}", f"d{host}", cluster.work / f"switch-{host}"
    ip(
        f"tuntap add {near} mode tap",
        f"tuntap add {far} mode tap",
        f"link add {bridge} up type bridge",
        f"link set {near} master {bridge} up",
        f"link set v{host} master {bridge}",
        f"link set {far} master br0 up",
    )
    cluster.undo.callback(ip, f"link set v{host} master br0", *[f"link delete {name}" for name in (near, far, bridge)])
    start("vde_switch", "--hub", "--tap", near, "--sock", switch)
    wait_until((switch / "ctl").exists, "the switch")
    start("wirefilter", "-v", f"{switch}:tap://{far}", "-d", str(DELAY_MS // 2))


def plot(rows, file):
    script = f"set terminal svg size 900,380 background 'white'; set output '{file}'\nset multiplot layout 1,2\n"
    script += "set logscale; set xrange [700:140000]; set key top left; set grid; set xlabel 'hosts (simulated)'\n"
    radixes = list(dict.fromkeys(row["radix"] for row in rows))
    for title, field, divisor in (("launch time, s", "seconds", 1), ("head daemon state, MB", "head_bytes", 1e6)):
        curves = ", ".join(f"'-' with linespoints title '{f'radix {radix}' if radix else 'flat'}'" for radix in radixes)
        script += f"set title '{title}'\nplot {curves}\n"
        for radix in radixes:
            script += (
                "".join(f"{row['hosts']} {row[field] / divisor}\n" for row in rows if row["radix"] == radix) + "e\n"
            )
    subprocess.run(["gnuplot"], input=script, text=True, check=True)


def run(cluster, model, plot_file):
    costs = measure_costs(cluster)
    print("\nCosts measured here, in ms: " + ", ".join(f"{name} {cost * 1e3:.3f}" for name, cost in costs.items()))
    for host in ["login"] + names(4):
        delay(cluster, host)
    time.sleep(2)
    latency = DELAY_MS / 1e3
    one_host = real_seconds(cluster, 1, 1)
    round_trips = round((one_host - simulate(model, costs, 1, 1, latency, 0)["seconds"]) / (2 * latency))
    print(
        f"With {DELAY_MS} ms of delay each way, one host takes {one_host:.3f} s, which sets a login at {round_trips} round trips"
    )
    for radix in (0, 2, 1):
        real, simulated = (
            real_seconds(cluster, 4, radix),
            simulate(model, costs, 4, radix, latency, round_trips)["seconds"],
        )
        print(f"  4 hosts, radix {radix or 'flat'}: real {real:.3f} s, simulated {simulated:.3f} s")

    print("Simulated, with 0.1 ms of delay\n   hosts  radix  seconds  messages  at the head  head's MB", flush=True)
    rows = []
    for hosts in (1000, 10000, 100000):
        # A flat launch of 100,000 hosts takes too long even to simulate.
        for radix in (8, 64, 512, 0) if hosts < 100000 else (8, 64, 512):
            row = {"hosts": hosts, "radix": radix, **simulate(model, costs, hosts, radix, 1e-4, round_trips)}
            rows.append(row)
            print(
                f"  {hosts:6} {radix or 'flat':>6} {row['seconds']:8.2f} {row['messages']:9} {row['head_messages']:12}"
                f" {row['head_bytes'] / 1e6:10.1f}",
                flush=True,
            )
    (largest,) = [row for row in rows if (row["hosts"], row["radix"]) == (100000, 64)]
    judge("seconds for 100,000 hosts, with the default radix", largest["seconds"], at_most=3)
    if plot_file:
        plot(rows, plot_file)
