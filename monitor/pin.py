"""Keeping a project on the newest night that works for it. This decides; the caller stores, and writes the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from checks.bisection import NotAsStated, Outcome, Run
from checks.matrix.as_of import install_of_night, install_with
from checks.matrix.context import WatchContext
from checks.matrix.nights import night_in_version
from checks.model.build import Build
from checks.model.cell import Cell, Verdict
from checks.model.memory import PINNED, Memory, Pin, Regression, pin_of
from checks.model.smoke import SmokeResult
from checks.model.status import CellStatus, cell_statuses, pruning_notice
from checks.model.wording import listing
from monitor.bisect import NightSearch, Tell, runner_of
from monitor.cleaning import clean
from monitor.diff import CellNights, choose_cell
from monitor.errors import MonitorError, StorageError, UsageError, explained
from monitor.lookup import Query, open_lookup
from monitor.project.declared import read_text, shown
from monitor.project.pin_file import PinFile, pin_lines
from monitor.project.runner import Command, CommandRunner
from monitor.scan import Scanner

MOST_SCANS = 30


class GoodNight(NamedTuple):
    night: date
    builds: Mapping[Cell, Sequence[Build]]  # the tracked ones that each cell is recommended


class WatchResult(BaseModel, extra="forbid"):
    candidate: date | None = None  # later nights, which have come since, are left for the next time
    cell: str | None = None  # in which the test ran
    runs: dict[str, Run] = {}  # by what was tried


class PinResults(BaseModel, extra="forbid"):
    """What the job that tests hands to the job that stores. The first ran upstream's code, so it is outside text."""

    format: Literal[1]
    watches: dict[str, WatchResult] = {}
    smoke: dict[str, SmokeResult] = {}

    def save(self, path: Path) -> None:
        with explained(OSError, StorageError, f"cannot write {path}"):
            path.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "PinResults":
        """Raises UsageError, which quotes nothing of the file."""
        try:
            return cls.model_validate_json(read_text(path))
        except ValidationError:
            raise UsageError(f"{shown(path)}: was not written by `pin --hand-on` of this release") from None


@dataclass(frozen=True)
class PinDecision:
    file: PinFile
    pin: Pin  # to be stored
    lines: tuple[str, ...] = ()  # for the file; none to leave it as it is
    status: int = 0  # 1 if no night will do, 3 if that could not be told
    pruning: str | None = None  # a warning
    output: tuple[str, ...] = ()  # the last lines of a test whose failure is no finding

    def remembered(self, memory: Memory) -> Memory:
        return PINNED.replaced(memory, {"": self.pin})

    def write(self, watch: str) -> bool:
        """Bring the file up to date, and tell whether it changed."""
        return bool(self.lines and self.pin.night and self.file.write(self.lines, watch, self.pin.night))


class Pinning:
    """With `replay`, nothing is installed or run: `result` answers for the test. Otherwise it is filled in."""

    def __init__(self, query: Query, scanner: Scanner, result: WatchResult, replay: bool, tell: Tell) -> None:
        self._query, self._scanner, self._result, self._replay, self._tell = query, scanner, result, replay, tell
        self._watch, self._file = query.watch, PinFile(query.watch.pin_file)
        self._memory, self._pin = Memory(), Pin(self._file.name)  # as they stand
        self._scan_up_to = cache(self._scan)

    def decide(self) -> PinDecision:
        """Raises UsageError. Where a source does not answer, the pin stays."""
        try:
            cells = [status.cell for status in self._scan_up_to(None)]
            with open_lookup(replace(self._query, variant=None, memory=self._memory)) as context:
                listed = _tracked_builds(context, cells)
                nights = sorted({build.night for builds in listed.values() for build in builds if build.night})
                self._pin = replace(self._pin, night=self._pinned(listed), newest=max(nights, default=None))
                decision = self._decide(context, nights)
            return replace(decision, pruning=pruning_notice(nights, decision.pin.night))
        except UsageError:
            raise
        except MonitorError as error:
            return self._stay(clean(f"Nothing can be told: {error}."), 3)

    def _scan(self, last: date | None) -> list[CellStatus]:
        """Judge the watch as if the test had never failed, and recommend no night after `last`."""

        def amend(memory: Memory) -> Memory:
            if last is None:
                stored = pin_of(memory, bool(self._watch.test))
                self._memory, self._pin = memory, replace(stored or self._pin, file=self._file.name)
            return PINNED.replaced(memory, {"": Pin(self._file.name, ceiling=last)})

        self._tell(f"Judging {self._watch.name}" + (f" up to {last}" if last else ""))
        report = self._scanner.scan(self._watch, now=self._query.now, keep=False, amend=amend)
        assert report
        if not report.complete or any(cell.verdict is Verdict.UNKNOWN for cell in report.cells):
            raise MonitorError("a source did not answer")
        return [status for status in cell_statuses(report).values() if status.report.verdict is not Verdict.RETIRED]

    def _pinned(self, listed: Mapping[str, set[Build]]) -> date | None:
        """Tell the night of the file's pins: by the builds that they name, or once those are gone by their versions."""
        nights = [build.night for builds in listed.values() for build in builds if self._file.holds(build)]
        versions = [version for name in listed for version in self._file.versions(name)]
        known = [*nights, *map(night_in_version, versions)]
        return max(filter(None, known), default=self._pin.night if versions else None)

    def _newest_good(self, context: WatchContext, last: date | None = None) -> GoodNight | None:
        """Lower the last night that may be recommended until the cells agree. None if a cell has no good build left.

        A package that was not built on a night counts with its build before, so each keeps its own pace.
        """
        for _ in range(MOST_SCANS):
            offered = {status.cell: _offered(context, status, last) for status in self._scan_up_to(last)}
            if not offered or not all(offered.values()):
                return None
            listed = _tracked_builds(context, list(offered))
            builds = {build for of_cell in offered.values() for build in of_cell}
            newest = max(map(_night, builds))
            later = (other for build in builds for other in listed[build.name] if _replaces(other, build))
            missed = min(map(_night, later), default=date.max)
            if newest < missed:
                return GoodNight(newest, offered)
            last = missed - timedelta(days=1)
        return None

    def _decide(self, context: WatchContext, nights: list[date]) -> PinDecision:
        pinned, statuses = self._pin.night, self._scan_up_to(None)
        if pinned and pinned > context.policy.today:
            return self._stay("That is after the clock's time.")
        good = self._newest_good(context)
        if self._replay and good and (last := self._result.candidate) and good.night > last:
            good = self._newest_good(context, last)
        waits = any(status.is_undecided or status.is_earlier or status.report.waiting for status in statuses)
        if waits and (good is None or (pinned and good.night < pinned)):
            return self._stay("A check has yet to run on the newer builds.", 3)
        if good is None:
            return self._stay(f"No listed night is good in every cell. {self._obstacle(None)}".strip(), 1)
        self._result.candidate = good.night
        if not self._watch.test:
            return self._move(good)
        cell = choose_cell(self._as_tested(), context)
        self._result.cell = cell.cell.name
        runner = None if self._replay else runner_of(cell, Command.of_test(self._watch))
        return self._test(cell, runner, good, pinned if pinned in nights else None)

    def _as_tested(self) -> Query:
        """In a replay, ask for the cell in which the other job ran the test."""
        if not (self._replay and self._result.cell):
            return self._query
        try:
            variant, platform, python = Cell.parse(self._result.cell)
        except ValueError:
            raise UsageError("--tested: the file names no cell") from None
        machine = replace(self._query.machine, platform=platform, python=python)
        return replace(self._query, variant=variant, machine=machine)

    def _test(self, cell: CellNights, runner: CommandRunner | None, good: GoodNight, start: date | None) -> PinDecision:
        search, known = NightSearch(cell, runner, self._result.runs, self._tell), self._pin.regression

        def try_pins(night: GoodNight) -> Outcome:
            versions = {(build.name, build.version) for builds in night.builds.values() for build in builds}
            return search.try_install(install_with(cell.context, cell.cell, night.night, versions))

        outcome = try_pins(good)
        run = search.tried[good.night]
        if outcome is Outcome.SKIPPED:
            return self._stay(f"{good.night} could not be tested: {run.remark}.", 3, run)
        if outcome is Outcome.GOOD:
            return self._move(good, known if known and good.night <= known.last_good else None)
        start = start if start and cell.nights[0] <= start <= good.night else None
        as_pinned = start and install_of_night(cell.context, cell.cell, start, self._file.holds)
        if as_pinned and search.try_install(as_pinned) is Outcome.BAD:
            why = "The test fails on the pinned night too, so upstream is not blamed."
            return self._stay(why, 1, search.tried[as_pinned.night])
        start = start if start and search.try_night(start) is Outcome.GOOD else None
        end = good.night
        if known and start:  # the nights between which it last began to fail are the likeliest, and spare the search
            for night in (known.last_good, known.first_bad):
                outcome = search.try_night(night) if start < night < end and night in cell.nights else Outcome.SKIPPED
                start, end = night if outcome is Outcome.GOOD else start, night if outcome is Outcome.BAD else end
        try:
            found = search.between(start, end).regression
        except NotAsStated:
            why = "The test fails on every night that was tried, so upstream is not blamed."
            why = f"{_fails(known)} No night that passed is listed any more." if known and not start else why
            return self._stay(why, 1, run)
        passing = self._newest_good(cell.context, found.last_good)
        if passing and try_pins(passing) is Outcome.GOOD:
            return self._move(passing, found)
        if passing and (earlier := self._test(cell, runner, passing, None)).lines:
            return earlier  # those builds were not the ones that passed
        return PinDecision(self._file, replace(self._pin, why=_fails(found), ceiling=found.last_good, regression=found))

    def _stay(self, why: str, status: int = 0, run: Run | None = None) -> PinDecision:
        return PinDecision(self._file, replace(self._pin, why=why), status=status, output=run.output if run else ())

    def _move(self, good: GoodNight, found: Regression | None = None) -> PinDecision:
        """A dependency that broke the test is pinned too, or the night would not help."""
        others = {culprit.name: culprit.old for culprit in found.culprits} if found else {}
        why = _fails(found) if found else self._obstacle(good.night)
        ceiling = found.last_good if found else None
        pin = replace(self._pin, night=good.night, why=why, ceiling=ceiling, regression=found)
        return PinDecision(self._file, pin, tuple(pin_lines(self._watch.kind, good.builds, others)))

    def _obstacle(self, night: date | None) -> str:
        """Say what keeps the nights after this one from being good everywhere."""
        if night == self._pin.newest:
            return ""
        errors = (error for status in self._scan_up_to(None) for error in status.held_back_by)
        fallback = "No later night is built, checked and good in every cell yet." if night else ""
        return next((f"{error.summary}." for error in errors), fallback)


def _fails(found: Regression) -> str:
    blamed = f", with {listing(f'{culprit.name} {culprit.new}' for culprit in found.culprits)}" * bool(found.culprits)
    return f"The test fails from {found.first_bad} on{blamed}."


def _tracked_builds(context: WatchContext, cells: Sequence[Cell]) -> dict[str, set[Build]]:
    """Collect the files with a night that any of the cells could install, by tracked package."""
    builds: dict[str, set[Build]] = {}
    for cell in cells:
        files = context.variant_files(cell)
        for name in files.tracked:
            builds.setdefault(name, set()).update(build for build in files.fitting(name, cell) if build.night)
    return builds


def _offered(context: WatchContext, status: CellStatus, last: date | None) -> list[Build]:
    """Find the listed files of a cell's recommended build; none unless all are listed."""
    files, found = context.variant_files(status.cell), []
    for name, version in status.recommended.install.items() if status.recommended else ():
        listed = (build for build in files.fitting(name, status.cell) if build.version == version and build.night)
        if not (build := next((build for build in listed if _night(build) <= (last or date.max)), None)):
            return []
        found.append(build)
    return found


def _night(build: Build) -> date:
    return build.night or date.min


def _replaces(other: Build, build: Build) -> bool:
    """The files of one undated version may arrive on different days."""
    return _night(other) > _night(build) and (other.dated or other.release > build.release)
