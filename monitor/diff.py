"""What changed in one cell's install between two nights."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import chain
from typing import Any

from checks.advice.choice import preferred_cells
from checks.advice.offers import cells_for
from checks.changes.commits import read_commits
from checks.changes.diff import Diff, SizeChange, compare_resolutions, with_binaries
from checks.matrix.as_of import NightInstall, install_of_night, listed_nights
from checks.matrix.cells import supported_pythons
from checks.matrix.context import WatchContext
from checks.model.build import Build, Install, Resolution
from checks.model.cell import ANY_PYTHON, Cell, matches_any, python_order
from checks.model.evidence import BadFile, Binaries, Defect, Members, Unknown
from checks.model.finding import Level, Skip
from checks.model.members import compare_members
from checks.model.wording import listing
from monitor.cleaning import clean
from monitor.config.watch import Watch
from monitor.errors import UsageError
from monitor.fetch.threads import side_by_side
from monitor.lookup import Query, open_lookup
from monitor.machine import local_python
from monitor.project.reading import read_project


@dataclass(frozen=True)
class NightDiff:
    watch: str
    cell: Cell
    old: date
    new: date
    diff: Diff
    is_complete: bool = True  # every file that it needed could be read

    def to_json(self) -> dict[str, Any]:
        nights = {"from": self.old.isoformat(), "to": self.new.isoformat()}
        return {"watch": self.watch, **self.cell._asdict(), **nights, **self.diff.to_json()}


@dataclass(frozen=True)
class CellNights:
    query: Query
    context: WatchContext
    cell: Cell

    @cached_property
    def nights(self) -> list[date]:
        return listed_nights(self.context, self.cell)

    def install(self, night: date) -> NightInstall:
        return install_of_night(self.context, self.cell, night)

    def resolution(self, install: Install) -> Resolution:
        return Resolution.of(self.context.policy.kind, self.cell, install, self.context.evidence.tracked_in(self.cell))

    def compare(self, old: NightInstall, new: NightInstall, inspect: bool = False) -> NightDiff:
        """Compare two nights; only their tracked packages, if either cannot be installed."""
        skipped = [
            Skip(Level.METADATA, f"the dependencies, since {side.night} cannot be installed: {side.problem}")
            for side in (old, new)
            if side.problem
        ]
        tracked = self.context.evidence.tracked_in(self.cell)
        before, after = (side.install.only(tracked) if skipped else side.install for side in (old, new))
        diff = compare_resolutions(self.resolution(before), self.resolution(after))
        names = [change.name for change in diff.packages if change.old and change.new]
        parts = side_by_side(lambda name: self._open(before.builds[name], after.builds[name], inspect), names)
        lists = "sizes", "files", "commits", "gpus", "symbols"
        read: dict[str, Any] = {name: tuple(chain(*(getattr(part, name) for part in parts))) for name in lists}
        nccl = next(filter(None, (part.nccl for part in parts)), None)
        diff = replace(diff, **read, nccl=nccl, skipped=tuple(chain(skipped, *(part.skipped for part in parts))))
        is_complete = not any(part.skipped for part in parts)
        return NightDiff(self.context.policy.name, self.cell, old.night, new.night, clean(diff), is_complete)

    def _open(self, old: Build, new: Build, inspect: bool) -> Diff:
        """Compare what two files of one package hold. Only a tracked package's libraries are read."""
        source, diff = self.context.evidence, Diff()
        if old.sdist or new.sdist:
            return diff
        is_tracked = new.name in source.tracked_in(self.cell)
        try:
            if (size := old.size or source.probe(old).size) and (new_size := new.size or source.probe(new).size):
                diff = Diff(sizes=(SizeChange(new.name, size, new_size),))
            members = source.facts(Members(), old), source.facts(Members(), new)
            for build, listed in zip((old, new), members, strict=True):
                if listed.problem:
                    raise BadFile(build, Defect.MALFORMED, listed.problem)
            diff = replace(diff, files=(compare_members(new.name, *members),))
            if is_tracked or self.context.policy.kind == "pip":  # one text of a conda package costs the whole of it
                commits = read_commits(source, old, new, self.context.policy.repositories)
                diff = replace(diff, commits=(commits,) if commits else ())
            if inspect and is_tracked:
                diff = with_binaries(diff, source.facts(Binaries(1), old)[0], source.facts(Binaries(1), new)[0])
        except (Unknown, BadFile) as error:
            level = Level.LIBRARIES if diff.files and inspect else Level.IMPORTS
            diff = replace(diff, skipped=(Skip(level, f"the contents of {new.name}: {error}"),))
        return diff


def python_for(watch: Watch) -> str:
    """Take this machine's Python, unless the watch or its project is only for others; then the lowest of those."""
    project = read_project(watch)
    admitted = watch.pythons or (project.pythons if project else None) or ()
    supported = set(admitted) if watch.pythons else set(admitted) & set(supported_pythons(datetime.now(UTC).date()))
    named = sorted((supported or set(admitted)) - {ANY_PYTHON}, key=python_order)
    return local_python() if local_python() in admitted or not admitted else next(iter(named), ANY_PYTHON)


def choose_cell(query: Query, context: WatchContext, nights: Collection[date] = ()) -> CellNights:
    """Choose the cell that suits the machine best, of those that list `nights`. One that is named in full is taken."""
    machine, variant = query.machine, query.variant or "*"
    named = Cell(variant, machine.platform, machine.python)
    if named in context.matrix.cells:
        return CellNights(query, context, named)
    of_variant = (cell for cell in cells_for(context, *named[1:]) if matches_any(cell.variant, [variant]))
    cells = preferred_cells(machine, list(of_variant))
    if not isinstance(cells, list):
        raise UsageError(cells.why)
    options = (CellNights(query, context, cell) for cell in cells)
    return min(options, key=lambda option: not set(nights).issubset(option.nights))


@contextmanager
def open_nights(query: Query, wanted: dict[str, date | None]) -> Iterator[CellNights]:
    """Open the cell for a machine. Raises UsageError unless it lists the nights that options name."""
    with open_lookup(query) as context:
        chosen = choose_cell(query, context, list(filter(None, wanted.values())))
        for flag, night in wanted.items():
            if night and night not in chosen.nights:
                place = bisect_left(chosen.nights, night)
                near = chosen.nights[max(0, place - 1) : place + 1]
                hint = f"; the nearest {'are' if near[1:] else 'is'} {listing(map(str, near))}" if near else ""
                raise UsageError(f"{flag}: {night} is not a listed night of {chosen.cell.name}{hint}")
        if len(chosen.nights) < 2:
            raise UsageError(f"{chosen.cell.name} has fewer than two nights, so there is nothing to compare")
        yield chosen


def diff_nights(query: Query, old: date, new: date | None, inspect: bool) -> NightDiff:
    """Compare two nights, the second by default the newest. Raises UsageError for one that is not listed."""
    with open_nights(query, {"--from": old, "--to": new}) as cell:
        return cell.compare(cell.install(old), cell.install(new or cell.nights[-1]), inspect)
