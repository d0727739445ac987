"""Why advice names an older build than the newest that is listed."""

from collections.abc import Iterator
from datetime import date

from checks.advice.answers import Machine, NothingFits
from checks.advice.fit import judge_offer
from checks.advice.recommendation import lacking_gpus
from checks.engine.cell import judge_cell
from checks.engine.last_good import earlier_installs, offer_of
from checks.engine.proofs import CellChecker
from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.finding import Level, errors_among
from checks.model.report import Offer


def held_back(context: WatchContext, machine: Machine, offer: Offer, levels: frozenset[Level]) -> Iterator[str]:
    """Yield sentences on the first tracked package that has a newer build, judged at `levels`."""
    cell, files = offer.cell, context.variant_files(offer.cell)
    for name, version in offer.install.items():
        listed = files.files(name)
        chosen = next((build for build in listed if build.version == version), None)
        newest = max(listed, key=files.recency, default=None)
        if chosen and newest and newest.release > chosen.release:
            best = next(iter(files.fitting(name, cell)), chosen)
            if best.release < newest.release:
                yield f"{why_no_file(context, cell, name)}."
            if best.release > chosen.release:
                yield from _refusals(context, machine, offer, best, levels)
            return


def why_no_file(context: WatchContext, cell: Cell, name: str) -> str | None:
    """Say why the installer passes over a package's newest build, by the file that comes nearest to the cell."""
    files = context.variant_files(cell)

    def nearness(build: Build) -> tuple[object, ...]:
        return build.release, cell.platform in build.fit.platforms, cell.python in build.fit.pythons

    if (nearest := max(files.files(name), key=nearness, default=None)) is None:
        return None
    return f"{nearest.file} {context.evidence.passed_over(cell, nearest) or 'does not suit this machine'}"


def _refusals(
    context: WatchContext, machine: Machine, offer: Offer, best: Build, levels: frozenset[Level]
) -> Iterator[str]:
    cell = offer.cell
    for depth in dict.fromkeys([frozenset([Level.METADATA]), levels]):  # the first may spare a large download
        checked = next(earlier_installs(CellChecker(context, cell, depth), nights=(date.min, date.max)), None)
        if checked is None or checked.install.builds.get(best.name, best).release < best.release:
            break
        newer = offer_of(context, checked)
        if checked.errors:
            yield from (f"Error {error.check}: {error.summary.rstrip('.')}." for error in checked.errors[:2])
            yield from filter(None, [lacking_gpus(offer, newer)])
            return
        refusal = judge_offer(machine, newer)
        if isinstance(refusal, NothingFits) and (depth == levels or refusal.obstacle == "driver"):
            yield f"{refusal.why}."
            return
    else:
        return
    for parent, wanted in checked.install.dependents(best.name) if checked else ():
        if not wanted.matches(best):
            yield f"{parent} requires {wanted}, which rules out {best}."
            return
    errors = errors_among(judge_cell(context, cell, frozenset([Level.METADATA])).findings)
    yield f"{errors[0].summary.rstrip('.')}." if errors else f"{best} cannot be installed with the others."
