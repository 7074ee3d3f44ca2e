"""The controller's judgement, with a clock, a network and a cell that the test steers."""

from types import SimpleNamespace

import pytest

from sgetools.core.plan import Plan, Step
from sgetools.services import StoreUnreachableError, controller, lost_hosts


class World:
    def __init__(self, monkeypatch):
        self.time, self.answers, self.has_majority = 1000.0, True, True
        self.load, self.closed, self.requeued = lambda: 0, set(), []
        self.while_closing = lambda: None
        store = SimpleNamespace(refresh=self.refresh, glance=lambda: None, all=lambda kind: {})
        for module in (controller, lost_hosts):
            monkeypatch.setattr(module, "now", lambda: self.time)
        monkeypatch.setattr(lost_hosts, "knock", self.knock)
        monkeypatch.setattr(controller, "open_store", lambda cell: store)
        monkeypatch.setattr(controller, "_our_closures", lambda cell: set(self.closed))
        monkeypatch.setattr(controller, "plan_close", self.plan_close)
        monkeypatch.setattr(controller, "plan_reopen", lambda *_: self.closed.clear() or Plan())
        monkeypatch.setattr(controller.Controller, "_requeue", self.requeued.append)
        host = SimpleNamespace(
            name="localhost", queues=[SimpleNamespace(is_unreachable=False, used=1)]
        )
        cell = SimpleNamespace(hosts=lambda: [host], runner=SimpleNamespace(run=self.qconf))
        self.controller = controller.Controller(cell, 5)
        self.run(2)
        self.answers = False

    def refresh(self):
        if not self.has_majority:
            raise StoreUnreachableError("no majority")

    def knock(self, doors, timeout):
        return dict.fromkeys(doors, True) if self.answers else {}

    def qconf(self, *argv, check):
        return SimpleNamespace(stdout=b"load_values  arch=lx,mem_free=%dM\n" % self.load())

    def plan_close(self, cell, *closure):
        self.closed.add(closure)
        return Plan((Step("close", lambda on_undo: self.while_closing()),))

    def run(self, seconds):
        for _ in range(seconds):
            self.time += 1
            self.controller.step()


@pytest.fixture
def world(monkeypatch):
    return World(monkeypatch)


def test_a_silent_host_is_lost_as_soon_as_its_time_is_up(world):
    world.run(5)
    assert not world.requeued
    world.run(1)
    assert world.requeued == ["localhost"]


def test_a_controller_that_is_cut_off_blames_no_host(world):
    world.has_majority = False
    world.run(20)
    world.has_majority = True
    world.run(4)
    assert (world.closed, world.requeued) == (set(), [])


def test_a_host_that_still_reports_to_the_qmaster_is_not_lost(world):
    world.load = lambda: world.time
    world.run(30)
    assert (world.closed, world.requeued) == (set(), [])
    world.load = lambda: 0
    world.run(12)
    assert world.requeued


def test_a_host_that_returns_while_the_cell_is_locked_keeps_its_jobs(world):
    def wait_for_the_lock():
        world.time += 200
        world.answers = True

    world.while_closing = wait_for_the_lock
    world.run(10)
    assert world.time > 1200
    assert (world.closed, world.requeued) == (set(), [])


def test_time_in_which_nobody_knocked_is_no_silence(world):
    world.run(1)
    world.time += 200
    world.run(4)
    assert not world.requeued
