import pytest
from support import AWKWARD, wait_until

from sgetools.core.errors import CommandError, WaitTimeoutError


def test_output_status_and_input(cell, work):
    script = 'printf "%s\\0" "$@" "$VALUE"; cat; echo complaint >&2; exit 4'
    command = ["sh", "-c", script, "sh", *AWKWARD]
    result = cell.run(command, env={"VALUE": "a,b\nc"}, stdin="typed", timeout=60)
    assert result.stdout.split("\0") == [*AWKWARD, "a,b\nc", "typed"]
    assert (result.exit_status, result.stderr) == (4, "complaint\n")
    assert not list(work.glob("*/*.sh"))


def test_a_refusal_is_not_the_commands_status(cell):
    with pytest.raises(CommandError, match="no_such"):
        cell.run(["true"], resources={"no_such": 1}, timeout=60)
    with pytest.raises(CommandError, match="no_such"):
        cell.session(resources={"no_such": 1}, timeout=60)


@pytest.mark.parametrize("resources", [{}, {"arch": "none-has-it"}], ids=["running", "waiting"])
def test_a_timeout_leaves_no_job(cell, resources):
    with pytest.raises(WaitTimeoutError):
        cell.run(["sleep", "600"], resources=resources, timeout=3)
    wait_until(lambda: not cell.jobs())


def test_a_session_that_never_starts_leaves_no_job(cell):
    with pytest.raises(WaitTimeoutError):
        cell.session(resources={"arch": "none-has-it"}, timeout=2)
    wait_until(lambda: not cell.jobs())


def test_a_shell_session_keeps_its_state(cell):
    with cell.session(resources={"hostname": "node2"}, timeout=60) as session:
        assert session.run("hostname; cd /; test -t 0").stdout == "node2\n"
        assert session.run("pwd").stdout == "/\n"
        assert session.run("(exit 3)").exit_status == 3
        words = [*AWKWARD, "\x03\x04~.", "x" * 5000]
        assert session.run(["printf", "%s|", *words]).stdout == "".join(f"{w}|" for w in words)
        session.sendline("sleep 600")
    wait_until(lambda: not cell.jobs())


def test_a_dialogue_with_a_program(cell):
    program = ["sh", "-c", 'printf "Name? "; read name; echo "Hello, $name!"']
    with cell.session(program, timeout=60) as session:
        session.expect(r"Name\? ")
        session.sendline("Ada")
        assert session.expect("!").endswith("Hello, Ada")
        with pytest.raises(CommandError, match="has ended"):
            session.expect("more")


def test_a_large_input_and_status_100(cell):
    result = cell.run(["sh", "-c", "wc -c; exit 100"], stdin="x" * 3_000_000, timeout=60)
    assert (result.stdout.strip(), result.exit_status) == ("3000000", 100)
    wait_until(lambda: not cell.jobs())
