"""What is known of an installed environment beyond its packages: the machine, and the state of the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from checks.linking.system import Search


class Damage(NamedTuple):
    """How a package's code on disk differs from its record. Paths are from site-packages, where they lie in it."""

    modules: tuple[str, ...]  # that its users import, by its record
    gone: tuple[str, ...]
    replaced: Mapping[str, str]  # path -> the package whose file is there now


@dataclass(frozen=True)
class Environment:
    platform: str
    search: Search
    glibc: tuple[int, ...] | None
    host_runtimes: frozenset[str] = frozenset()  # the sonames of CUDA's runtime that `dlopen` would find outside it
    damage: Mapping[str, Damage] = field(default_factory=dict)  # by package
