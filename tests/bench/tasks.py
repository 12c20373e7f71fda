"""Short tasks through a queue, beside xargs on this machine."""

from race import Runner, has_lines, judge, race, ratio

TASKS = 4000


def short_tasks(cluster, rounds):
    tasks = cluster.write("tasks", "".join(f"echo {n}\n" for n in range(TASKS)))
    check = has_lines([str(n) for n in range(TASKS)])
    places = {"plaunch, local": "localhost:8", "plaunch, 4 hosts": "n[1-4]:2"}
    runners = [Runner(name, ["plaunch", "-H", hosts, "--commands", tasks], check) for name, hosts in places.items()]
    runners.append(Runner("xargs -P8", ["xargs", "-P8", "-a", tasks, "-d", "\n", "-n1", "sh", "-c"], check))
    medians = race(cluster, f"{TASKS:,} tasks of echo on 8 slots", runners, rounds)
    for name in places:
        judge(f"times faster than xargs, {name}", ratio(medians, "xargs -P8", name), at_least=1.2)
