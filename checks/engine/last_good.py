"""Looking back for installs that work: a cell's last good build."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from checks.context.install import InstallContext
from checks.context.toolkit import cuda_of
from checks.engine.install import CheckedInstall, check_install
from checks.engine.levels import levels_of
from checks.matrix.as_of import tracked_only
from checks.matrix.context import WatchContext
from checks.matrix.freshness import strays
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Waiting
from checks.model.level import Level
from checks.model.report import Offer
from checks.model.resolution import Resolution

TRIES = 60
DEEP_TRIES = 10  # of installs whose files are read, which may be a gigabyte each


def install_context(
    watch: WatchContext, cell: Cell, install: Install, levels: frozenset[Level], state: Mapping[str, Any]
) -> InstallContext:
    """Set an install that was resolved from the watch's sources up for its checks."""
    variant_files = watch.variant_files(cell)
    tracked = tuple(install.builds[name] for name in variant_files.tracked if name in install.builds)

    def previous(build: Build) -> Build | None:
        return watch.before(build, cell)

    def previous_install() -> Install | None:
        pins = {build.name: [previous(build) or build] for build in tracked}
        return watch.evidence.resolve(cell, pins) if any(map(previous, tracked)) else None

    return InstallContext(
        cell,
        install,
        tracked,
        watch.policy,
        watch.evidence,
        levels,
        previous,
        memory=watch.memory,
        state=state,
        previous_install=previous_install,
    )


def offer_of(watch: WatchContext, cell: Cell, checked: CheckedInstall) -> Offer:
    versions = {build.name: build.version for build in checked.tracked}
    offer = Offer(
        cell,
        checked.night,
        versions,
        watch.evidence.command(cell, checked.tracked),
        cuda_of(cell, checked.install, list(versions)),
        resolution=Resolution.of(watch.policy.kind, cell, checked.install, versions),
        checked=tuple(checked.checked),
    )
    if not (facts := checked.libraries):
        return offer
    gpus, ptx = facts.targets if facts.targets is not None else (None, ())
    return replace(offer, cuda=max(offer.cuda, facts.cuda, key=len), gpus=gpus, ptx=ptx, nccl=facts.nccl)


def working_installs(watch: WatchContext, cell: Cell, **options: Any) -> Iterator[CheckedInstall]:
    """Yield those of `earlier_installs` that have no error."""
    return (checked for checked in earlier_installs(watch, cell, **options) if not checked.errors)


def earlier_installs(
    watch: WatchContext,
    cell: Cell,
    *,
    levels: frozenset[Level] | None = None,
    state: Mapping[str, Any] | None = None,
    judged: CheckedInstall | None = None,
    nights: tuple[date, date] | None = None,
) -> Iterator[CheckedInstall]:
    """Check installs of the own source's builds for this variant, newest first. Raises Unknown.

    `judged` is an install whose checks have been run already. `nights` gives the first and last to look at.
    Raises Waiting at an install whose files wait to be read.
    """
    variant_files, levels = watch.variant_files(cell), levels or levels_of(watch, cell)
    first, last = nights or (date.min, date.max)
    allowed = {}
    for name in variant_files.tracked:
        listed, hiding = variant_files.fitting(name, cell), strays(watch, cell, name)
        allowed[name] = [build for build in listed if first <= (build.night or last) <= last and build not in hiding]
    deep_tries = TRIES if nights else _deep_tries(watch)
    for _ in range(TRIES):
        try:
            install = watch.evidence.resolve(cell, allowed)
        except BadFile as fault:
            if not (culprit := _leading_to(watch, cell, fault.build, allowed)):
                return
            allowed[culprit.name].remove(culprit)
            continue
        if install is None or not deep_tries:
            return
        if judged and judged.install.builds == install.builds:
            checked = judged
        else:
            checked = check_install(install_context(watch, cell, install, levels, state or {}), until_error=True)
        if checked.read_error:
            raise checked.read_error
        if checked.waiting and checked is not judged:
            raise Waiting
        if not checked.tracked:
            return
        deep_tries -= len(checked.checked) > 1
        yield checked
        for blamed in _to_blame(checked):
            allowed[blamed.name] = [
                build for build in allowed[blamed.name] if build.file != blamed.file and build.release <= blamed.release
            ]


def _leading_to(watch: WatchContext, cell: Cell, bad: Build, allowed: Mapping[str, Sequence[Build]]) -> Build | None:
    """Pick the tracked file that stops the installer, or the newest one that asks for the file which does."""
    if bad.name in allowed:
        return bad if bad in allowed[bad.name] else None
    newest = [builds[0] for builds in allowed.values() if builds]
    requires = tracked_only(watch.evidence, cell, newest).requires
    asking = (build for build in newest if any(need.name == bad.name for need in requires.get(build.name, ())))
    return next(asking, newest[0] if newest else None)


def _deep_tries(watch: WatchContext) -> int:
    """Nights that passed while a fault was known were read at the time, so they cost nothing now."""
    today = watch.policy.today
    starts = (finding.since or today for finding in watch.memory.open_findings if finding.level is not Level.METADATA)
    return DEEP_TRIES + max(0, (today - min(starts, default=today)).days)


def _to_blame(checked: CheckedInstall) -> Sequence[Build]:
    """Pick the tracked files that have the errors or lead to them; the first one if there is nothing to go by."""
    install, names = checked.install, [build.name for build in checked.tracked]
    roots = (
        install.chain(names, error.package)[0]
        for error in checked.errors
        if error.package and error.package in install.builds
    )
    return [build for build in roots if build.name in names] or checked.tracked[:1]
