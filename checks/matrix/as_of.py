"""A cell's install as it was at the end of a past night."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Evidence, Pins


class NightInstall(NamedTuple):
    """If the night cannot be installed, `problem` says so, and `install` holds only its tracked files."""

    night: date
    install: Install
    problem: str | None = None


def listed_nights(context: WatchContext, cell: Cell) -> list[date]:
    """List the nights on which a tracked package was built for the cell, once all of them have been, oldest first."""
    files = context.variant_files(cell)
    nights = [{build.night for build in files.fitting(name, cell) if build.night} for name in files.tracked]
    start = max((min(built, default=date.max) for built in nights), default=date.max)
    return sorted({night for built in nights for night in built if night >= start})


def files_of_night(context: WatchContext, cell: Cell, night: date) -> dict[str, list[Build]]:
    """Find each tracked package's newest files as of one of the `listed_nights`."""
    files, newest = context.variant_files(cell), {}
    for name in files.tracked:
        built = [build for build in files.fitting(name, cell) if build.night and build.night <= night]
        newest[name] = [build for build in built if build.release == built[0].release]
    return newest


def install_of_night(
    context: WatchContext, cell: Cell, night: date, is_pinned: Callable[[Build], bool] | None = None
) -> NightInstall:
    """Resolve the newest tracked files of one of the `listed_nights`, with the dependencies of that time.

    A dependency that was uploaded later is hidden, where the index gives times and something still resolves.
    Files for which `is_pinned` holds take the place of the newest.
    """
    pins, files = files_of_night(context, cell, night), context.variant_files(cell)
    if is_pinned:
        pins = {name: list(filter(is_pinned, files.fitting(name, cell))) or newest for name, newest in pins.items()}
    found = _resolved(context.evidence, cell, night, pins)
    return found if found.problem else NightInstall(night, _as_of(context, cell, night, pins, found.install))


def install_with(context: WatchContext, cell: Cell, night: date, versions: Collection[tuple[str, str]]) -> NightInstall:
    """Resolve these names and versions of a night with today's dependencies, as a pin file has an installer do."""
    files = context.variant_files(cell)
    pins = {
        name: [build for build in files.fitting(name, cell) if (name, build.version) in versions]
        for name in files.tracked
        if any(name == pinned for pinned, _ in versions)
    }
    if lacking := [name for name, builds in pins.items() if not builds]:
        return NightInstall(night, Install({}, {}), f"{lacking[0]} has no such build for {cell.name}")
    return _resolved(context.evidence, cell, night, pins)


def _resolved(evidence: Evidence, cell: Cell, night: date, pins: Pins) -> NightInstall:
    try:
        install, problem = evidence.resolve(cell, pins), "its requirements cannot be met"
    except BadFile as fault:
        install, problem = None, str(fault)
    if install is None:
        return NightInstall(night, tracked_only(evidence, cell, [built[0] for built in pins.values()]), problem)
    return NightInstall(night, install)


def _as_of(context: WatchContext, cell: Cell, night: date, pins: Pins, install: Install) -> Install:
    """Hide later files only of the packages that got one, so that most listings are never sorted by time."""

    def is_later(build: Build) -> bool:
        return (build.uploaded or build.night or night) > night

    def earlier_than(got: Build) -> list[Build]:
        candidates = context.evidence.candidates(cell, got.name)
        return [build for build in candidates if not is_later(build) and (got.sdist or not build.sdist)]

    handled = set(pins)
    while later := [name for name, build in install.builds.items() if name not in handled and is_later(build)]:
        handled.update(later)
        earlier = {name: earlier_than(install.builds[name]) for name in later}
        if together := context.resolvable(cell, {**pins, **earlier}):
            pins, install = {**pins, **earlier}, together
            continue
        for name, builds in earlier.items():
            if alone := context.resolvable(cell, {**pins, name: builds}):
                pins, install = {**pins, name: builds}, alone
    return install


def tracked_only(evidence: Evidence, cell: Cell, files: Iterable[Build]) -> Install:
    """Make an install of tracked files that do not resolve. One whose metadata is unusable has no `requires`."""
    extras = {root.name: root.extras for root in evidence.roots(cell)}
    builds = {build.name: build for build in files}
    requires = {}
    for name, build in builds.items():
        with suppress(BadFile):
            if (needs := evidence.requirements(cell, build, extras.get(name, frozenset()))) is not None:
                requires[name] = needs
    return Install(builds, requires)
