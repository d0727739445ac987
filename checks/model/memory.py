"""What earlier scans of a watch knew, and where `pin` left its project."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from checks.model import plain
from checks.model.finding import Finding

Kept = TypeVar("Kept")

_OF_CELLS = "cell."  # starts the name of each section of `saved` that is keyed by cell


@dataclass(frozen=True)
class Memory:
    """Each field in SECTIONS maps a key to plain JSON, and is stored as it changes."""

    # cell name -> the last night (ISO) on which every tracked package was built for it
    cells: Mapping[str, str] = field(default_factory=dict)
    # source and name of a file that carries no date -> [fingerprint of its bytes, day first seen (ISO)]
    first_seen: Mapping[str, Any] = field(default_factory=dict)
    # tracked package -> [newest night, target night, target version]
    latest: Mapping[str, Any] = field(default_factory=dict)
    # cell name -> tracked package -> its last two files, each as [identity, size]
    sizes: Mapping[str, Any] = field(default_factory=dict)
    # what is needed to tell a host's bad day from an absence: pages that a source served, and since when faults last
    sources: Mapping[str, Any] = field(default_factory=dict)
    # variant that had been replaced before the watch first saw it -> its last night (ISO)
    superseded: Mapping[str, str] = field(default_factory=dict)

    scanned_at: datetime | None = None
    cells_in_open_issues: tuple[str, ...] = ()  # globs; looked up only when they would keep a variant from retiring
    open_findings: tuple[Finding, ...] = ()  # as last reported
    # section of a Saved -> cell name, or a key of the check's choice -> plain JSON
    saved: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def state_of(self, cell: str) -> dict[str, Any]:
        """Return what checks keep for a cell, by section."""
        return {
            section.removeprefix(_OF_CELLS): entries[cell]
            for section, entries in self.saved.items()
            if section.startswith(_OF_CELLS) and cell in entries
        }

    def with_states(self, states: Mapping[str, Mapping[str, Any]], shared: Mapping[tuple[str, str], Any]) -> "Memory":
        """Keep the states of these cells and of no other, and add values for the whole watch, by section and key."""
        saved = {section: dict(entries) for section, entries in self.saved.items() if not section.startswith(_OF_CELLS)}
        own = {(_OF_CELLS + name, cell): kept for cell in states for name, kept in states[cell].items() if kept}
        for (section, key), value in {**own, **shared}.items():
            saved.setdefault(section, {})[key] = value
        return replace(self, saved=saved)


SECTIONS = ("cells", "first_seen", "latest", "sizes", "superseded", "sources")


class Saved(NamedTuple, Generic[Kept]):
    """Declares the values that a check keeps from scan to scan: one for each cell, or for each key of its own."""

    section: str  # its name in history
    shape: type[Kept]

    def load(self, data: Any) -> Kept:
        return plain.load(self.shape, data)

    def dump(self, value: Kept) -> Any:
        return plain.dump(value, self.shape)

    def get(self, memory: Memory, key: str) -> Kept | None:
        data = memory.saved.get(self.section, {}).get(key)
        return None if data is None else self.load(data)

    def entries(self, memory: Memory) -> dict[str, Kept]:
        return {key: self.load(data) for key, data in memory.saved.get(self.section, {}).items()}

    def replaced(self, memory: Memory, entries: Mapping[str, Kept]) -> Memory:
        dumped = {key: self.dump(value) for key, value in entries.items()}
        return replace(memory, saved={**memory.saved, self.section: dumped})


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
