"""What `qstat -j -xml` says of a job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from sgetools.core.tasks import TaskRange
from sgetools.engine.times import parse_time
from sgetools.engine.xml import parse_xml

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_ARRAY_FLAG = 0x80
_ENDS = ("min", "max", "step")


@dataclass(frozen=True)
class TaskDetails:
    """A task that has started, or tried to. A plain job has one, numbered 1."""

    number: int
    started: datetime | None
    slots_by_queue: Mapping[str, int]
    usage: Mapping[str, float]
    errors: tuple[str, ...]


@dataclass(frozen=True)
class JobDetails:
    id: int
    name: str
    owner: str
    submitted: datetime | None
    cwd: str | None
    project: str | None
    pe: str | None
    slots: tuple[int, int]
    """The least and the most that were asked for."""
    requests: Mapping[str, str]
    environment: Mapping[str, str | None]
    array: TaskRange | None
    concurrency: int
    """How many of its tasks may run at once (-tc); 0 for any number."""
    tasks: tuple[TaskDetails, ...]
    scheduler_messages: tuple[str, ...]
    group: str
    queues: tuple[str, ...]
    """The patterns of -q."""
    master_queues: tuple[str, ...]
    checkpoint: str | None
    start_after: datetime | None
    """The time of -a."""
    predecessors: tuple[int, ...]
    """The jobs of -hold_jid that have not ended."""
    array_predecessors: tuple[int, ...]
    """Likewise, of -hold_jid_ad."""
    advance_reservation: int | None
    reserves: bool
    """Whether it has -R y."""


def parse_job_details(data: bytes) -> list[JobDetails]:
    """The jobs described; none if they do not exist."""
    if b"<unknown_jobs" in data[:500]:  # Not well-formed in 6.2.
        return []
    root = parse_xml(data, "detailed_job_info")
    messages = tuple(message.text or "" for message in root.iter("MES_message"))
    return [_job(job, messages) for job in root.xpath("djob_info//JB_job_number/..")]


def _job(job: Element, messages: tuple[str, ...]) -> JobDetails:
    first, last, step = (int(job.findtext(f"JB_ja_structure//RN_{end}") or 1) for end in _ENDS)
    is_array = (
        last > 1
        or job.findtext("JB_is_array") == "true"
        or int(job.findtext("JB_type") or 0) & _ARRAY_FLAG
    )
    slots = [int(end) for end in job.xpath("JB_pe_range//*[self::RN_min or self::RN_max]/text()")]
    requests = "JB_hard_resource_list | .//JRS_hard_resource_list"
    return JobDetails(
        id=int(job.findtext("JB_job_number", "")),
        name=job.findtext("JB_job_name", ""),
        owner=job.findtext("JB_owner", ""),
        submitted=parse_time(job.findtext("JB_submission_time")),
        cwd=job.findtext("JB_cwd"),
        project=job.findtext("JB_project"),
        pe=job.findtext("JB_pe"),
        slots=(min(slots, default=1), max(slots, default=1)),
        requests={n: v or "" for n, v in _pairs(job, requests, "CE_name", "CE_stringval")},
        environment=dict(_pairs(job, "JB_env_list", "VA_variable", "VA_value")),
        array=TaskRange(first, last, step) if is_array else None,
        concurrency=int(job.findtext("JB_ja_task_concurrency") or 0),
        tasks=tuple(_task(task) for task in job.xpath("JB_ja_tasks//JAT_task_number/..")),
        scheduler_messages=messages,
        group=job.findtext("JB_group", ""),
        queues=_texts(job, "JB_hard_queue_list | .//JRS_hard_queue_list", "QR_name"),
        master_queues=_texts(job, "JB_master_hard_queue_list", "QR_name"),
        checkpoint=job.findtext("JB_checkpoint_name"),
        start_after=parse_time(job.findtext("JB_execution_time")),
        predecessors=_job_numbers(job, "JB_jid_predecessor_list"),
        array_predecessors=_job_numbers(job, "JB_ja_ad_predecessor_list"),
        advance_reservation=int(job.findtext("JB_ar") or 0) or None,
        reserves=job.findtext("JB_reserve") == "true",
    )


def _texts(parent: Element, lists: str, tag: str) -> tuple[str, ...]:
    return tuple(parent.xpath(f"({lists})//{tag}/text()", smart_strings=False))


def _job_numbers(job: Element, lists: str) -> tuple[int, ...]:
    return tuple(map(int, _texts(job, lists, "JRE_job_number")))


def _task(task: Element) -> TaskDetails:
    granted = _pairs(task, "JAT_granted_destin_identifier_list", "JG_qname", "JG_slots")
    usage = _pairs(task, "JAT_scaled_usage_list", "UA_name", "UA_value")
    return TaskDetails(
        number=int(task.findtext("JAT_task_number", "")),
        started=parse_time(task.findtext("JAT_start_time")),
        slots_by_queue={queue: int(slots or 0) for queue, slots in granted},
        usage={name: float(value or 0) for name, value in usage},
        errors=_texts(task, "JAT_message_list", "QIM_message"),
    )


def _pairs(parent: Element, lists: str, key: str, value: str) -> Iterator[tuple[str, str | None]]:
    """The items of a list, found by their fields: the tag around each varies or is missing."""
    for name in parent.xpath(f"({lists})//{key}"):
        following = next(name.itersiblings(key, value), None)
        if following is None or following.tag == key:
            yield name.text or "", None
        else:
            yield name.text or "", following.text or ""
