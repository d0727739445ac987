"""Advice from a watch's listings, with no history: the installs to choose from, and what to try when none fits."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, partial
from itertools import islice

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.choice import advise
from checks.advice.fit import judge_offer, predates_gpu
from checks.engine.cell import judge_cell
from checks.engine.last_good import offer_of, working_installs
from checks.engine.levels import levels_of
from checks.matrix.context import WatchContext
from checks.matrix.discovery import possible_cells
from checks.matrix.nights import newest_night
from checks.model.cell import Cell, matches_any
from checks.model.finding import Severity
from checks.model.report import Offer
from checks.model.variant import is_glob
from checks.model.wording import count, listing

NIGHTS_IN_TURN = 3


def search(context: WatchContext, machine: Machine, max_age: int | None) -> Advice | NothingFits:
    """Find the newest listed build that works on a machine. Raises Unknown."""
    today = context.policy.today
    answer = _search_since(context, machine, date.min if max_age is None else today - timedelta(days=max_age))
    if isinstance(answer, Advice) or max_age is None:
        return answer
    older = _search_since(context, machine, date.min)
    if isinstance(older, NothingFits) or older.offer.night is None:
        return answer if answer.obstacle == "driver" else older
    age = count((today - older.offer.night).days, "day")
    why = f"The newest build that fits is {older.offer.cell.variant} of {older.offer.night}, which is {age} old"
    newer = f" {answer.why}" if answer.obstacle == "driver" else ""
    return NothingFits("age", f"{why}; --max-age allows {max_age}.{newer}")


def _search_since(context: WatchContext, machine: Machine, oldest: date) -> Advice | NothingFits:
    """Search the variants that are being built, and only then those that have stopped and are still listed."""
    answer = _search_cells(context, machine, oldest)
    if isinstance(answer, NothingFits) and (stopped := _stopped_variants(context)):
        policy = replace(context.policy, variants=(*context.policy.variants, *stopped))
        answer = _search_cells(WatchContext.gather(policy, context.evidence, context.memory), machine, oldest)
        if isinstance(answer, Advice):
            return replace(answer, why=f"{answer.why} {answer.offer.cell.variant} is no longer built.")
    own = (Cell(variant, machine.platform, machine.python).name for variant in context.published.by_variant)
    if isinstance(answer, NothingFits) and (
        left := [name for name in own if matches_any(name, context.policy.retired)]
    ):
        return replace(answer, why=f"{answer.why} The watch's `retired` leaves out {listing(left)}.")
    return answer


def _stopped_variants(context: WatchContext) -> list[str]:
    labels = {build.variant for builds in context.published.everything.values() for build in builds if build.variant}
    globs = list(filter(is_glob, context.policy.variants))
    live = {cell.variant for cell in context.judged}
    return sorted(label for label in labels - live if matches_any(label, globs))


def _search_cells(context: WatchContext, machine: Machine, oldest: date) -> Advice | NothingFits:
    cells = cells_for(context, machine.platform, machine.python)
    context = replace(context, matrix=replace(context.matrix, cells=cells, retired=frozenset()))
    return advise(
        machine,
        cells,
        partial(_offers, context, machine, oldest),
        partial(_latest_possible, context),
        partial(_why_no_offer, context, oldest),
    )


def cells_for(context: WatchContext, platform: str, python: str) -> list[Cell]:
    """List the watch's cells, and the machine's own wherever files for it are listed, however old. Raises Unknown."""
    for glob, read_error in context.unread.items():
        if Cell.parse(glob).platform in ("*", platform):
            raise read_error
    own = possible_cells((variant, platform, python) for variant in dict.fromkeys(c.variant for c in context.judged))
    extra = (cell for cell in own if cell not in context.judged and not matches_any(cell.name, context.policy.retired))
    return [*context.judged, *(cell for cell in extra if _has_files(context, cell))]


def _has_files(context: WatchContext, cell: Cell) -> bool:
    files = context.variant_files(cell)
    return all(files.fitting(name, cell) for name in files.tracked)


def _offers(context: WatchContext, machine: Machine, oldest: date, cell: Cell) -> Iterator[Offer]:
    """Yield the newest working installs; then the last one before the machine's GPU or driver was left behind.

    Each night looked at may cost a gigabyte, and support that is dropped seldom comes back, so that search bisects.
    """

    @cache
    def up_to(night: date) -> Offer | None:
        installs = working_installs(context, cell, nights=(oldest, night))
        return next((offer_of(context, cell, checked) for checked in installs), None)

    newest = None
    for checked in islice(working_installs(context, cell, nights=(oldest, date.max)), NIGHTS_IN_TURN):
        yield (newest := offer_of(context, cell, checked))
    if newest is None or newest.night is None:
        return
    files = context.variant_files(cell)
    built = {build.night for build in files.fitting(files.tracked[0], cell)}
    nights = sorted(night for night in built if night and oldest <= night < newest.night)

    def fails_alike(asking: Machine, offer: Offer | None) -> bool:
        """A build from before the GPU's time fails too, but then the ones that fit are later."""
        if offer is None or isinstance(judge_offer(asking, offer), Advice):
            return False
        return predates_gpu(offer, asking.gpu) == predates_gpu(newest, asking.gpu)

    # The second search tells whether a newer driver would help.
    for asking in dict.fromkeys([machine, replace(machine, driver=None)]):
        if nights and fails_alike(asking, newest) and not fails_alike(asking, up_to(nights[0])):
            dropped = bisect_left(nights, True, lo=1, key=lambda night: fails_alike(asking, up_to(night)))
            yield from filter(None, [up_to(nights[dropped - 1])])


def _latest_possible(context: WatchContext, cell: Cell) -> date | None:
    """Return a night that no offer of the cell can be later than."""
    files = context.variant_files(cell)
    return min(filter(None, (newest_night(files.fitting(name, cell)) for name in files.tracked)), default=None)


def _why_no_offer(context: WatchContext, oldest: date, cell: Cell) -> NothingFits:
    """Judge the cell as a scan would, for the errors that its newest build has."""
    if (_latest_possible(context, cell) or date.max) < oldest:
        return NothingFits("broken", f"{cell.variant} has no build since {oldest}", cells=(cell.name,))
    judgement = judge_cell(context, cell, levels_of(context, cell))
    if judgement.read_error:
        raise judgement.read_error
    errors = tuple(finding for finding in judgement.findings if finding.severity is Severity.ERROR)
    return NothingFits.broken(cell, errors)
