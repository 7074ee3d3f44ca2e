import pytest
from support import is_gone, named, needs_root, wait_until

from sgetools.core.errors import InputError, QmasterUnreachableError

pytestmark = needs_root


def test_cut_off_kill_and_restart(sge_fresh_sandbox):
    sandbox = sge_fresh_sandbox

    def answers(host):
        return (
            sandbox.run(["timeout", "2", "bash", "-c", f": </dev/tcp/{host}/6445"]).returncode == 0
        )

    sandbox.spawn(["sleep", "600"], host="node1")
    wait_until(lambda: named(sandbox.processes("node1"), "sleep"))
    daemons, others = sandbox.processes("node1"), sandbox.processes("node2")
    sandbox.cut_off("node1")
    assert (answers("node1"), answers("node2")) == (False, True)
    sandbox.reconnect("node1")
    wait_until(lambda: answers("node1"))
    assert not any(map(is_gone, daemons))

    sandbox.kill_host("node1")
    wait_until(lambda: all(map(is_gone, daemons)))
    assert not any(map(is_gone, others))
    sandbox.restart_host("node1")
    wait_until(lambda: answers("node1"))

    sandbox.kill_host("head")
    impatient = sandbox.cell_on("node2")
    impatient.runner.timeout = 2
    with pytest.raises(QmasterUnreachableError):
        impatient.jobs()
    sandbox.restart_host("head")
    assert sandbox.cell_on("node2").jobs() == []
    with pytest.raises(InputError, match="unknown host"):
        sandbox.kill_host("node9")
