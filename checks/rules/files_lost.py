"""`files-lost`: a tracked package lost a data file that its code names, a public package, or all files of a kind."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from checks.context.check import Check, Trait
from checks.context.install import InstallContext
from checks.model.build import Build
from checks.model.evidence import Losses, Members
from checks.model.finding import Cause, Finding, Level
from checks.model.memory import Saved
from checks.model.wording import listing

CHECK = Check("files-lost", traits=(Trait.STOPS_UPLOAD,))

LASTS = timedelta(days=7)
MOST_KEPT = 50  # losses of one package


class SeenLoss(NamedTuple):
    """A Loss, with when it was first seen."""

    what: str
    paths: tuple[str, ...]
    evidence: str
    day: date
    last_with: str  # the version before it


SEEN = Saved("files-lost", dict[str, list[SeenLoss]])  # by package


@CHECK.on_install(Level.IMPORTS)
def in_install(context: InstallContext) -> Iterator[Finding]:
    remembered = context.recall(SEEN) or {}
    state = {}
    for build in context.tracked:
        losses = _losses(context, build, remembered.get(build.name, []))
        if losses:
            state[build.name] = losses
        if current := [seen for seen in losses if context.is_given or context.policy.today < seen.day + LASTS]:
            yield CHECK.warning(
                build.name,
                f"{build} lost {listing((seen.what for seen in current), 3)}",
                tuple(f"{seen.evidence} (last in {seen.last_with})" for seen in current[:10]),
                "Check what the build packs: its package list, package data and manifest. "
                "If the loss is meant, this ends by itself after a week.",
                since=min(seen.day for seen in current),
                causes=tuple(Cause(file=seen.paths[0]) for seen in current[:10]),
            )
    context.remember(SEEN, state)


def _losses(context: InstallContext, build: Build, earlier: list[SeenLoss]) -> list[SeenLoss]:
    """Return what is still gone of the earlier losses, and what this build lost."""
    if build.sdist:
        return []
    today = context.policy.today
    present = context.evidence.facts(Members(), build).in_site() if earlier else {}
    losses = {seen.what: seen for seen in earlier if not any(path in present for path in seen.paths)}
    shown = set()
    with context.side_read():
        if (previous := context.previous(build)) and not previous.sdist:
            for what, paths, evidence in context.evidence.facts(Losses(), previous, build):
                shown.add(what)
                seen = SeenLoss(what, tuple(paths), evidence, _first_day(build, today), previous.version)
                losses.setdefault(what, seen)
    # A loss that this build still shows stays on record, so that its week does not start again.
    return [seen for what, seen in losses.items() if what in shown or today < seen.day + LASTS][:MOST_KEPT]


def _first_day(build: Build, today: date) -> date:
    """Return the build's night, or its upload if that came a week later, as when `gate` is given an old file."""
    night = build.night or today
    return min(build.uploaded if build.uploaded and build.uploaded >= night + LASTS else night, today)
