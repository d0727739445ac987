"""When a finding began: its first bad night, or the earliest that is known to be bad."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from checks.context.check import Trait
from checks.engine.cell import Judgement
from checks.engine.install import CheckedInstall
from checks.engine.registry import OF_DEFECT, has_trait, names_with
from checks.matrix.as_of import files_of_night, listed_nights
from checks.matrix.context import WatchContext
from checks.matrix.requirement_walk import RequirementWalk
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import Unknown
from checks.model.finding import Finding
from checks.model.report import CellReport, WatchReport

DAY = timedelta(days=1)
NIGHTS_IN_TURN = 8  # looked at one by one; further back, a fault is taken to have had no break


class Onset(NamedTuple):
    night: date
    or_earlier: bool = False
    in_every_build: bool = False  # of those that were looked at


class OnsetFinder:
    """For one scan. `judgements` is by cell name, and `last` is the scan before."""

    def __init__(self, watch: WatchContext, judgements: Mapping[str, Judgement], last: WatchReport | None) -> None:
        self._watch, self._judgements, self._last = watch, judgements, last
        self._faults_of_night = cache(self._find_faults)
        self._listed_nights = cache(partial(listed_nights, watch))
        self._open = {finding.key: finding for finding in watch.memory.open_findings}

    def of(self, finding: Finding) -> Onset:
        """Find when a finding began. An open one keeps its start, unless builds that were read since then tell more."""
        affected = [self._judgements[name] for name in finding.cells]
        if (earlier := self._open.get(finding.key)) and (since := earlier.since):
            known = Onset(since, earlier.since_or_earlier)
            found = self._by_installs(finding, affected) if known.or_earlier else None
            return found if found and not found.in_every_build and found.night <= since else known
        onset = self._of_new(finding, affected)
        return onset._replace(or_earlier=onset.or_earlier and not self._was_absent(finding, onset.night - DAY))

    def _was_absent(self, finding: Finding, day: date) -> bool:
        """Whether the last scan, on `day` or later, looked for this fault in all its cells."""
        last = self._last
        if not last or last.scanned_at.date() < day:
            return False

        def passed(cell: CellReport) -> bool:
            if cell.waiting and (good := cell.last_good):  # then that scan still stood on an earlier one's result
                return finding.level in good.checked and (good.night or day) >= day
            return finding.level in cell.checked and finding.check not in cell.unfinished

        return all(name in last.by_name and passed(last.by_name[name]) for name in finding.cells)

    def _of_new(self, finding: Finding, affected: Sequence[Judgement]) -> Onset:
        if finding.since:
            return Onset(finding.since, finding.since_or_earlier)
        onset = self._by_installs(finding, affected)
        with suppress(Unknown):
            onset = onset or self._by_requirements(finding, affected)
        seen_before = self._last and all(name in self._last.by_name for name in finding.cells)
        if onset and not (onset.in_every_build and seen_before):
            return onset
        return Onset(self._watch.policy.today, not has_trait(finding.check, Trait.OUTAGE))  # no build shows its start

    def _by_installs(self, finding: Finding, affected: Sequence[Judgement]) -> Onset | None:
        """Follow a fault of an install back through those that the search for the last good build checked."""
        onsets = []
        for judgement in affected:
            if not (judgement.checked and _has(judgement.checked, finding)):
                continue
            newest = _cause(judgement.checked, finding)
            if not (newest and newest.night):
                continue
            fitting = self._watch.variant_files(judgement.cell).fitting(newest.name, judgement.cell)
            onset = Onset(newest.night, or_earlier=True, in_every_build=True)
            for checked in judgement.earlier:
                build = checked.install.builds.get(newest.name)
                if not (build and build.night and build.night < onset.night):
                    continue
                if not _has(checked, finding):
                    passed = finding.level in checked.checked and finding.check not in checked.unfinished
                    left_out = any(file.night and build.night < file.night < onset.night for file in fitting)
                    onset = Onset(onset.night, or_earlier=left_out or not passed)
                    break
                onset = onset._replace(night=build.night)
            if onset.in_every_build:  # then it may have come with a dependency, long after these builds
                involved = filter(None, [finding.package, *(cause.provider for cause in finding.causes[:1])])
                others = set(judgement.checked.install.pick(involved)).difference(judgement.checked.tracked)
                uploads = (min(build.uploaded, self._watch.policy.today) for build in others if build.uploaded)
                onset = onset._replace(night=max([onset.night, *uploads]))
            onsets.append(onset)
        # Where one cell shows the start, others whose earlier builds were not read add nothing.
        return min(onsets, default=None)

    def _by_requirements(self, finding: Finding, affected: Sequence[Judgement]) -> Onset | None:
        """Follow a fault that keeps the target from being installed back through the nights' requirements."""
        onset = None
        for judgement in (judgement for judgement in affected if finding.key in judgement.diagnosed):
            cell = judgement.cell
            last = max((build.night for build in judgement.targets if build.night), default=date.max)
            before = onset.night - DAY if onset else last
            nights = [night for night in reversed(self._listed_nights(cell)) if night <= before]

            def is_bad(night: date, cell: Cell = cell) -> bool:
                return finding.key in self._faults_of_night(cell, night)

            if bad := _length_of_run(nights, is_bad):
                onset = Onset(nights[bad - 1], bad == len(nights), bad == len(nights))
            elif not onset and judgement.offers and (good := judgement.offers[-1].night):
                onset = next((Onset(night) for night in reversed(nights) if night > good), None)
        return onset

    def _find_faults(self, cell: Cell, night: date) -> set[tuple[str, str | None]]:
        pins = files_of_night(self._watch, cell, night)
        walk = RequirementWalk(self._watch, cell, pins, ())
        flaws = (self._watch.evidence.flaw(cell, builds[0]) for builds in pins.values())
        return {
            *product(names_with(Trait.UNMET), (demand.requirement.name for demand in walk.unmet)),
            *product(names_with(Trait.CONFLICT), (conflict.package for conflict in walk.conflicts(certain=True))),
            *((OF_DEFECT[fault.defect], fault.build.name) for fault in (*walk.bad_files, *flaws) if fault),
        }


def _has(checked: CheckedInstall, finding: Finding) -> bool:
    return any(other.key == finding.key and other.severity.rank >= finding.severity.rank for other in checked.findings)


def _cause(checked: CheckedInstall, finding: Finding) -> Build | None:
    """Pick the tracked file that has the fault or brings it."""
    if finding.package and finding.package in checked.install.builds:
        return checked.bringer(finding.package)
    return next(iter(checked.tracked), None)


def _length_of_run(nights: Sequence[date], is_bad: Callable[[date], bool]) -> int:
    """Count the bad nights at the start of `nights`. Each may cost requests, so a long run is bisected."""
    for position, night in enumerate(nights[:NIGHTS_IN_TURN]):
        if not is_bad(night):
            return position
    bad = NIGHTS_IN_TURN
    while bad < len(nights) and is_bad(nights[min(2 * bad, len(nights)) - 1]):
        bad *= 2
    if bad >= len(nights):
        return len(nights)
    return bisect_left(nights, True, bad, min(2 * bad, len(nights)) - 1, key=lambda night: not is_bad(night))
