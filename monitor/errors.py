"""Errors that end a command with a message and no traceback."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class MonitorError(Exception):
    exit_status = 3


class UsageError(MonitorError):
    """Bad arguments or configuration."""

    exit_status = 2


class NotFoundError(UsageError):
    """An id names nothing."""


class UnsetVariable(UsageError):
    """It stands in place of a value that names a variable which is not set, and is raised by what reads that value."""


class StorageError(MonitorError):
    """The database or the disk refused."""


def parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    """Read an option's value. The parser's ValueError becomes a UsageError that names the flag."""
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
