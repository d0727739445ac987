"""The installs that `advise` may choose from, found without any history."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date
from functools import cache
from itertools import islice

from checks.cuda.gpus import Gpu, coverage
from checks.engine.last_good import offer_of, working_installs
from checks.matrix.cells import possible_cells
from checks.matrix.context import WatchContext
from checks.matrix.nights import RECENT, newest_night
from checks.model.cell import Cell, matches_any
from checks.model.report import Offer

NIGHTS_IN_TURN = 3


def cells_for(context: WatchContext, platform: str, python: str) -> list[Cell]:
    """The watch's cells, and the machine's own wherever there are files for it: pure and abi3 ones fit many."""
    for glob, read_error in context.unread.items():
        if Cell.parse(glob).platform in ("*", platform):
            raise read_error
    mine = possible_cells((variant, platform, python) for variant in {cell.variant for cell in context.judged})
    extra = (
        cell for cell in mine if cell not in context.matrix.cells and not matches_any(cell.name, context.policy.retired)
    )
    fitting = [
        cell
        for cell in extra
        if all(context.variant_files(cell).fitting(name, cell) for name in context.variant_files(cell).tracked)
    ]
    return [*context.judged, *fitting]


def offers(context: WatchContext, gpu: Gpu | None, oldest: date | None, cell: Cell) -> Iterator[Offer]:
    """The newest working install; then, if that lacks the GPU, the last one that had it.

    Each night looked at may cost a gigabyte, and a GPU that is dropped seldom comes back. So after a few nights
    the search bisects, back to `oldest` or else over 30 nights.
    """
    oldest = oldest or (latest_possible(context, cell) or context.policy.today) - RECENT

    def lacks_gpu(offer: Offer | None) -> bool:
        return bool(offer and gpu and offer.gpus is not None and not coverage(gpu, offer.gpus, offer.ptx))

    @cache
    def up_to(night: date) -> Offer | None:
        installs = working_installs(context, cell, nights=(oldest, night))
        return next((offer_of(context, cell, checked) for checked in installs), None)

    offer = None
    for checked in islice(working_installs(context, cell, nights=(oldest, date.max)), NIGHTS_IN_TURN):
        yield (offer := offer_of(context, cell, checked))
    if offer and offer.night and lacks_gpu(offer):
        variant_files = context.variant_files(cell)
        built = {build.night for build in variant_files.fitting(variant_files.tracked[0], cell)}
        nights = sorted(night for night in built if night and oldest <= night < offer.night)
        if nights and not lacks_gpu(up_to(nights[0])):
            dropped = bisect_left(nights, True, lo=1, key=lambda night: lacks_gpu(up_to(night)))
            yield from filter(None, [up_to(nights[dropped - 1])])


def latest_possible(context: WatchContext, cell: Cell) -> date | None:
    """No offer of the cell can be of a later night."""
    variant_files = context.variant_files(cell)
    return min(
        filter(None, (newest_night(variant_files.fitting(name, cell)) for name in variant_files.tracked)), default=None
    )
