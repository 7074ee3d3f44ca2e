"""A job's limits as far as qstat and qselect show them, for a host on which qconf is refused.

It sees less than `limits` does, and what it cannot see it takes to be in the job's favour.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from sgetools.admin.diagnosis.amounts import ROUNDING, amount
from sgetools.admin.diagnosis.placement import Cause, Limit, Place, Placement
from sgetools.admin.diagnosis.queue_states import state_limits
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.feasibility import CEILINGS, FIXED_LOAD_VALUES
from sgetools.engine.hosts import Offer, QueueInstance
from sgetools.engine.job_details import JobDetails


def sighted_placement(survey: Survey, job: JobDetails) -> Placement:
    places = [Place(each, (*_limits(survey, job, each),)) for each in survey.instances]
    return Placement(places, job.slots[0], "", job.pe) if job.pe else Placement(places)


def _limits(survey: Survey, job: JobDetails, instance: QueueInstance) -> Iterator[Limit]:
    name, offers = instance.name, survey.offers.get(instance.name, {})
    if job.queues and name not in survey.select("-q", ",".join(job.queues + job.master_queues)):
        yield Limit(Cause("queue-request"), name)
    # qselect takes no pattern for a PE.
    if job.pe and re.fullmatch(r"[\w.+-]+", job.pe) and name not in survey.select("-pe", job.pe):
        yield Limit(Cause("pe", job.pe), name)
    if name not in survey.select("-U", job.owner):
        yield Limit(Cause("access"), name)
    free = max(0, instance.slots - instance.used)
    yield Limit(Cause("slots"), name, instance.slots, free, str(instance.slots), str(free))
    for resource, asked in job.requests.items():
        if offer := offers.get(resource):
            yield from _resource(survey, instance, resource, asked, offer)
        elif not instance.is_unreachable:
            yield Limit(Cause("resource", resource), name, binds_master=True)
    yield from state_limits(instance)


def _resource(
    survey: Survey, instance: QueueInstance, name: str, asked: str, offer: Offer
) -> Iterator[Limit]:
    scope = {"g": "global", "h": instance.host}.get(offer.source[0], instance.name)
    cause, is_counted = Cause("resource", name), offer.source.endswith("c")

    def exceeds(value: str) -> bool:
        return bool(value) and (amount(asked) or 0) > (amount(value) or 0) * ROUNDING

    if is_counted and asked.lower() == "true":
        if survey.busy[scope]:
            yield Limit(Cause("exclusive", name), scope, math.inf)
        return
    if scope == "global" and name in survey.license_settings.licenses:
        if not exceeds(offer.value):
            return
        cause, total = Cause("license", name), survey.license_ceiling(name) or ""
        is_beyond = exceeds(total)
    elif offer.source.endswith("l") and name not in FIXED_LOAD_VALUES:
        if name not in CEILINGS:
            return  # How it is compared cannot be seen.
        total = survey.offers[instance.name].get(CEILINGS[name], Offer("", "")).value
        is_beyond = exceeds(total)
    else:
        is_beyond = instance.name not in survey.select("-l", f"{name}={asked}")
        total = "less" if is_counted and survey.busy[scope] else offer.value
    if is_beyond or ((is_counted or name in CEILINGS) and exceeds(offer.value)):
        left = offer.value if is_counted or not is_beyond else ""
        # It may be counted once a job, and then only the master's host need have it.
        is_once = is_counted and scope != "global"
        yield Limit(cause, scope, 0 if is_beyond else math.inf, 0, total, left, is_once)
