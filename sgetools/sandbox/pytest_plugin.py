"""pytest fixtures, there wherever sgetools is installed. None starts a cell until it is used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from sgetools.engine.cell import Cell
    from sgetools.sandbox.sandbox import Sandbox


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("sge_nodes", "number of nodes in the sgetools sandbox", default="2")


def _sandbox(config: pytest.Config) -> Iterator[Sandbox]:
    from sgetools.sandbox.sandbox import Sandbox

    with Sandbox.start(int(config.getini("sge_nodes"))) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def sge_sandbox(pytestconfig: pytest.Config) -> Iterator[Sandbox]:
    """One real cell for the whole test run."""
    yield from _sandbox(pytestconfig)


@pytest.fixture
def sge_fresh_sandbox(pytestconfig: pytest.Config) -> Iterator[Sandbox]:
    """A real cell of this test's own, to reconfigure or break."""
    yield from _sandbox(pytestconfig)


@pytest.fixture
def sge_cell(sge_sandbox: Sandbox) -> Iterator[Cell]:
    """The `Cell` of `sge_sandbox`. Jobs that the test leaves are deleted."""
    yield sge_sandbox.cell
    sge_sandbox.cell.delete(sge_sandbox.cell.jobs())
