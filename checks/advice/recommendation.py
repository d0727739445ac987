"""What a reader should know of a recommended build: how deep it was checked, why it is held back, and what it lacks."""

from collections.abc import Iterator

from checks.cuda.gpus import cards, covered
from checks.model.cell import Verdict
from checks.model.finding import Level
from checks.model.report import Offer
from checks.model.status import CellStatus
from checks.model.wording import listing


def remarks(status: CellStatus) -> list[str]:
    """Return whole sentences on a cell's recommended build, or on why there is none."""
    offer, causes = status.recommended, list(_causes(status))
    if status.report.verdict is Verdict.RETIRED:
        return ["The cell is retired."]
    if status.nothing_is_good:
        return ["No good build: nothing that the index lists is known to work.", *causes]
    if offer is None:
        return ["No build is known to be good yet.", *causes]
    earlier = "The last scan could not tell, so this is what an earlier one found." if status.is_earlier else None
    lacks = lacking_gpus(offer, status.report.offers[0]) if status.report.offers else None
    return list(filter(None, [earlier, depth(offer), *causes, lacks, status.pruning]))


def depth(offer: Offer) -> str:
    if set(offer.checked) <= {Level.METADATA}:
        passed = "Only its metadata was checked: it installs, and may not import."
    else:
        read = listing(level.value for level in offer.checked if level is not Level.SMOKE)
        was = "was" if read == Level.METADATA else "were"
        run = "it passed a smoke test" if Level.SMOKE in offer.checked else "nothing was run"
        passed = f"Its {read} {was} read, and {run}."
    return " ".join([passed, *(f"Not checked ({skip.level}): {skip.reason}." for skip in offer.not_run)])


def lacking_gpus(held: Offer, newer: Offer) -> str | None:
    """Name the GPUs that a newer build runs on, and the one that is held does not."""
    if held.gpus is None or (held.gpus, held.ptx) == (newer.gpus, newer.ptx):
        return None
    served = covered(held.gpus, held.ptx)
    gained = [gpu for gpu in covered(newer.gpus or (), newer.ptx) if gpu not in served]
    return f"It lacks the newer build's code for {cards(gained)}." if gained else None


def _causes(status: CellStatus) -> Iterator[str]:
    for error in status.held_back_by[:3]:
        yield f"{'Error' if error.muted is None else 'Muted error'} {error.check}: {error.summary.rstrip('.')}."
    if status.report.waiting and not status.errors:
        yield f"The newest build has yet to pass: {listing(level.value for level in status.report.waiting)}."
