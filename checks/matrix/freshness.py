"""How an install stands against the target: the verdicts that need no more than what it holds."""

from datetime import date

from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict, fits_variant


def freshness(context: WatchContext, cell: Cell, install: Install) -> Verdict:
    """Judge an install as `ok`, `pending`, `stale` or `wrong-variant`."""
    verdict = _as_it_is(context, cell, install)
    return Verdict.PENDING if verdict.is_bad and _fine_but_for_uploads(context, cell, install) else verdict


def behind(context: WatchContext, cell: Cell, install: Install) -> list[str]:
    """List the tracked packages of which the cell gets neither the target nor something later."""
    files, targets = _own_files(context, cell, install), context.targets
    current = {build.name for build in files if build.name in targets and targets[build.name].accepts(build)}
    return [name for name in context.variant_files(cell).tracked if name not in current]


def target_files(context: WatchContext, cell: Cell, install: Install) -> list[Build]:
    """List those of the install's files that are the target itself."""
    files = _own_files(context, cell, install)
    return [file for file in files if file.name in install.builds and context.targets[file.name].is_exactly(file)]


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


def _own_files(context: WatchContext, cell: Cell, install: Install) -> list[Build]:
    """Find what the cell gets of each tracked package, if it is the own source's; of one not installed, the newest."""
    files = context.variant_files(cell)
    got = (install.builds.get(name, newest) for name, newest in files.newest(cell).items())
    return [own for build in got if (own := files.own_twin(build, cell))]


def _as_it_is(context: WatchContext, cell: Cell, install: Install) -> Verdict:
    tracked = context.variant_files(cell).tracked
    if not all(fits_variant(build.variant, cell.variant) for build in install.pick(tracked)):
        return Verdict.WRONG_VARIANT
    if behind(context, cell, install) or any(context.targets[name].stopped for name in tracked):
        return Verdict.STALE
    files = _own_files(context, cell, install)
    return Verdict.PENDING if any(context.targets[file.name].awaits(file) for file in files) else Verdict.OK


def _fine_but_for_uploads(context: WatchContext, cell: Cell, install: Install) -> bool:
    """Tell whether only half a night misleads the installer, as when CPU builds come first. It is not due yet."""

    def is_early(build: Build) -> bool:
        if build.sdist and (build.night or build.uploaded or date.min) <= context.policy.due:
            return False  # its wheels are overdue, though they have made no target
        return build.origin.own and build.name in context.targets and context.targets[build.name].is_early(build)

    tracked = context.variant_files(cell).tracked
    if not any(map(is_early, install.pick(tracked))):
        return False
    due = {name: [file for file in context.evidence.candidates(cell, name) if not is_early(file)] for name in tracked}
    without = context.resolvable(cell, due)
    return without is not None and not _as_it_is(context, cell, without).is_bad
