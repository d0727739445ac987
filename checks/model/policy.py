"""What a watch expects of its channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from packaging.utils import canonicalize_name

from checks.model.build import Build
from checks.model.cell import DEFAULT, DEFAULT_MACOS, Cell, matches_any
from checks.model.finding import Finding, Level

NEVER = timedelta(days=36_500)  # as a `max_age`


@dataclass(frozen=True)
class Mute:
    """Fields left empty match everything."""

    check: str | None = None
    watch: str | None = None
    package: str | None = None
    cells: tuple[str, ...] = ()
    until: date | None = None  # the last day on which it holds
    reason: str = ""

    def covers(self, place: str) -> bool:
        """`place` is a cell's name, or the glob of a gap."""
        return not self.cells or matches_any(place, self.cells)

    def concerns(self, watch: str, finding: Finding, today: date) -> bool:
        """Tell whether the mute applies, cells aside. Conda's names keep their `_` and `.`, so both are normalised."""
        package = canonicalize_name(finding.package or "")
        return (
            self.check in (None, finding.check)
            and self.watch in (None, watch)
            and (self.package is None or matches_any(package, [canonicalize_name(self.package)]))
            and (self.until is None or today <= self.until)
        )


@dataclass(frozen=True)
class OwnProject:
    """A downstream team's own project, which a watch's `project` names."""

    label: str  # its file, as people know it
    requirements: tuple[str, ...] = ()  # PEP 508 with markers, or match specs
    constraints: tuple[str, ...] = ()  # they bind what something else installs
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # release -> the tracked nightly that replaces it
    pythons: frozenset[str] | None = None  # those that it admits, if it says
    skipped: tuple[str, ...] = ()  # what in its files cannot be judged, and why
    package: Build | None = None  # its source tree. It is imported on paper, and is in no `Install`.
    modules: tuple[str, ...] = ()  # the top-level packages in that tree that are named after it
    provides: tuple[str, ...] = ()  # those, and the others there that `imports` names
    prefix: str = ""  # the way to that tree from the project's folder, as "src/"


@dataclass(frozen=True)
class Policy:
    name: str
    now: datetime
    kind: Literal["pip", "conda"] = "pip"
    has_extra_indexes: bool = False
    variants: tuple[str, ...] = (DEFAULT,)  # names and globs
    platforms: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()
    ready_by: time | None = None
    lag_days: int = 0
    max_age_days: int = 2
    glibc: tuple[int, int] = (2, 28)
    inspect: Literal["sample"] | tuple[str, ...] = ()  # globs over cells
    gpus: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # cell glob -> GPUs
    mutes: tuple[Mute, ...] = ()
    docs: str | None = None  # the address of the dashboard's page on the checks
    macos: tuple[int, int] = DEFAULT_MACOS
    imports: tuple[str, ...] = ()  # the modules that a user imports; empty for each tracked package's own
    host_provides: tuple[str, ...] | None = None  # globs over libraries; None for the OpenMP runtimes
    smoke: Literal["sample"] | tuple[str, ...] = ()  # globs over cells
    repositories: Mapping[str, str] = field(default_factory=dict)  # package -> its source repository
    max_age: timedelta | None = None  # since the newest build; it replaces `max_age_days`
    installer: str = "pip"
    driver: str | None = None  # the NVIDIA driver that `inspect` holds an install against
    project: OwnProject | None = None
    has_test: bool = False
    # The levels that this scan adds to the watch's own. What they find stands while a cell gets the same files.
    added: frozenset[Level] = frozenset()
    is_quick: bool = False  # this scan reads only metadata, whatever the watch asks for

    @property
    def sampled(self) -> frozenset[Level]:
        """The levels that the watch asks for in one Python of each variant and platform."""
        settings = {Level.LIBRARIES: self.inspect, Level.SMOKE: self.smoke}
        return frozenset(level for level, setting in settings.items() if setting == "sample")

    @property
    def today(self) -> date:
        return self.now.date()

    @property
    def due(self) -> date:
        """The newest night whose uploads ought to be complete."""
        passed = self.ready_by is not None and self.now.time() >= self.ready_by
        return self.today if passed else self.today - timedelta(days=1)

    def is_too_old(self, night: date, moment: datetime | None = None) -> bool:
        """Tell whether a newest build of that night means that builds have stopped. `moment` is its time, if known."""
        if self.max_age is None:
            return night < self.due - timedelta(days=self.max_age_days)
        return self.now - (moment or datetime.combine(night, time.max, UTC)) > self.max_age

    def required_gpus(self, cell: Cell) -> tuple[str, ...] | None:
        """The GPUs that `gpus` names for a cell; None if it leaves the cell to what was seen."""
        lists = [gpus for glob, gpus in self.gpus.items() if matches_any(cell.name, [glob])]
        return tuple(dict.fromkeys(gpu for gpus in lists for gpu in gpus)) if lists else None
