"""Accounting records in each dialect."""

import json

NOON = 1_700_000_000
DAY = 86400
DIALECTS = ("seconds", "appended", "milliseconds", "json", "later json")


def record(job=7, *, dialect="seconds", end=NOON, wall=100, account="sge", **given):
    """`end=0` is a run that the qmaster gave up, which has no times."""
    start = end and end - wall
    f = {"qname": "all.q", "owner": "ada", "job_name": "solve", "project": "NONE", "slots": 1}
    f |= {"task_number": 0, "failed": 0, "exit_status": 0, "cpu": 50, "maxvmem": 2**29}
    f |= {"category": "NONE", "pe_taskid": "NONE", "submitted": start, **given}
    scale = 10**6 if "json" in dialect else 1000 if dialect == "milliseconds" else 1
    times = [time * scale for time in (f.pop("submitted"), start, end)]
    if "json" in dialect:
        figures = {"cpu": f.pop("cpu"), "maxvmem": f.pop("maxvmem"), "io": 0.5}
        f = {key: value for key, value in f.items() if value != "NONE"}
        f |= dict(zip(("submission_time", "start_time", "end_time"), times))
        f["usage"] = {
            "rusage": {"ru_wallclock": wall},
            "usage" if dialect == "json" else "eusage": figures,
        }
        entry = {"job_number": job, "hostname": "n1", **f}
        line = json.dumps(entry, separators=(",", ":"), ensure_ascii=False)
    else:
        columns = [f["qname"], "n1", "staff", f["owner"], f["job_name"], job, account, 0, *times]
        columns += [f["failed"], f["exit_status"], wall, *[0] * 17, f["project"], "dept", "NONE"]
        columns += [f["slots"], f["task_number"], f["cpu"], 0, 0.5, f["category"], "0.000000"]
        columns += [f["pe_taskid"], f["maxvmem"], 0, 0]
        columns += [] if dialect == "seconds" else ["NONE", "ada@n1", 0, 0, "qsub x", "2.5"]
        line = ":".join(map(str, columns))
    return f"{line}\n".encode(errors="surrogateescape")
