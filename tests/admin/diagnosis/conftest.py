import os
import re
import shlex

import pytest
from support import AS_ADA, SGETOOLS, wait_until

from sgetools.admin.diagnosis.explanation import why
from sgetools.engine.cell import Cell
from sgetools.sandbox import Sandbox
from sgetools.sandbox.layout import user_name
from sgetools.sandbox.sandbox import DEFAULT_LICENSES

BLOCK = "until [ -e go ]; do sleep 0.1; done"
SAVE = """
for host in global node1 node2; do
    qconf -sconf $host >$host
    qconf -se $host | grep -Ev '^(load_values|processors)' >$host.host
done
qconf -sq all.q >queue; qconf -ssconf >scheduler; qconf -sc >complexes
"""
RESTORE = """
each() { qconf $1 2>/dev/null | sed "/^all.q$/d; s/^/$2 /"; }
qdel -u '*' || true
qmod -e '*' -usq '*' -cq '*' || true
while [ -n "$(qstat -u '*')" ]; do sleep 0.1; done
qconf $(each -srqsl -drqs) -Mq queue $(each -sql -dq) $(each -spl -dp) -Msconf scheduler \
    -Me global.host -Me node1.host -Me node2.host -Mc complexes
for host in global node1 node2; do
    qconf -sconf $host | cmp -s - $host || qconf -Mconf $host
done
qconf -ah node2 || true
qconf -sq all.q | cmp - queue
qconf -sc | cmp - complexes
rm -rf "$SGE_ROOT/default/common/sgetools"
"""


@pytest.fixture(scope="session")
def sge_sandbox():
    """Two nodes of two slots, whose scheduler does not explain itself."""
    with Sandbox.start(2, slots=2) as sandbox:
        sandbox.cell.config.change("scheduler", schedd_job_info="false")
        yield sandbox


@pytest.fixture(scope="session")
def restore(sge_sandbox):
    """Puts the cell back as it began. One script does so in a few calls of qconf."""
    folder = sge_sandbox.work / "pristine"
    folder.mkdir()

    def run(script):
        argv = ["sh", "-ec", script]
        done = sge_sandbox.run(argv, cwd=folder, env={"SGE_SINGLE_LINE": "1"}, timeout=120)
        assert done.returncode == 0, done.stderr

    run(SAVE)
    return lambda: run(RESTORE)


@pytest.fixture
def cell(sge_sandbox, work, restore):
    yield sge_sandbox.cell
    restore()
    sge_sandbox.licenses.serve(DEFAULT_LICENSES)


def seen_from(sandbox, host, user):
    """The cell, for a user on a host."""

    def launcher(argv, cwd):
        return sandbox.argv([*user, *argv], host=host, cwd=cwd)

    return Cell(sandbox.root, "default", environ=sandbox.environ, launcher=launcher)


class Site:
    """A cell as its users and admins meet it: through Grid Engine's own commands."""

    def __init__(self, sandbox):
        self.sandbox, self.cell, self.config = sandbox, sandbox.cell, sandbox.cell.config
        self.user = "ada" if os.geteuid() == 0 else user_name()
        self.switch = AS_ADA if os.geteuid() == 0 else []

    def on_submit_host(self, user=None):
        """The cell, for the jobs' owner on a host where qconf is refused."""
        self.config.delete("admin_host", "node2")
        return seen_from(self.sandbox, "node2", user or self.switch)

    def sh(self, command, **options):
        functions = f'sgetools() {{ {shlex.join(SGETOOLS)} "$@"; }}; '
        return self.sandbox.run(["sh", "-c", functions + command], timeout=60, **options)

    def qsub(self, options="", script="true"):
        argv = [*self.switch, "qsub", "-cwd", "-N", "case", *shlex.split(options)]
        done = self.sandbox.run(argv, input=script, timeout=60)
        found = re.search(r"Your job(?:-array)? (\d+)", done.stdout + done.stderr)
        assert found, done.stderr
        return int(found[1])

    def rows(self, job):
        return [row for row in self.cell.jobs() if row.id == job]

    def block(self, options="", count=1):
        """A job that runs until `release`."""
        job = self.qsub(options, BLOCK)
        wait_until(lambda: sum(row.state == "r" for row in self.rows(job)) >= count)
        return job

    def release(self):
        open("go", "w").close()

    def passed_over(self, job):
        """The job, once the scheduler has given it a priority and left it waiting."""
        wait_until(lambda: any(row.is_pending and row.priority for row in self.rows(job)))
        return job

    def stuck(self, options=""):
        return self.passed_over(self.qsub(options))

    def explain(self, job, *kinds, never=False):
        found = why(self.cell, job)
        assert [r.kind for r in found.reasons if r.kind != "priority"] == list(kinds), str(found)
        assert (found.never, found.unchecked) == (never, ()), str(found)
        return found

    def ended(self, job):
        wait_until(lambda: not self.rows(job) and self.cell.accounting(job))
        return job

    def runs(self, job):
        wait_until(lambda: why(self.cell, self.ended(job)).state == "succeeded")

    def cure(self, found, index=0):
        """Carry out the printed remedy, after which the job must run."""
        command = found.reasons[index].command
        assert command, str(found)
        self.sh(command)
        self.runs(found.job)

    def pe(self, name, rule, slots=99, queue="all.q", **fields):
        self.config.add("pe", name, allocation_rule=rule, slots=slots, **fields)
        if queue:
            self.cell.runner.run("qconf", "-aattr", "queue", "pe_list", name, queue)

    def consumable(self, name, places, **fields):
        self.config.add("complex", name, **{"consumable": "YES", **fields})
        for host, value in places.items():
            self.config.plan_complex_values({name: value}, host).apply()

    def queue(self, **fields):
        self.config.change("queue", "all.q", **fields)

    def ensure(self, kind, name, **fields):
        self.config.plan(kind, {name: fields}).apply()


@pytest.fixture
def site(sge_sandbox, cell):
    return Site(sge_sandbox)


@pytest.fixture
def fresh(sge_fresh_sandbox, monkeypatch):
    """A cell to break."""
    monkeypatch.chdir(sge_fresh_sandbox.work)
    return Site(sge_fresh_sandbox)
