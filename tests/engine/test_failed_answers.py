"""What Grid Engine prints in place of an answer."""

import pytest

from sgetools.core.errors import CommandError, NotAuthorizedError, QmasterUnreachableError
from sgetools.engine.job_details import parse_job_details
from sgetools.engine.job_rows import parse_jobs
from sgetools.engine.messages import last_message


@pytest.mark.parametrize("parse", [parse_job_details, parse_jobs])
@pytest.mark.parametrize("end", ["", "</comunication_error>"])
@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("unable to send message to qmaster on host &quot;head&quot;", QmasterUnreachableError),
        ("denied: host &quot;head&quot; is neither submit nor admin host", NotAuthorizedError),
    ],
)
def test_failure_inside_the_xml(parse, end, said, kind):
    with pytest.raises(kind, match='host "head"') as raised:
        parse(
            f"<?xml version='1.0'?>\n<comunication_error ><AN_text>{said}</AN_text>{end}".encode()
        )
    assert "<" not in str(raised.value)


def test_a_path_cannot_pass_for_a_message(tmp_path):
    stamp = "01/02/2027 15:00:00|worker|head|W|"
    (tmp_path / "messages").write_text(
        f"{stamp}job 5.1 failed: a|b\n{stamp}job 6.1 failed: no /x|job 5.1 failed: forged\n"
    )
    assert last_message(tmp_path, "job 5.1 failed") == "job 5.1 failed: a|b"


@pytest.mark.parametrize("line", [" elsewhere", " other node1"])
def test_host_whose_name_does_not_resolve(cell, sge_sandbox, caplog, line):
    others = list(sge_sandbox.nodes[1:])
    hosts = sge_sandbox.root / "etc/hosts"
    before = hosts.read_text()
    hosts.write_text(before.replace(" node1", line))
    try:
        for kind in ("host", "config"):
            assert [found.name for found in cell.config.all(kind)] == others
            readable = cell.config.all_and_global(kind, partly=True)
            assert [found.name for found in readable] == ["global", *others]
            with pytest.raises(CommandError, match="node1, since on this host"):
                cell.config.all_and_global(kind)
    finally:
        hosts.write_text(before)
    assert "node1" in caplog.text
