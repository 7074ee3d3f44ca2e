"""GRAM's numbers for states and failures, and the errors that carry them."""

from __future__ import annotations

import enum

from sgetools.core.errors import InputError, SgeToolsError


class State(enum.IntEnum):
    PENDING = 1
    ACTIVE = 2
    FAILED = 4
    DONE = 8
    SUSPENDED = 16


class Code(enum.IntEnum):
    """A client exits with one of these, and prints Globus's own words for it."""

    UNKNOWN_ATTRIBUTE = 1
    DIRECTORY = 4
    EXECUTABLE_MISSING = 5
    CANCELLED = 8
    STDIN = 11
    MAX_TIME = 13
    COUNT = 14
    EXECUTION_FAILED = 17
    JOB_TYPE = 19
    ARGUMENT_FILE = 21
    JOB_TYPE_UNSUPPORTED = 26
    JOB_FOLDER = 28
    CANCEL_FAILED = 31
    HOST_COUNT = 35
    UNSUPPORTED = 36
    QUEUE = 37
    PROJECT = 38
    EVALUATION = 39
    ARRAY_RANGE = 40
    DRY_RUN = 41
    MISCONFIGURED = 47
    BAD_RSL = 48
    ARGUMENTS = 50
    ENVIRONMENT = 54
    NOT_EXECUTABLE = 72
    STDOUT = 73
    STDERR = 74
    NO_EXECUTABLE = 81
    MIN_MEMORY = 86
    MAX_MEMORY = 87
    NO_MPIRUN = 98
    WALL_TIME = 102
    CPU_TIME = 104
    UNKNOWN_JOB = 156


class GramError(SgeToolsError):
    """A failure, with the `code` by which a Globus client knows it."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class InvalidJobError(GramError, InputError):
    """The job's description is wrong. Nothing was submitted."""
