"""Reading rows and filling commands, with no cell."""

import csv
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.arrays import Commands, Files, Grid, Records, Table, row_files
from sgetools.arrays.placeholders import Placeholders
from sgetools.core.errors import InputError

CELLS = st.text("'\"\\$`#\n\r\t ,;|(){}qtné\x81\udcff")
CLEAN = (["id", "name"], [["007", "wing, left"], ["1e3", "a;b"]])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(rows, mentioned=()):
    columns, cells = rows.read(mentioned, Path.cwd())
    return list(columns), [list(row) for row in cells]


def table(data, mentioned=("id", "name"), name="t.csv", **options):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read(Table(name, **options), mentioned)


@pytest.mark.parametrize("mentioned", [["id", "name"], ["name"], []])
@pytest.mark.parametrize(
    "text",
    [
        'id,name\n007,"wing, left"\n1e3,a;b',
        '\ufeffid,name\r\n007,"wing, left"\r\n1e3,a;b\r\n',
        'id,name\r007,"wing, left"\r1e3,a;b\r',
        'id;name\n007;wing, left\n1e3;"a;b"\n',
        'sep=;\nid;name\n007;wing, left\n1e3;"a;b"\n',
        "id\tname\n007\twing, left\n1e3\ta;b\n",
        'id, name\n007, "wing, left"\n1e3, a;b\n',
        '\n,\nid,name\n,\n007,"wing, left"\n\n  \n1e3,a;b\n,\n',
        'Wing cases,\n,\nid,name\n007,"wing, left"\n1e3,a;b\n',
        'id ,name,,\n007,"wing, left",,\n1e3,a;b\n',
    ],
)
def test_tables_as_they_are_saved(text, mentioned):
    assert table(text, mentioned) == CLEAN


def test_the_commands_columns_find_the_header():
    text = 'Cases, May, 2020\nBy,Ada\nID,Name\n007,"wing, left"\n1e3,a;b\n'
    assert table(text) == (["ID", "Name"], CLEAN[1])
    assert table("Samples\nid\n1\n2\n", ["id"]) == (["id"], [["1"], ["2"]])
    assert table("id\n1,5\n", ["id"], name="t.tsv") == (["id"], [["1,5"]])
    assert table("id:name\n1:2\n", delimiter=":") == (["id", "name"], [["1", "2"]])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("", "is empty"),
        ("id,name\n1,a\n2\n", "line 3: the row has 1 cells"),
        ("id,name\n1,a,b\n", "line 2: the row has 3 cells"),
        ('id,name\n1,"open\n2,b\n', "double quote"),
        ("key,kind\n1,size\n2,name\n3,age\n", "line 3 has the name.*spelling"),
        ("\ufeffid,name\n1,a\n" * 2, "header stands here again"),
        ("id\n1,5\n", "If each line is one cell"),
        ("id,name\n1,a\nid,name\n", "header stands here again"),
        ("id,name\n1,é\n".encode("latin-1"), "not UTF-8"),
        ("id,name\n1,a\n".encode("utf-16-le"), "not UTF-8"),
        pytest.param("x" * 5 * 2**20, "over 4 MiB", id="long"),
    ],
)
def test_bad_tables_name_the_cause(data, words):
    with pytest.raises(InputError, match=words):
        table(data)


@given(
    st.lists(st.tuples(st.text('a ,;\t"\n\r'), st.text('a ,;\t"\n\r')), max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_csv_writes_is_read_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "name"), *rows])
    assert read(Table(path), ["name"])[1] == [list(row) for row in rows if "".join(row).strip()]


def test_commands():
    Path("c").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\necho a # b\r\n\r\n  # c\r\nls \\\\")
    assert read(Commands("c")) == (["command"], [["echo a # b"], ["ls \\\\"]])
    for blank in ("", " "):
        Path("c").write_text(f"rm -r \\{blank}\n  old\n")
        with pytest.raises(InputError, match="line 1 ends in a backslash"):
            read(Commands("c"))


def test_a_row_of_sums_is_pointed_out(caplog):
    assert table(b"id,name\n1,a\nTotal,\n")[1][-1] == ["Total", ""]
    assert "ends in a row 'Total'" in caplog.text


def test_a_huge_axis_is_refused_unread():
    with pytest.raises(InputError, match="20,000,000 rows"):
        read(Grid({"a": range(10**12)}))


def test_files():
    Path("d").mkdir()
    for name in ("-rf.txt", "d/a b.txt", "no.dat"):
        Path(name).touch()
    assert read(Files("**/*.txt"))[1] == [
        ["./-rf.txt", ".", "-rf.txt", "-rf"],
        ["d/a b.txt", "d", "a b.txt", "a b"],
    ]
    assert next(Files("*.dat").read((), Path("/"))[1])[0] == os.path.abspath("no.dat")
    with pytest.raises(InputError, match="no file matches"):
        read(Files("*.none"))


def test_grids_and_records():
    rows = [["1", "x"], ["1", "y"], ["2", "x"], ["2", "y"]]
    assert read(Grid({"a": [1, 2], "b": ["x", "y"]})) == (["a", "b"], rows)
    assert read(Records([{"a": 1, "b": "x"}, {"b": "y", "a": 1}])) == (["a", "b"], rows[:2])
    for bad in (Grid({"a": "xy"}), Grid({n: range(99) for n in "abcde"}), Records([{"a": 1}, {}])):
        with pytest.raises(InputError):
            read(bad)


@given(st.lists(CELLS, max_size=4))
def test_a_stored_row_is_the_same_to_sh_and_to_python(cells):
    (line,) = row_files.encode([7], [cells])
    assert (line.count(b"\n"), list(row_files.decode(line))) == (1, cells)
    script = b"q=\\' t='\t' n='\n'; row() { printf '%s\\0' \"$@\"; }\n" + line
    done = subprocess.run(["sh"], input=script, capture_output=True, check=True)
    assert os.fsdecode(done.stdout).split("\0")[:-1] == ["7", *cells]


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("{sample}.{task}.{Read Depth}", "s.7.30"),
        ("{SAMPLE} {read depth}", "s 30"),
        ("{{sample}} {{other}} ${sample}", "{sample} {other} ${sample}"),
        ('{"id":{sample}}', '{"id":s}'),
        *((kept, kept) for kept in ("{print $1}", "{print}", "{}", "a{3}", "{a,b}", "{n++}")),
    ],
)
def test_placeholders(word, filled):
    assert Placeholders(["sample", "Read Depth"]).show(word, ["7", "s", "30"]) == filled


@pytest.mark.parametrize("word", ["{smaple}", "x{other}", "{read dept}", "{twice}"])
def test_a_misspelt_or_ambiguous_column_is_refused(word):
    with pytest.raises(InputError, match="column"):
        Placeholders(["sample", "read depth", "twice", "twice"]).fill(word)


@pytest.mark.parametrize(
    "shell", [["sh", "-c"], ["env", "/bin/bash", "-eo", "pipefail", "-lc"], ["bash", "-c", "--"]]
)
def test_a_cell_never_becomes_shell_code(shell):
    def guarded(*words):
        return list(Placeholders(["a", "b"]).guard([*shell, *words], [["x.1", "$(rm y)"]]))

    assert guarded('cat {a} "$1"', "sh", "{b}") == [["x.1", "$(rm y)"]]
    with pytest.raises(InputError, match="Pass it as an argument"):
        guarded("cat `echo '{b}'`")


@pytest.mark.parametrize("shell", ["dash", "bash"])
@given(st.text("'\"\\$`#*\n ;(){}a").map("{}.".format))
def test_a_cell_inside_a_script_is_one_word_in_any_quotes(shell, value):
    script = r"""(printf '%s\0' {a} "\"{a}" '\'{a} '"{a}' \'{a} "$(printf %s {a})'{a}" {{a}} {n})"""
    command, placeholders = [shell, "-c", script], Placeholders(["a", "n"])
    list(placeholders.guard(command, [["x y", "1"], [value, "1"]]))
    argv = [placeholders.show(word, ["2", value, "1"]) for word in command]
    printed = subprocess.run(argv, capture_output=True, check=True, text=True).stdout
    starts = ["", '"', "\\", '"', "'", f"{value}'"]
    assert printed.split("\0") == [*(start + value for start in starts), "{a}", "1", ""]


@pytest.mark.parametrize("words", [["find", "{a}", "-exec", "ls", "{}", ";"], ["grep", "x{2}"]])
def test_a_programs_own_braces_are_no_missing_column(words):
    placeholders = Placeholders(["a"])
    placeholders.check_used(words)
    assert placeholders.show(words[-1], ["1", "x"]) == words[-1]


def test_endless_rows_and_headers_are_refused():
    with pytest.raises(InputError, match="the row is over the limit of 4 MiB"):
        table(b"id,name\n" + (b'"' + b"x" * 1000 + b'\n",') * 5000)
    with pytest.raises(InputError, match="over 100,000 columns"):
        table(b"id,name" + b",x" * 100_000)
