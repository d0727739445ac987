"""Why something cannot be installed here. Only Refused and HashMismatch say anything about the build."""

from checks.model.build import ResolvedFile
from monitor.errors import MonitorError


class Stopped(MonitorError):
    """The monitor is shutting down, so a test's end says nothing about the packages."""


class InstallError(MonitorError):
    """The message is a clause that can follow "not checked:"."""


class Unsupported(InstallError):
    """Trying again on this machine would not help."""


class Refused(InstallError):
    """A file is malformed, or would reach outside its environment."""

    def __init__(self, file: ResolvedFile, reason: str) -> None:
        super().__init__(f"{file.file} cannot be installed: {reason}")
        self.file, self.reason = file, reason


class HashMismatch(InstallError):
    """A download is a whole archive, but not the one that the index lists."""

    def __init__(self, file: ResolvedFile, served: str) -> None:
        super().__init__(f"{file.file} does not match its listed hash: listed {file.digest}, served {served}")
        self.file, self.served = file, served
