"""Errors that end a command with a message and no traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_Caught = type[Exception] | tuple[type[Exception], ...]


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


@contextmanager
def explained(caught: _Caught, kind: Callable[[str], Exception], what: str) -> Iterator[None]:
    """Raise `kind` in place of what is caught, with `what` and then its cause: `cannot write x: Permission denied`."""
    try:
        yield
    except caught as error:
        raise kind(f"{what}: {getattr(error, 'strerror', None) or error}") from None


def parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    """Read an option's value. The parser's ValueError becomes a UsageError that names the flag."""
    with explained(ValueError, UsageError, flag):
        return parse(text)
