"""A watch whose cells have been judged, for the checks that compare cells or concern none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from checks.context.diagnosis import Lacking
from checks.cuda.libraries import is_nccl_package
from checks.matrix.as_of import tracked_only
from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import ANY_PYTHON, Cell, Verdict
from checks.model.evidence import Unknown
from checks.model.finding import Finding


class Sized(NamedTuple):
    version: str
    size: int


class Measured(NamedTuple):
    build: Build
    now: Sized
    before: Sized | None  # the cell's last file


def measure(watch: WatchContext, cell: Cell, build: Build) -> Measured | None:
    """The last file's size comes from memory where it can: that spares a request, and the file may be gone."""
    if (size := watch.size_of(build)) is None:
        return None
    now = Sized(build.version, size)
    known = [Sized(*stored) for stored in watch.memory.sizes.get(cell.name, {}).get(build.name, ())]
    if known and known[-1] == now:
        return Measured(build, now, known[0] if known[1:] else None)
    previous = watch.before(build, cell)
    if known and (previous is None or known[-1].version in (build.version, previous.version)):
        return Measured(build, now, known[-1])
    before = watch.size_of(previous) if previous else None
    return Measured(build, now, Sized(previous.version, before) if previous and before else None)


class CellOutcome(Struct):
    cell: Cell
    verdict: Verdict
    findings: list[Finding] = []  # without their cells
    lacking: Lacking | None = None
    targets: Sequence[Build] = ()  # the target's files, as far as they exist
    measured: Mapping[str, Measured] | None = None  # the tracked files that it gets; None if it gets nothing
    read_error: Unknown | None = None
    unfinished: set[str] = set()  # the checks that could not judge it; one of the watch adds itself


class UnevenPins(NamedTuple):
    package: str
    nccl: str  # the name of the NCCL package
    cells_by_pin: Mapping[str, Sequence[Cell]]


class ScanContext(Struct, dict=True):
    watch: WatchContext
    outcomes: Sequence[CellOutcome]
    read_errors: list[Unknown] = []  # met by the checks of the watch

    @cached_property
    def judged(self) -> list[CellOutcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict not in (Verdict.UNKNOWN, Verdict.RETIRED)]

    @cached_property
    def uneven_nccl_pins(self) -> list[UnevenPins]:
        """The targets whose Pythons, in one variant and platform, pin different NCCLs."""
        groups: dict[tuple[str, str, str, object], dict[tuple[str, str], list[Cell]]] = {}
        for outcome in self.judged:
            cell = outcome.cell
            for build in outcome.targets if cell.python != ANY_PYTHON else ():
                with suppress(Unknown):
                    needs = tracked_only(self.watch.evidence, cell, [build]).requires.get(build.name, ())
                    if pins := [need for need in needs if is_nccl_package(need.name)]:
                        group = groups.setdefault((build.name, cell.variant, cell.platform, build.release), {})
                        group.setdefault((pins[0].name, ", ".join(map(str, pins))), []).append(cell)
        return [
            UnevenPins(package, next(iter(group))[0], {pin: cells for (_, pin), cells in group.items()})
            for (package, *_), group in groups.items()
            if len(group) > 1
        ]
