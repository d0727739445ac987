"""Looking back for installs that work: a cell's last good build, and what has changed since."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from checks.engine.install import CheckedInstall, check_install
from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import BINARY_CHECKS
from checks.model.wording import listing, megabytes
from checks.rules.sizes import size_of

TRIES = 60
TRIES_WITH_BINARIES = 10  # each may read a gigabyte


def working_installs(
    context: WatchContext,
    cell: Cell,
    *,
    cover: Any = None,
    judged: CheckedInstall | None = None,
    nights: tuple[date, date] | None = None,
) -> Iterator[CheckedInstall]:
    """Installs of the own source's builds for this variant that have no error, newest first. Raises Unknown.

    `judged` is an install whose checks have been run already. `nights` gives the first and last to look at.
    """
    variant_files = context.variant_files(cell)
    first, last = nights or (date.min, date.max)
    allowed = {
        name: [each for each in variant_files.fitting(name, cell) if not each.night or first <= each.night <= last]
        for name in variant_files.tracked
    }
    for _ in range(TRIES if nights else _tries(context, cell)):
        try:
            install = context.evidence.resolve(cell, allowed)
        except BadFile as fault:
            if fault.build not in allowed.get(fault.build.name, ()):
                return
            allowed[fault.build.name].remove(fault.build)
            continue
        if install is None:
            return
        same = judged and judged.install.builds == install.builds
        checked = judged if judged and same else check_install(context, cell, install, cover=cover, look_back=False)
        if checked.read_error:
            raise checked.read_error
        if not checked.tracked or (checked.reading == "waiting" and checked is not judged):
            return
        if not checked.errors:
            yield checked
        for build in _to_blame(checked):
            allowed[build.name] = [
                each for each in allowed[build.name] if each.file != build.file and each.release <= build.release
            ]


def _tries(context: WatchContext, cell: Cell) -> int:
    """Nights that passed while a fault was known were read at the time, so they cost nothing now."""
    if cell not in context.inspected:
        return TRIES
    starts = [since for (check, _), since in context.memory.since.items() if since and check in BINARY_CHECKS]
    return min(TRIES, TRIES_WITH_BINARIES + (context.policy.today - min(starts, default=context.policy.today)).days)


def _to_blame(checked: CheckedInstall) -> Sequence[Build]:
    """The tracked files that have the errors or lead to them; the first one if there is nothing to go by."""
    install, names = checked.install, [build.name for build in checked.tracked]
    roots = (
        install.chain(names, each.package)[0]
        for each in checked.errors
        if each.package and each.package in install.builds
    )
    return [build for build in roots if build.name in names] or checked.tracked[:1]


def changes(
    context: WatchContext, cell: Cell, newest: Sequence[Build], now: CheckedInstall | None, good: CheckedInstall
) -> Iterator[str]:
    """How the newest tracked files, and the binaries of what the cell gets, differ from the last good ones."""
    extras = {root.name: root.extras for root in context.evidence.roots(cell)}
    for new in newest:
        old = good.install.builds.get(new.name)
        if old is None or old.file == new.file:
            continue
        yield f"{new.name}: {old.version} → {new.version}"
        with suppress(BadFile, Unknown):
            was, has = (
                {
                    need.name: str(need)
                    for need in context.evidence.requirements(cell, build, extras.get(new.name, frozenset())) or ()
                }
                for build in (old, new)
            )
            for name in sorted((was.keys() | has.keys()) - set(context.variant_files(cell).tracked)) if has else ():
                if name not in was:
                    yield f"{new.name} now needs {has[name]}"
                elif name not in has:
                    yield f"{new.name} no longer needs {name}"
                elif was[name] != has[name]:
                    yield f"{new.name} needs {has[name]}, was {was[name]}"
        if (
            (before := size_of(context, old))
            and (after := size_of(context, new))
            and megabytes(before) != megabytes(after)
        ):
            yield f"Size of {new.name}: {megabytes(before)} → {megabytes(after)}"
    if now and now.binaries and good.binaries:
        if now.binaries.nccl != good.binaries.nccl:
            yield f"NCCL: {good.binaries.nccl or 'none'} → {now.binaries.nccl or 'none'}"
        had, have = ((*(each.gpus or ()), *each.ptx) for each in (good.binaries, now.binaries))
        for verb, these, those in (("lost", had, have), ("gained", have, had)):
            if targets := [each for each in these if each not in those]:
                yield f"GPU code {verb}: {listing(targets, 12)}"
