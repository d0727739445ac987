"""`files-lost`: a tracked package lost a data file that its code names, a public package, or all files of a kind."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.model.build import Build
from checks.model.finding import Finding, Severity
from checks.model.imports import Loss
from checks.model.level import Level
from checks.model.wording import listing

CHECK = Check("files-lost")

LASTS = timedelta(days=7)
MOST_KEPT = 50  # losses of one package


class SeenLoss(NamedTuple):
    loss: Loss
    day: date
    last_with: str  # the version before it

    def to_json(self) -> list[Any]:
        return [self.loss.what, list(self.loss.paths), self.loss.evidence, self.day.isoformat(), self.last_with]

    @classmethod
    def from_json(cls, data: list[Any]) -> "SeenLoss":
        what, paths, evidence, day, last_with = data
        return cls(Loss(what, paths, evidence), date.fromisoformat(day), last_with)


@CHECK.on_install(Level.IMPORTS)
def in_install(context: InstallContext) -> Iterator[Finding]:
    remembered = context.state.get(CHECK.name, {})
    state = {}
    for build in context.tracked:
        losses = _losses(context, build, [SeenLoss.from_json(row) for row in remembered.get(build.name, ())])
        if losses:
            state[build.name] = [seen.to_json() for seen in losses]
        if current := [seen for seen in losses if context.is_given or context.policy.today < seen.day + LASTS]:
            yield Finding(
                CHECK.name,
                Severity.WARNING,
                build.name,
                f"{build} lost {listing((seen.loss.what for seen in current), 3)}",
                tuple(f"{seen.loss.evidence} (last in {seen.last_with})" for seen in current[:10]),
                "Check what the build packs: its package list, package data and manifest. "
                "If the loss is meant, this ends by itself after a week.",
                since=min(seen.day for seen in current),
            )
    if state or remembered:
        context.new_state[CHECK.name] = state


def _losses(context: InstallContext, build: Build, earlier: list[SeenLoss]) -> list[SeenLoss]:
    """Return what is still gone of the earlier losses, and what this build lost."""
    if build.sdist:
        return []
    today = context.policy.today
    present = context.evidence.members(build).in_site() if earlier else {}
    losses = {seen.loss.what: seen for seen in earlier if not any(path in present for path in seen.loss.paths)}
    new: list[Loss] = []
    with context.side_read():
        if (previous := context.previous(build)) and not previous.sdist:
            new = list(context.evidence.losses(previous, build))
            for loss in new:
                losses.setdefault(loss.what, SeenLoss(loss, _first_day(build, today), previous.version))
    # A loss that this build still shows stays on record, so that its week does not start again.
    shown = {loss.what for loss in new}
    return [seen for what, seen in losses.items() if what in shown or today < seen.day + LASTS][:MOST_KEPT]


def _first_day(build: Build, today: date) -> date:
    """Return the build's night, or its upload if that came a week later, as when `gate` is given an old file."""
    night = build.night or today
    return min(build.uploaded if build.uploaded and build.uploaded >= night + LASTS else night, today)
