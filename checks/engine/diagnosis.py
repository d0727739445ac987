"""Why a cell does not get its target. A package that has stopped is left to `stale-channel`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from checks.matrix.context import WatchContext
from checks.matrix.freshness import behind
from checks.matrix.targets import Target
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile
from checks.model.finding import Finding
from checks.model.variant import fits_variant
from checks.rules.builds import outranked
from checks.rules.integrity import bad_file
from checks.rules.nvidia import foreign_libraries
from checks.rules.pins import Walk


@dataclass
class Diagnosis:
    pins: dict[str, Sequence[Build]] = field(default_factory=dict)  # the target's usable files, by package
    excused: set[str] = field(default_factory=set)  # the tracked packages that have none
    lacking: tuple[str, Sequence[str]] | None = None  # the first of those that has no file at all, with notes
    findings: list[Finding] = field(default_factory=list)


def diagnose(context: WatchContext, cell: Cell, install: Install | None, stopper: BadFile | None) -> Diagnosis:
    """`install` is what the command gets instead, and `stopper` the file at which it fails."""
    found = _look_at_files(context, cell, install)
    found.findings += [bad_file(stopper)] if stopper else []
    losers = [name for name in behind(context, cell, install) if name in found.pins] if install else list(found.pins)
    if not (losers or found.excused):
        return found
    try:
        resolves = not found.excused and context.evidence.resolve(cell, found.pins) is not None
    except BadFile as fault:
        resolves = False
        found.findings.append(bad_file(fault))
    variant_files = context.variant_files(cell)
    if not resolves:
        walk = Walk(context, cell, found.pins, found.excused)
        found.findings += walk.faults()
        if not (found.excused or found.findings):
            found.findings.append(walk.likeliest_conflict())
        found.findings += foreign_libraries(cell, walk.install, variant_files.tracked)
    elif not found.findings:
        winners = {name: install.builds.get(name) if install else None for name in losers}
        # A package that merely follows another one back to an older night is not the cause.
        foreign = (name for name, winner in winners.items() if winner and not variant_files.own_twin(winner, cell))
        name = next(foreign, losers[0])
        found.findings.append(outranked(context, cell, found.pins[name][0], winners[name]))
    return found


def _look_at_files(context: WatchContext, cell: Cell, install: Install | None) -> Diagnosis:
    found, evidence = Diagnosis(), context.evidence
    for name in context.variant_files(cell).tracked:
        target = context.targets.get(name)
        files = _meant_to_get(context, cell, target) if target else []
        flaws = {file: flaw for file in files if (flaw := evidence.flaw(cell, file))}
        if usable := [file for file in files if file not in flaws and evidence.requirements(cell, file) is not None]:
            found.pins[name] = usable
            continue
        found.excused.add(name)
        found.findings += map(bad_file, flaws.values())
        has_stopped = target and target.stopped and not any(map(target.is_exactly, context.published.everything[name]))
        if not (flaws or has_stopped or found.lacking):
            found.lacking = name, list(_notes(context, cell, name, install))
    return found


def _meant_to_get(context: WatchContext, cell: Cell, target: Target) -> list[Build]:
    """The files of the newest night or version that would do, preferring one that is due."""
    variant_files = context.variant_files(cell)
    fitting = variant_files.fitting(target.name, cell)
    good = list(filter(target.accepts, fitting))
    if not good and any(map(target.is_exactly, fitting)):  # the highest version is too old: is it hiding new files?
        good = [file for file in fitting if file.night and file.night >= target.oldest]
    due = [file for file in good if not target.is_early(file)]
    if target.dated and target.lag:  # siblings pin each other, so they must be behind by the same nights
        dated = (name for name in variant_files.tracked if name in context.targets and context.targets[name].dated)
        whole = set.intersection(*({file.night for file in variant_files.fitting(name, cell)} for name in dated))
        due = [file for file in due if file.night in whole] or list(filter(target.is_exactly, due))
    good = due or list(filter(target.is_early, good))
    return [file for file in good if (file.night == good[0].night if target.dated else file.release == good[0].release)]


def _notes(context: WatchContext, cell: Cell, name: str, install: Install | None) -> Iterator[str]:
    """On a cell that lacks its target: files that were meant for it and do not serve, and a wrong variant."""
    target = context.targets.get(name)
    for build in filter(target.is_exactly, context.evidence.listed(cell, name)) if target else ():
        fit = build.fit
        names_it = cell.platform in fit.platforms and cell.python in (fit.pythons or [cell.python])
        meant = build.origin.own and (names_it or fit.admits(cell.platform, cell.python))
        if meant and (why := context.evidence.passed_over(cell, build)):
            yield f"{build.file} {why}"
        elif meant and build.night and fits_variant(build.variant, cell.variant):
            yield f"{build.file} is of {build.night}, which is longer ago than max_age_days"
    if install and (got := install.builds.get(name)) and not fits_variant(got.variant, cell.variant):
        yield f"With no error, the {cell.variant} command installs a {got.variant} build: {got.file}"
