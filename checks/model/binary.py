"""Facts read from the shared libraries of one package."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Binary:
    file: str
    package: str
    version: str
