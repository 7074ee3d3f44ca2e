"""The service commands, and what an idle agent costs, with ever more services on its host."""

import time

from benchmarks.timing import SGETOOLS, Row, command, inside, medians, took
from sgetools import Cell
from sgetools.services import Definition, Services
from tests.services.cluster import NODES, running_cluster

SIZES = (1, 5, 50)
USUAL = 5
IDLE_SECONDS = 15


def measure():
    with running_cluster() as cluster:
        for count in SIZES:
            yield from inside(cluster.sandbox, commands, count)
            yield from idle(cluster, count)


def size(count):
    return f"{count} service{'s' * (count > 1)}"


def commands(count):
    services = Services(Cell())
    names = [f"s{number}" for number in range(count)]
    for name in names:
        services.plan_add(Definition(name, NODES, "ada", ["sleep", "1d"], 5)).apply()
    assert {services.wait(name) for name in names} == {"node1"}

    def move(host):
        services.plan_move("s0", host).apply()
        services.wait("s0")

    times = medians(
        command(SGETOOLS, "service", "list"),
        services.status,
        command(SGETOOLS, "service", "move", "s0", "node2"),
        lambda: move("node1"),
        rounds=3,
    )
    kinds = [(verb, way) for verb in ("list", "move, until up") for way in ("command", "import")]
    for (verb, way), seconds in zip(kinds, times):
        yield took((f"service {verb}", way, size(count)), seconds)


def idle(cluster, count):
    """The agent, with both processes of each guard. Neither etcd nor the services themselves."""
    agent = cluster.agent("node1")
    processes = [agent, *cluster.find("node1", "-I", "-S")]
    assert len(processes) == 1 + 2 * count

    def used():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used()
    time.sleep(IDLE_SECONDS)
    percent = 100 * (used() - before) / IDLE_SECONDS
    # Proportional, since guards share most pages. The agent is charged in full for all of its own.
    own = agent.memory_info().rss / 2**20
    total = own + sum(guard.memory_full_info().pss for guard in processes[1:]) / 2**20
    shown = f"{percent:.1f}% of a core, {total:.0f} MB ({own:.0f} MB without guards)"
    row = Row(("an idle agent", "command", f"{size(count)} on its host"), shown)
    if count <= USUAL:
        row.target, row.met = "2%, 60 MB", percent < 2 and total < 60
    yield row
