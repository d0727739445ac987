"""How an install stands against the target: the verdicts that need no more than what it holds."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile
from checks.model.variant import fits_variant


def freshness(context: WatchContext, cell: Cell, install: Install) -> Verdict:
    """Judge an install as `ok`, `pending`, `stale` or `wrong-variant`."""
    verdict = _as_it_is(context, cell, install)
    return Verdict.PENDING if verdict.is_bad and _fine_but_for_uploads(context, cell, install) else verdict


def of_another_variant(cell: Cell, install: Install, tracked: Sequence[str]) -> bool:
    builds = (install.builds[name] for name in tracked if name in install.builds)
    return not all(fits_variant(build.variant, cell.variant) for build in builds)


def behind(context: WatchContext, cell: Cell, install: Install) -> list[str]:
    """List the tracked packages of which the cell gets neither the target nor something later."""
    files = {name: _own_file(context, cell, install, name) for name in context.variant_files(cell).tracked}
    return [
        name
        for name, file in files.items()
        if not (file and name in context.targets and context.targets[name].accepts(file))
    ]


def target_files(context: WatchContext, cell: Cell, install: Install) -> list[Build]:
    """List those of the install's files that are the target itself."""
    files = (
        _own_file(context, cell, install, name)
        for name in context.variant_files(cell).tracked
        if name in install.builds
    )
    return [file for file in files if file and context.targets[file.name].is_exactly(file)]


def strays(context: WatchContext, cell: Cell, name: str) -> set[Build]:
    """Find a tracked package's old files whose version sorts above its newest builds, and so hides them."""
    builds, target = context.variant_files(cell).fitting(name, cell), context.targets.get(name)
    if not (builds and target):
        return set()
    if target.dated:
        return {build for build in builds if build.release > builds[0].release}
    # A release may be rebuilt after a later one, so only a version that is too old to be the newest is a stray.
    current = [build for build in builds if build.night and build.night >= target.oldest]
    return {build for build in builds if current and build.release > current[0].release and not target.accepts(build)}


def _own_file(context: WatchContext, cell: Cell, install: Install, name: str) -> Build | None:
    """Find what the cell gets of a tracked package, if it is the own source's; of one not installed, the newest."""
    variant_files = context.variant_files(cell)
    if name in install.builds:
        return variant_files.own_twin(install.builds[name], cell)
    return next(iter(variant_files.fitting(name, cell)), None)


def _as_it_is(context: WatchContext, cell: Cell, install: Install) -> Verdict:
    tracked = context.variant_files(cell).tracked
    if of_another_variant(cell, install, tracked):
        return Verdict.WRONG_VARIANT
    if behind(context, cell, install) or any(context.targets[name].stopped for name in tracked):
        return Verdict.STALE
    files = filter(None, (_own_file(context, cell, install, name) for name in tracked))
    return Verdict.PENDING if any(context.targets[file.name].awaits(file) for file in files) else Verdict.OK


def _fine_but_for_uploads(context: WatchContext, cell: Cell, install: Install) -> bool:
    """Tell whether only half a night misleads the installer, as when CPU builds come first. It is not due yet."""

    def is_early(build: Build) -> bool:
        if build.sdist and (build.night or build.uploaded or date.min) <= context.policy.due:
            return False  # its wheels are overdue, though they have made no target
        return build.origin.own and build.name in context.targets and context.targets[build.name].is_early(build)

    tracked = context.variant_files(cell).tracked
    if not any(is_early(install.builds[name]) for name in tracked if name in install.builds):
        return False
    due = {name: [file for file in context.evidence.candidates(cell, name) if not is_early(file)] for name in tracked}
    with suppress(BadFile):
        without = context.evidence.resolve(cell, due)
        return without is not None and not _as_it_is(context, cell, without).is_bad
    return False
