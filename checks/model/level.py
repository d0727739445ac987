"""How deep an install is checked, and what was left out."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, NamedTuple


class Level(StrEnum):
    """In the order in which they run."""

    METADATA = "metadata"
    IMPORTS = "imports"
    LIBRARIES = "libraries"
    SMOKE = "smoke"

    @classmethod
    def in_order(cls, levels: Collection["Level"]) -> tuple["Level", ...]:
        return tuple(level for level in cls if level in levels)


class Skip(NamedTuple):
    """A level, or part of one, that was asked for and not checked."""

    level: Level
    reason: str  # a clause that can follow "not checked:"
    doubts: tuple[str, ...] = ()  # modules or names that could not be followed, though the level ran

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"doubts": list(self.doubts)}
