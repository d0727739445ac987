"""How deep an install is checked, and what was left out."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    """In the order in which they run."""

    METADATA = "metadata"
    IMPORTS = "imports"
    LIBRARIES = "libraries"
    SMOKE = "smoke"


class Skip(NamedTuple):
    """A level, or part of one, that was asked for and not checked."""

    level: Level
    reason: str  # a clause that can follow "not checked:"
    doubts: tuple[str, ...] = ()  # modules or names that could not be followed, though the level ran

    def to_json(self) -> dict[str, str]:
        return {"level": self.level.value, "reason": self.reason}

    @classmethod
    def from_json(cls, data: Mapping[str, str]) -> "Skip":
        return cls(Level(data["level"]), data["reason"])
