import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools import Outcome
from sgetools.core.errors import ParseError
from sgetools.engine.accounting import AccountingFile, Position, parse_accounting, parse_qacct
from sgetools.engine.results import judge


def line(job=7, failed=0, status=0, time="1600000000", category="-l a=1", more=""):
    usage = ":".join(["0"] * 17)
    return (
        f"all.q:n1:staff:ada:solve:{job}:sge:0:{time}:{time}:{time}:{failed}:{status}:2.5:{usage}:"
        f"NONE:dept:NONE:4:0:1.5:0.1:0.1:{category}:0.000000:NONE:1024.000000:0:0{more}\n"
    ).encode()


@given(st.sampled_from(["", "000"]), st.text("-l a=1:"), st.sampled_from(["", ":NONE:0:x:y"]))
def test_time_units_colons_in_the_category_and_extra_columns(zeros, category, more):
    data = b"# Version\n" + line(time=f"1600000000{zeros}", category=category, more=more)
    (record,) = parse_accounting(data)
    assert (record.job_id, record.task, record.pe_task, record.slots) == (7, None, None, 4)
    assert (record.ended.timestamp(), record.wallclock, record.maxvmem) == (1600000000, 2.5, 1024)


def test_a_shifted_record_is_an_error():
    with pytest.raises(ParseError, match="damaged"):
        parse_accounting(line().replace(b"solve", b"sol:ve"))


def test_json_lines():
    entry = {"job_number": 7, "task_number": 2, "job_name": "x", "owner": "ada", "qname": "q"}
    entry |= {"hostname": "n1", "slots": 1, "failed": 0, "exit_status": 3}
    entry |= {"start_time": 1600000000000001, "usage": {"usage": {"cpu": 0.5, "maxvmem": 9.0}}}
    (record,) = parse_accounting(json.dumps(entry).encode())
    assert (record.task, record.exit_status, record.cpu, record.maxvmem) == (2, 3, 0.5, 9)
    assert record.started.microsecond == 1


def qacct(**fields):
    known = {"qname": "q", "hostname": "n1", "owner": "ada", "jobname": "x", "jobnumber": 7}
    known |= {"taskid": "undefined", "slots": 1, "failed": 0, "exit_status": 0}
    text = "".join(f"{key:13}{value}  \n" for key, value in (known | fields).items())
    return f"======\n{text}Total System Usage\n WALLCLOCK  CPU\n=======\n  21  0.5\n".encode()


@pytest.mark.parametrize(
    "time", ["Mon Mar  6 17:49:46 2017", "03/06/2017 17:49:46.000", "2017-03-06 17:49:46.000000"]
)
def test_qacct_of_each_dialect(time):
    (record,) = parse_qacct(qacct(end_time=time, cpu="0.529s", exit_status="137   (Killed)"))
    assert record.ended == datetime(2017, 3, 6, 17, 49, 46).astimezone()
    assert (record.cpu, record.exit_status) == (0.529, 137)


def test_status_zero_of_a_job_that_never_ran_is_no_success():
    (record,) = parse_qacct(qacct(failed="27  : searching requested shell", start_time="-/-"))
    result = judge(record)
    assert (result.outcome, result.exit_status, record.started) == (Outcome.FAILED, -1, None)
    assert "shell" in result.reason


def test_reading_goes_on_across_half_lines_and_rotation(tmp_path):
    path, accounting = tmp_path / "accounting", AccountingFile(tmp_path)
    assert accounting.read({7}, Position()) == ([], Position())
    path.write_bytes(line(status=1) + line(job=77) + line(status=2)[:30])
    records, position = accounting.read({7}, Position())
    assert [record.exit_status for record in records] == [1]
    with path.open("ab") as file:
        file.write(line(status=2)[30:])
    path.rename(tmp_path / "accounting.0")
    path.write_bytes(line(status=3))
    assert [record.exit_status for record in accounting.read({7}, position)[0]] == [2, 3]
