"""Reasons why this machine cannot install or run something. None of them says that the build is broken."""

from checks.model.resolution import ResolvedFile
from monitor.errors import MonitorError


class InstallError(MonitorError):
    """The message is a clause that can follow "not checked:"."""


class HashMismatch(InstallError):
    """A download is a whole archive, but not the one that the index lists."""

    def __init__(self, file: ResolvedFile, served: str) -> None:
        super().__init__(f"{file.file} does not match its listed hash: listed {file.digest}, served {served}")
        self.file, self.served = file, served
