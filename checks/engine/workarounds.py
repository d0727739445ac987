"""A command that users can paste while a fault lasts. Each one that pins a build has been judged."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement

from checks.context.check import Trait
from checks.engine.cell import Judgement
from checks.engine.registry import has_trait
from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict, matches_any, variant_of
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Finding, Severity
from checks.model.report import Offer
from checks.model.status import CellStatus

MOST_BOUNDS = 4  # each one may uncover the next fault


def with_workaround(
    watch: WatchContext, finding: Finding, statuses: Mapping[str, CellStatus], judgements: Mapping[str, Judgement]
) -> Finding:
    """Offer an affected cell's recommended build; else bounds that mend it; else the most similar cell's build."""
    affected = [statuses[name] for name in finding.cells]
    if finding.workaround or has_trait(finding.check, Trait.OUTAGE):
        return finding
    if offer := next(filter(None, (status.recommended for status in affected)), None):
        if finding.severity is not Severity.ERROR:  # it holds no build back, so that one may have it too
            return finding
        return replace(finding, workaround=offer.command, workaround_cell=offer.cell.name)
    places = [Cell.parse(name) for name in (*finding.cells, *finding.gaps)]
    if affected and (command := _with_bounds(watch, finding, judgements[finding.cells[0]])):
        return replace(finding, workaround=command, workaround_cell=finding.cells[0])
    if places and (best := _nearest(places[0], statuses.values())):
        command = f"{best.command}  # {best.cell.variant} on Python {best.cell.python}, the nearest that works"
        return replace(finding, workaround=command, workaround_cell=best.cell.name)
    if affected and has_trait(finding.check, Trait.UNMET, Trait.CONFLICT):
        command = f"{affected[0].report.command} --no-deps  # no listed build resolves: add its dependencies yourself"
        return replace(finding, workaround=command, workaround_cell=finding.cells[0])
    return finding


def _nearest(wanted: Cell, statuses: Collection[CellStatus]) -> Offer | None:
    variant = variant_of(wanted)

    def likeness(other: Offer) -> tuple[object, ...]:
        theirs = variant_of(other.cell)
        older = theirs.version <= variant.version  # an older toolkit runs on the driver that the user has
        same_python = other.cell.python == wanted.python
        return theirs.family == variant.family, same_python, theirs.family == "cpu", older, theirs.version

    offers = filter(None, (status.recommended for status in statuses if status.report.verdict is not Verdict.RETIRED))
    on_platform = (offer for offer in offers if matches_any(offer.cell.platform, [wanted.platform]))
    return max(on_platform, key=likeness, default=None)


def _with_bounds(watch: WatchContext, finding: Finding, judgement: Judgement) -> str | None:
    """Add the errors' remedies to the command, until what it gets passes every level that the cell asks for."""
    cell, checker, checked, bounds = judgement.cell, judgement.checker, judgement.checked, list[str]()
    if not (checker and checked and finding.remedy) or watch.policy.kind != "pip":
        return None
    if finding.level in checked.standing:  # bounds cannot be judged now, and these very files had them judged
        earlier = (known for known in watch.open_findings_of(cell) if known.workaround_cell == cell.name)
        pinned = f"{watch.evidence.command(cell, checked.tracked)} "
        commands = (known.workaround or "" for known in earlier if known.key == finding.key)
        return next((command for command in commands if command.startswith(pinned)), None)
    tracked = checked.tracked
    with suppress(BadFile, Unknown, Waiting):
        while more := [bound for error in checked.errors for bound in error.remedy if bound not in bounds]:
            bounds += dict.fromkeys(more)
            if len(bounds) > MOST_BOUNDS or not (install := _resolve_with(watch, cell, tracked, bounds)):
                return None
            checked = checker.run_checks(install, {})
        not_run = (checker.levels & checker.ever_ran).difference(checked.checked)
        if bounds and not (checked.errors or checked.waiting or not_run):
            return f"{watch.evidence.command(cell, tracked)} {shlex.join(bounds)}"
    return None


def _resolve_with(watch: WatchContext, cell: Cell, tracked: Sequence[Build], bounds: Sequence[str]) -> Install | None:
    pins = {build.name: [build] for build in tracked}
    for bound in map(Requirement, bounds):
        listed = pins.get(bound.name, watch.evidence.candidates(cell, bound.name))
        versions = set(bound.specifier.filter({build.version for build in listed}))
        pins[bound.name] = [build for build in listed if build.version in versions]
    if not (install := all(pins.values()) and watch.evidence.resolve(cell, pins)):
        return None
    added = {name: builds[0] for name, builds in pins.items() if name not in install.builds}
    if any(watch.evidence.requirements(cell, build) for build in added.values()):
        return None  # only the resolver could tell what those bring
    return replace(install, builds={**install.builds, **added})
