"""Errors that end a command with a message and no traceback."""


class MonitorError(Exception):
    exit_status = 3


class UsageError(MonitorError):
    """Bad arguments or configuration."""

    exit_status = 2


class NotFoundError(UsageError):
    """An id names nothing."""


class StorageError(MonitorError):
    """The database or the disk refused."""
