"""A downstream team's own project, and the night that it is pinned to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from msgspec import Struct

from checks.model.build import Build
from checks.model.memory import Memory, Saved


class OwnProject(Struct, frozen=True):
    """What a watch's `project` holds."""

    label: str  # its file, as people know it
    requirements: tuple[str, ...] = ()  # PEP 508 with markers, or match specs
    constraints: tuple[str, ...] = ()  # they bind what something else installs
    stand_ins: Mapping[str, str] = {}  # release -> the tracked nightly that replaces it
    pythons: frozenset[str] | None = None  # those that it admits, if it says
    skipped: tuple[str, ...] = ()  # what in its files cannot be judged, and why
    package: Build | None = None  # its source tree. It is imported on paper, and is in no `Install`.
    modules: tuple[str, ...] = ()  # the top-level packages in that tree that are named after it
    provides: tuple[str, ...] = ()  # those, and the others there that `imports` names
    prefix: str = ""  # the way to that tree from the project's folder, as "src/"


@dataclass(frozen=True)
class Culprit:
    name: str
    old: str
    new: str
    commits: str | None = None  # an address that compares them, or their range
    tracker: str | None = None  # where upstream takes reports


@dataclass(frozen=True)
class Regression:
    """A command passes on one night and fails on the next."""

    cell: str
    last_good: date
    first_bad: date
    culprits: tuple[Culprit, ...]
    output: tuple[str, ...] = ()  # the last lines, on the first bad night
    repeat: str = ""  # a command that shows it again
    untried: tuple[date, ...] = ()  # nights between the two, any of which may be the first bad one


@dataclass(frozen=True)
class Pin:
    """Where `pin` left a project. Scans carry it along, and only `pin` changes it."""

    file: str
    night: date | None = None
    newest: date | None = None  # the newest listed night at that time
    why: str = ""  # a sentence on why it is not on that one
    ceiling: date | None = None  # no tracked build of a later night is recommended, in any cell
    regression: Regression | None = None


PINNED = Saved("pin", Pin)  # under the key ""


def pin_of(memory: Memory, has_test: bool) -> Pin | None:
    """Recall the pin. A watch that has no test any more is not held back by one."""
    pin = PINNED.entries(memory).get("")
    return replace(pin, why="", ceiling=None, regression=None) if pin and pin.regression and not has_test else pin
