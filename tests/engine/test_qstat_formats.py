from datetime import datetime, timezone
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from sgetools import TaskRange
from sgetools.core.errors import ParseError
from sgetools.engine.hosts import parse_cluster_queues, parse_hosts, parse_queue_instances
from sgetools.engine.job_details import parse_job_details
from sgetools.engine.job_rows import parse_jobs


def row(number=1, state="qw", more=""):
    return (
        f'<job_list state="pending">\n <JB_job_number>{number}</JB_job_number><JB_name>x</JB_name>'
        f"<JB_owner>ada</JB_owner><state>{state}</state>{more}</job_list>\n"
    )


def listing(started="", pending=""):
    return (
        f"<?xml version='1.0'?>\n<job_info xmlns:xsd='a\nb'><queue_info>{started}</queue_info>"
        f"<job_info>{pending}</job_info>\n</job_info>\n"
    ).encode()


@st.composite
def rows(draw):
    fields = {
        "JB_job_number": str(draw(st.integers(1, 10**7))),
        "JB_name": draw(st.text("ab<>&'\";#é", min_size=1)),
        "JB_owner": "ada",
        "state": draw(st.sampled_from(["r", "qw", "hqw"])),
        "slots": str(draw(st.integers(1, 999))),
        **draw(
            st.dictionaries(st.sampled_from(["jclass_name", "JAT_ntix", "tickets"]), st.just(""))
        ),
        **draw(st.dictionaries(st.just("queue_name"), st.sampled_from(["", "a.q@n1"]))),
    }
    order = draw(st.permutations(list(fields)))
    texts = (f"<{t}>{escape(fields[t])}</{t}>" if fields[t] else f"<{t}/>" for t in order)
    return f'<job_list state="x">{draw(st.sampled_from(["", " "])).join(texts)}</job_list>'


@given(st.lists(rows(), max_size=4))
def test_rows_read_as_lxml_reads_them(texts):
    data = listing(pending="".join(texts))
    tags = ("JB_job_number", "JB_name", "state", "slots", "queue_name")
    expected = [
        tuple(element.findtext(tag) or None for tag in tags)
        for element in etree.fromstring(data.replace(b"a\nb", b"a")).iter("job_list")
    ]
    assert [
        (str(j.id), j.name, j.state, str(j.slots), j.queue) for j in parse_jobs(data)
    ] == expected


@given(st.data())
def test_a_listing_that_is_cut_short_is_never_a_shorter_list(data):
    whole = listing(row(1, "r"), row(2) + row(3)).rstrip()
    with pytest.raises(ParseError):
        parse_jobs(whole[: data.draw(st.integers(0, len(whole) - 1))])


@pytest.mark.parametrize(
    ("state", "true"),
    [
        ("qw", {"pending"}),
        ("hRwq", {"pending", "held"}),
        ("Eqw", {"error"}),
        ("hr", {"running", "held"}),
        ("dt", {"running", "being_deleted"}),
        ("s", {"suspended"}),
        ("RS", {"suspended"}),
    ],
)
def test_state_letters(state, true):
    (job,) = parse_jobs(listing(pending=row(state=state)))
    every = ("pending", "held", "error", "running", "being_deleted", "suspended")
    assert {name for name in every if getattr(job, f"is_{name}")} == true


@pytest.mark.parametrize(("fraction", "micro"), [("", 0), (".092", 92000), (".092001", 92001)])
def test_times_of_each_dialect(fraction, micro):
    started = row(state="r", more=f"<JAT_start_time>2024-04-08T15:28:15{fraction}</JAT_start_time>")
    (job,) = parse_jobs(listing(started))
    assert job.started == datetime(2024, 4, 8, 15, 28, 15, micro, timezone.utc)


def test_full_listing_gives_jobs_their_queue():
    request = '<hard_request name="h_rt" resource_contribution="0">360</hard_request>'
    data = listing(
        "<Queue-List><name>a.q@n1</name><slots_used>1</slots_used><slots_total>4</slots_total>"
        f'<resource name="mem_total" type="hl">2G</resource>{row(1, "r", request)}</Queue-List>'
        "<Queue-List><name>a.q@n2</name><state>au</state></Queue-List>",
        row(2, more="<tasks>1-10:2</tasks>"),
    )
    running, waiting = parse_jobs(data)
    assert (running.host, running.requests) == ("n1", (("h_rt", "360"),))
    assert (waiting.queue, waiting.task_count) == (None, 5)
    healthy, lost = parse_queue_instances(data)
    assert (healthy.state, healthy.used, healthy.resources) == ("", 1, {"mem_total": "2G"})
    assert lost.is_unreachable


def test_a_cluster_queue_may_have_no_load():
    data = b"<job_info><cluster_queue_summary><name>q</name><total>8</total></cluster_queue_summary></job_info>"  # noqa: E501
    (queue,) = parse_cluster_queues(data)
    assert (queue.load, queue.slots) == (None, 8)


def test_hosts_without_global_and_with_either_load():
    def host(name, **values):
        items = "".join(f"<hostvalue name='{key}'>{v}</hostvalue>" for key, v in values.items())
        return f"<host name='{name}'>{items}</host>"

    data = (
        host("global", num_proc="-")
        + host("a", num_proc=8, np_load_avg=0.5, mem_total="1.5G")
        + host("b", num_proc="-", load_avg="-", mem_total="-")
    )
    up, down = parse_hosts(f"<qhost>{data}</qhost>".encode())
    assert (up.load, up.mem_total) == (4, 3 * 2**29)
    assert (down.processors, down.load, down.mem_total) == (None, None, None)


@pytest.mark.parametrize("wrap", ["{}", "<element>{}</element>", "<Events>{}</Events>"])
@pytest.mark.parametrize("submitted", ["1600000000", "1600000000000", "1600000000000000"])
@pytest.mark.parametrize("requests", ["JB_hard_resource_list", "JRS_hard_resource_list"])
def test_details_whatever_the_wrappers_and_time_unit(wrap, submitted, requests):
    variables = wrap.format("<VA_variable>BARE</VA_variable>") + wrap.format(
        "<VA_variable>ODD</VA_variable><VA_value>a\x1b\xff</VA_value>"
    )
    request = wrap.format("<CE_name>h_rt</CE_name><CE_x/><CE_stringval>60</CE_stringval>")
    span = wrap.format("<RN_min>2</RN_min><RN_max>8</RN_max><RN_step>3</RN_step>")
    job = wrap.format(
        f"<JB_job_number>5</JB_job_number><JB_submission_time>{submitted}</JB_submission_time>"
        f"<JB_env_list>{variables}</JB_env_list><{requests}>{request}</{requests}>"
        f"<JB_pe_range>{span}</JB_pe_range><JB_ja_structure>{span}</JB_ja_structure>"
    )
    data = f"<detailed_job_info><djob_info>{job}</djob_info></detailed_job_info>"
    (details,) = parse_job_details(data.encode("latin-1"))
    assert details.submitted.timestamp() == 1600000000
    assert details.environment == {"BARE": None, "ODD": "a\ufffd\ufffd"}
    assert (details.requests, details.slots) == ({"h_rt": "60"}, (2, 8))
    assert details.array == TaskRange(2, 8, 3)


def test_an_unknown_job_in_ill_formed_xml():
    assert parse_job_details(b"<unknown_jobs><><ST_name>1</ST_name></></unknown_jobs>") == []


def test_entities_are_not_expanded(tmp_path):
    (tmp_path / "private").write_text("secret")
    data = (
        f'<!DOCTYPE qhost [<!ENTITY e SYSTEM "{tmp_path}/private">]>'
        "<qhost><host name='a'><hostvalue name='arch_string'>&e;</hostvalue></host></qhost>"
    )
    assert parse_hosts(data.encode())[0].arch is None
