import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools import TaskRange
from sgetools.core.errors import InputError
from sgetools.core.tasks import parse_task_list
from sgetools.core.units import format_size, parse_duration, parse_size


@given(st.integers(1, 500), st.integers(1, 10**6), st.integers(1, 1000))
def test_a_counted_range_has_its_count_and_survives_printing(count, base, stride):
    tasks = TaskRange.counted(count, base, stride)
    assert list(tasks) == [base + index * stride for index in range(count)]
    assert TaskRange.parse(str(tasks)) == tasks


def test_range_spellings():
    assert str(TaskRange.counted(10, 1001, 2)) == "1001:1019:2"
    assert TaskRange.parse("1001-1019:2") == TaskRange.parse(" 1001:1019:2\n")
    assert sum(map(len, parse_task_list("1-3:1,5,6,8,9"))) == 7


@pytest.mark.parametrize("text", ["0-3", "5-1", "1,3,10", "1-5:0", "", "a", "1-9999999999", "-1"])
def test_ranges_that_qsub_refuses_or_bends_are_refused(text):
    with pytest.raises(InputError):
        TaskRange.parse(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [("16G", 2**34), ("1g", 10**9), ("7.020KB", 7188), ("0.000B", 0), ("2 GiB", 2**31), ("5", 5)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@given(st.integers(0, 2**50))
def test_a_printed_size_reads_back_closely(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)


@given(st.integers(0, 999), st.integers(0, 59), st.integers(0, 59))
def test_durations(hours, minutes, seconds):
    total = hours * 3600 + minutes * 60 + seconds
    spellings = (f"{hours}:{minutes:02}:{seconds:02}", f"{hours}h{minutes}m{seconds}s", str(total))
    assert {parse_duration(text) for text in spellings} == {total}


@pytest.mark.parametrize("text", ["1:30", "", "soon", "-5", "::"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(InputError, match="H:MM:SS"):
        parse_duration(text)


def test_hexadecimal_and_octal_are_read_as_grid_engine_does():
    assert [parse_size(text) for text in ("0x10M", "010M", "0x1B")] == [2**24, 2**23, 27]
    assert [parse_duration(t) for t in ("0x10", "010", "010m", "00:00:010")] == [16, 8, 600, 10]
