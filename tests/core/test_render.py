import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgetools.core.errors import InputError
from sgetools.core.render import fill, quote


def as_sh_reads(word):
    script = os.fsencode(f"id=7; printf '%s\\0' {word}")
    done = subprocess.run(["sh"], input=script, capture_output=True, check=True)
    return os.fsdecode(done.stdout).split("\0")[:-1]


@given(st.text("'\"\\$`#\n\r (){}*;&é~!a"))
def test_quoted_text_is_one_word_and_no_directive(text):
    assert as_sh_reads(quote(text)) == [text]
    assert "\n#" not in quote(text)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("in.{task}.{task}", "in.7.7"),
        ("{{task}}", "{task}"),
        ("${task} ${HOME}", "${task} ${HOME}"),
        ("{print $1} {{a}} {tasks}", "{print $1} {{a}} {tasks}"),
        ('{"id":{task}}', '{"id":7}'),
        ("task", "task"),
        ("", ""),
    ],
)
def test_placeholders(text, word):
    assert as_sh_reads(fill(text, {"task": "$id"})) == [word]


def test_nul_is_refused():
    with pytest.raises(InputError, match="NUL"):
        quote("a\0b")
