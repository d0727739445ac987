"""What a real machine adds to the packages that are installed on it."""

from dataclasses import dataclass

from checks.linking.system import Search
from checks.model.binary import Binary


@dataclass(frozen=True)
class Environment:
    platform: str
    search: Search
    glibc: tuple[int, ...] | None
    system: Binary  # the libraries that belong to no package of the environment
