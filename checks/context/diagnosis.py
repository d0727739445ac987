"""Whether a cell gets its target, and why not. A package that has stopped is left to `stale-channel`."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct

from checks.matrix.context import WatchContext
from checks.matrix.requirement_walk import Conflict, Demand, RequirementWalk
from checks.matrix.targets import Target
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict, fits_variant
from checks.model.evidence import BadFile


class Lacking(NamedTuple):
    """A tracked package that has no file of the target for a cell."""

    package: str
    notes: Sequence[str]  # on what the cell has instead
    other_variant: str | None  # of the build that the command installs in its place


class Diagnosis(Struct):
    watch: WatchContext
    cell: Cell
    install: Install | None  # what the command gets instead
    pins: dict[str, Sequence[Build]] = {}  # the target's usable files, by package
    without_target: set[str] = set()  # the tracked packages that have none
    lacking: Lacking | None = None  # the first of those that has no file at all
    bad_files: list[BadFile] = []
    unmet: list[Demand] = []  # requirements with no candidate
    conflicts: list[Conflict] = []
    unexplained: bool = False  # the target does not resolve, and the walk does not show why
    partial_install: Install = Install({}, {})  # of a target that does not resolve
    passed_over: list[str] = []  # tracked packages whose target resolves, and is not chosen

    @property
    def tracked(self) -> Sequence[str]:
        return self.watch.variant_files(self.cell).tracked


def freshness(watch: WatchContext, cell: Cell, install: Install) -> Verdict:
    """Judge an install as `ok`, `pending`, `stale` or `wrong-variant`."""
    verdict = _as_it_is(watch, cell, install)
    return Verdict.PENDING if verdict.is_bad and _fine_but_for_uploads(watch, cell, install) else verdict


def _behind(watch: WatchContext, cell: Cell, install: Install) -> list[str]:
    """List the tracked packages of which the cell gets neither the target nor something later."""
    files, targets = _own_files(watch, cell, install), watch.targets
    current = {build.name for build in files if build.name in targets and targets[build.name].accepts(build)}
    return [name for name in watch.variant_files(cell).tracked if name not in current]


def target_files(watch: WatchContext, cell: Cell, install: Install) -> list[Build]:
    files = _own_files(watch, cell, install)
    return [file for file in files if file.name in install.builds and watch.targets[file.name].is_exactly(file)]


def _own_files(watch: WatchContext, cell: Cell, install: Install) -> list[Build]:
    """Find what the cell gets of each tracked package, if it is the own source's; of one not installed, the newest."""
    files = watch.variant_files(cell)
    got = (install.builds.get(name, newest) for name, newest in files.newest(cell).items())
    return [own for build in got if (own := files.own_twin(build, cell))]


def _as_it_is(watch: WatchContext, cell: Cell, install: Install) -> Verdict:
    tracked = watch.variant_files(cell).tracked
    if not all(fits_variant(build.variant, cell.variant) for build in install.pick(tracked)):
        return Verdict.WRONG_VARIANT
    if _behind(watch, cell, install) or any(watch.targets[name].stopped for name in tracked):
        return Verdict.STALE
    files = _own_files(watch, cell, install)
    return Verdict.PENDING if any(watch.targets[file.name].awaits(file) for file in files) else Verdict.OK


def _fine_but_for_uploads(watch: WatchContext, cell: Cell, install: Install) -> bool:
    """Tell whether only half a night misleads the installer, as when CPU builds come first. It is not due yet."""

    def is_early(build: Build) -> bool:
        if build.sdist and (build.night or build.uploaded or date.min) <= watch.policy.due:
            return False  # its wheels are overdue, though they have made no target
        return build.origin.own and build.name in watch.targets and watch.targets[build.name].is_early(build)

    tracked = watch.variant_files(cell).tracked
    if not any(map(is_early, install.pick(tracked))):
        return False
    due = {name: [file for file in watch.evidence.candidates(cell, name) if not is_early(file)] for name in tracked}
    without = watch.resolvable(cell, due)
    return without is not None and not _as_it_is(watch, cell, without).is_bad


def diagnose(watch: WatchContext, cell: Cell, install: Install | None, stopper: BadFile | None) -> Diagnosis:
    """Find all that keeps the target from being installed. `stopper` is the file at which the command fails."""
    diagnosis = Diagnosis(watch, cell, install)
    _find_target_files(diagnosis)
    diagnosis.bad_files += [stopper] if stopper else []
    pins, without_target = diagnosis.pins, diagnosis.without_target
    not_got = [name for name in _behind(watch, cell, install) if name in pins] if install else list(pins)
    if not (not_got or without_target):
        return diagnosis
    try:
        resolves = not without_target and watch.evidence.resolve(cell, pins) is not None
    except BadFile as fault:
        resolves = False
        diagnosis.bad_files.append(fault)
    if resolves:
        diagnosis.passed_over = not_got
        return diagnosis
    walk = RequirementWalk(watch, cell, pins, without_target)
    _add_faults(diagnosis, walk)
    diagnosis.partial_install = walk.install
    if not (without_target or diagnosis.bad_files or diagnosis.unmet or diagnosis.conflicts):
        diagnosis.conflicts = walk.conflicts(certain=False)[:1]
        diagnosis.unexplained = not diagnosis.conflicts
    if install is None:
        _walk_newest_builds(diagnosis)
    return diagnosis


def _add_faults(diagnosis: Diagnosis, walk: RequirementWalk) -> None:
    diagnosis.bad_files += walk.bad_files
    diagnosis.unmet += walk.unmet
    diagnosis.conflicts += walk.conflicts(certain=True)


def _walk_newest_builds(diagnosis: Diagnosis) -> None:
    """A missing build does not make a command fail while older ones are listed, so ask why those do not install."""
    watch, cell = diagnosis.watch, diagnosis.cell
    for name, newest in watch.variant_files(cell).newest(cell).items():
        if name in diagnosis.without_target and not watch.evidence.flaw(cell, newest):
            _add_faults(diagnosis, RequirementWalk(watch, cell, {name: [newest]}, set(diagnosis.tracked) - {name}))


def _find_target_files(diagnosis: Diagnosis) -> None:
    watch, cell, evidence = diagnosis.watch, diagnosis.cell, diagnosis.watch.evidence
    for name in diagnosis.tracked:
        target = watch.targets.get(name)
        files = _meant_to_get(watch, cell, target) if target else []
        flaws = {file: flaw for file in files if (flaw := evidence.flaw(cell, file))}
        if usable := [file for file in files if file not in flaws and evidence.requirements(cell, file) is not None]:
            diagnosis.pins[name] = usable
            continue
        diagnosis.without_target.add(name)
        diagnosis.bad_files += flaws.values()
        has_stopped = target and target.stopped and not any(map(target.is_exactly, watch.published.everything[name]))
        if not (flaws or has_stopped or diagnosis.lacking):
            got = diagnosis.install.builds.get(name) if diagnosis.install else None
            other = got.variant if got and not fits_variant(got.variant, cell.variant) else None
            notes = list(_files_passed_over(watch, cell, name))
            if got and other:
                notes.append(f"With no error, the {cell.variant} command installs a {other} build: {got.file}")
            diagnosis.lacking = Lacking(name, notes, other)


def _meant_to_get(watch: WatchContext, cell: Cell, target: Target) -> list[Build]:
    """List the files of the newest night or version that would do, preferring one that is due."""
    variant_files = watch.variant_files(cell)
    fitting = variant_files.fitting(target.name, cell)
    good = list(filter(target.accepts, fitting))
    if not good and any(map(target.is_exactly, fitting)):  # the highest version is too old: is it hiding new files?
        good = [file for file in fitting if file.night and file.night >= target.oldest]
    due = [file for file in good if not target.is_early(file)]
    if target.dated and target.lag:  # siblings pin each other, so they must be behind by the same nights
        dated = (name for name in variant_files.tracked if name in watch.targets and watch.targets[name].dated)
        whole = set.intersection(*({file.night for file in variant_files.fitting(name, cell)} for name in dated))
        due = [file for file in due if file.night in whole] or list(filter(target.is_exactly, due))
    good = due or list(filter(target.is_early, good))
    return [file for file in good if (file.night == good[0].night if target.dated else file.release == good[0].release)]


def _files_passed_over(watch: WatchContext, cell: Cell, name: str) -> Iterator[str]:
    """Say why each file of the target that was meant for the cell does not serve it."""
    target = watch.targets.get(name)
    for build in filter(target.is_exactly, watch.evidence.listed(cell, name)) if target else ():
        fit = build.fit
        names_it = cell.platform in (fit.platforms or [cell.platform]) and cell.python in (fit.pythons or [cell.python])
        meant = build.origin.own and (names_it or fit.admits(cell.platform, cell.python))
        if meant and (why := watch.evidence.passed_over(cell, build)):
            yield f"{build.file} {why}"
        elif meant and build.night and fits_variant(build.variant, cell.variant):
            yield f"{build.file} is of {build.night}, which is longer ago than the watch allows"
