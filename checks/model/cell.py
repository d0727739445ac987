"""Cells of the build matrix, and how sets of them are named."""

from collections.abc import Collection, Iterable
from datetime import date
from enum import StrEnum
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

from checks.model.platform import parse_platform
from checks.model.variant import parse_variant

PLATFORMS = (
    "linux-x86_64",
    "linux-aarch64",
    "windows-x86_64",
    "windows-arm64",
    "macos-arm64",
    "macos-x86_64",
)
ANY_PYTHON = "any"


class Verdict(StrEnum):
    OK = "ok"
    PENDING = "pending"
    STALE = "stale"
    WRONG_VARIANT = "wrong-variant"
    FAILS = "fails"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    RETIRED = "retired"

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.STALE, Verdict.WRONG_VARIANT, Verdict.FAILS, Verdict.BROKEN)


class Cell(NamedTuple):
    variant: str
    platform: str
    python: str

    @property
    def name(self) -> str:
        return "/".join(self)

    @property
    def system(self) -> str:
        return parse_platform(self.platform).system

    @classmethod
    def parse(cls, name: str) -> "Cell":
        """The cell of a `variant/platform/python` name. Raises ValueError for any other shape."""
        variant, platform, python = name.split("/")
        return cls(variant, platform, python)


def python_order(python: str) -> tuple[int, ...]:
    """3.9 before 3.10, 3.13 before 3.13t, `any` last."""
    if python == ANY_PYTHON:
        return (99,)
    return (*map(int, python.rstrip("t").split(".")), python.endswith("t"))


def oldest_supported_python(today: date) -> str:
    """Name the oldest Python that CPython still supports: 3.9 ended in October 2025, and one more ends each year."""
    return f"3.{max(6, today.year - 2016 + (today.month > 10))}"


def cell_order(cell: Cell) -> tuple[object, ...]:
    return parse_variant(cell.variant), PLATFORMS.index(cell.platform), python_order(cell.python)


def matches_any(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def as_globs(names: Collection[str], among: Collection[str]) -> list[str]:
    """A short list of globs that selects exactly `names` from the cell names in `among`.

    >>> as_globs(["cpu/linux-x86_64/3.12"], ["cpu/linux-x86_64/3.12", "cpu/macos-arm64/3.12"])
    ['cpu/linux-x86_64/3.12']
    """
    chosen = set(names)
    selects: dict[str, set[str]] = {}
    for name in dict.fromkeys([*among, *names]):
        variant, platform, python = Cell.parse(name)
        system = f"{parse_platform(platform).system}-*"
        for parts in product((variant, "*"), (platform, system, "*"), (python, "*")):
            selects.setdefault("/".join(parts), set()).add(name)
    exact = {glob: cells for glob, cells in selects.items() if cells <= chosen}
    globs = []
    while chosen:
        # Of globs that select as many, the most specific tells the reader the most.
        best = max(exact, key=lambda glob: (len(exact[glob] & chosen), -glob.count("*")))
        globs.append(best)
        chosen -= exact.pop(best)
    return globs
