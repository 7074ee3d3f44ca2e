"""Hosts and queues, as qhost and qstat report them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from sgetools.core.units import parse_size
from sgetools.engine.xml import parse_xml

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_EXPLANATIONS = ("message", "load-alarm-reason", "suspend-alarm-reason")


@dataclass(frozen=True)
class QueueInstance:
    """One queue on one host."""

    queue: str
    host: str
    state: str
    """Grid Engine's letters; empty for a healthy queue."""
    slots: int
    used: int
    reserved: int
    resources: Mapping[str, str]
    explanations: tuple[str, ...] = ()
    """What `qstat -explain` says of an alarm or an error."""

    @property
    def name(self) -> str:
        return f"{self.queue}@{self.host}"

    @property
    def is_disabled(self) -> bool:
        return "d" in self.state.lower()

    @property
    def is_unreachable(self) -> bool:
        return "u" in self.state

    @property
    def is_error(self) -> bool:
        return "E" in self.state


class Offer(NamedTuple):
    """The value of a resource that counts at some place: the tightest that applies there."""

    source: str
    """Global, host or queue, and consumable, load or fixed, by their letters: `hc`."""
    value: str


@dataclass(frozen=True)
class ClusterQueue:
    """One queue's slots over all its hosts."""

    name: str
    load: float | None
    slots: int
    used: int
    reserved: int
    available: int


@dataclass(frozen=True)
class Host:
    """An execution host. Sizes are bytes, and what it does not report is None."""

    name: str
    arch: str | None
    processors: int | None
    load: float | None
    mem_total: int | None
    mem_used: int | None
    queues: tuple[QueueInstance, ...]
    values: Mapping[str, str]
    """All that it reports, as printed."""


def parse_hosts(data: bytes) -> list[Host]:
    """Read `qhost -xml`, with or without `-q`."""
    hosts = parse_xml(data, "qhost").iter("host")
    return [_host(host) for host in hosts if host.get("name") != "global"]


def parse_queue_instances(data: bytes) -> list[QueueInstance]:
    """Read `qstat -f -xml` or `qstat -F -xml`."""
    instances = []
    for element in parse_xml(data, "job_info").iter("Queue-List"):
        queue, _, host = element.findtext("name", "").partition("@")
        slots = (int(element.findtext(f"slots_{kind}") or 0) for kind in ("total", "used", "resv"))
        total, used, reserved = slots
        state, resources = element.findtext("state", ""), _named(element, "resource")
        texts = (child.text or "" for child in element.iterchildren(*_EXPLANATIONS))
        said = tuple(line.strip() for text in texts for line in text.splitlines() if line.strip())
        instances.append(QueueInstance(queue, host, state, total, used, reserved, resources, said))
    return instances


def parse_queue_offers(data: bytes) -> dict[str, dict[str, Offer]]:
    """Read `qstat -F -xml`, by queue instance."""
    queues = parse_xml(data, "job_info").iter("Queue-List")
    return {queue.findtext("name", ""): _offers(queue, "resource", "type") for queue in queues}


def parse_host_offers(data: bytes) -> dict[str, dict[str, Offer]]:
    """Read `qhost -F -xml`, by host and for `global`."""
    hosts = parse_xml(data, "qhost").iter("host")
    return {host.get("name", ""): _offers(host, "resourcevalue", "dominance") for host in hosts}


def _offers(parent: Element, tag: str, source: str) -> dict[str, Offer]:
    return {
        child.get("name", ""): Offer(child.get(source, "").lower(), (child.text or "").strip())
        for child in parent.iter(tag)
    }


def parse_cluster_queues(data: bytes) -> list[ClusterQueue]:
    """Read `qstat -g c -xml`."""
    return [
        ClusterQueue(
            queue.findtext("name", ""),
            float(load) if (load := queue.findtext("load")) else None,
            *(int(queue.findtext(tag) or 0) for tag in ("total", "used", "resv", "available")),
        )
        for queue in parse_xml(data, "job_info").iter("cluster_queue_summary")
    ]


def _host(host: Element) -> Host:
    name = host.get("name", "")
    values = _named(host, "hostvalue", "resourcevalue")
    processors = int(values["num_proc"]) if "num_proc" in values else None
    load = None
    if "load_avg" in values:
        load = _load(values["load_avg"])
    elif "np_load_avg" in values and processors:
        load = _load(values["np_load_avg"]) * processors
    total, used = (
        parse_size(values[k]) if k in values else None for k in ("mem_total", "mem_used")
    )
    queues = tuple(_host_queue(queue, name) for queue in host.iter("queue"))
    return Host(name, values.get("arch_string"), processors, load, total, used, queues, values)


def _load(text: str) -> float:
    return parse_size(text) if text[-1].isalpha() else float(text)  # Past 1024 it is 1.02K.


def _host_queue(queue: Element, host: str) -> QueueInstance:
    values = _named(queue, "queuevalue")
    total, used, reserved = (int(values.get(k, 0)) for k in ("slots", "slots_used", "slots_resv"))
    state = values.get("state_string", "")
    return QueueInstance(queue.get("name", ""), host, state, total, used, reserved, {})


def _named(parent: Element, *tags: str) -> dict[str, str]:
    texts = ((child.get("name", ""), (child.text or "").strip()) for child in parent.iter(*tags))
    return {name: text for name, text in texts if text not in ("", "-")}
