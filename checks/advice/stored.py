"""Advice from a stored scan alone, as the dashboard gives it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.choice import advise, cuda_of_offer, no_cell_for
from checks.advice.recommendation import depth, remarks
from checks.context.check import Trait
from checks.cuda.gpus import Gpu
from checks.cuda.toolkits import driver_order, needed_driver
from checks.engine.registry import has_trait
from checks.model.cell import Cell, Verdict, matches_any, variant_of
from checks.model.report import Offer, WatchReport
from checks.model.status import Health, cell_statuses
from checks.model.wording import listing


class StoredAdvisor:
    """Answers many questions about one report. Apply mutes to the report first."""

    def __init__(self, report: WatchReport) -> None:
        statuses = cell_statuses(report).values()
        self._cells = {status.cell: status for status in statuses if status.health is not Health.RETIRED}
        # By default one Python of each variant and platform is read. It speaks for the others of the same build.
        offers = (offer for cell in report.cells for offer in cell.offers)
        self._read = {_build(offer): offer for offer in offers if offer.gpus is not None}
        self._unreachable = tuple(finding for finding in report.findings if has_trait(finding.check, Trait.OUTAGE))

    def advise(self, machine: Machine, variant: str | None = None) -> Advice | NothingFits:
        """Choose among the cells of `variant`, which may be a glob, or among all."""
        cells = [cell for cell in self._cells if variant is None or matches_any(cell.variant, [variant])]
        if no_cell_for(machine, cells) and self._may_lack_cells(machine):
            why = "The last scan could not read all of the source, so it may not know of the builds for this machine."
            return NothingFits("unknown", why, findings=self._unreachable)
        if variant and not cells:
            known = listing(dict.fromkeys(cell.variant for cell in self._cells), 20) or "none"
            return NothingFits("variant", f"There is no variant {variant}; the last scan had {known}.")
        answer = advise(machine, cells, partial(self._offers, machine.gpu), why_no_offer=self._why_no_offer)
        if isinstance(answer, Advice):
            return replace(answer, why=" ".join([answer.why, *self._remarks(answer.offer)]))
        if answer.obstacle in ("gpu", "driver"):
            why = f"{answer.why} Only the last scan was searched; `nightly-monitor advise` searches older nights too."
            return replace(answer, why=why)
        return answer

    def driver_thresholds(self, platform: str, gpu: Gpu | None) -> list[str]:
        """List the drivers at which an answer for this platform and GPU may change, oldest first."""
        cells = [cell for cell in self._cells if cell.platform == platform]
        toolkits = {variant_of(cell).cuda for cell in cells}
        toolkits |= {cuda_of_offer(offer) for cell in cells for offer in self._offers(gpu, cell)}
        drivers = {needed_driver(cuda, platform, gpu, ptx=ptx) for cuda in toolkits for ptx in (False, True)}
        return sorted(filter(None, drivers), key=driver_order)

    def _may_lack_cells(self, machine: Machine) -> bool:
        gaps = [gap for finding in self._unreachable for gap in finding.gaps]
        return any(Cell.parse(gap).platform in ("*", machine.platform) for gap in gaps)

    def _offers(self, gpu: Gpu | None, cell: Cell) -> Iterator[Offer]:
        """Yield the recommended build; for a named GPU, first a newer one whose only fault is to have dropped GPUs."""
        status = self._cells[cell]
        for offer in status.report.offers or filter(None, [status.recommended]):
            twin = self._read.get(_build(offer)) if gpu else None
            but_for_gpus = all(has_trait(error.check, Trait.SOME_GPUS) for error in status.errors_against(offer))
            if offer is status.recommended or (twin and but_for_gpus):
                yield replace(offer, gpus=twin.gpus, ptx=twin.ptx) if twin and offer.gpus is None else offer

    def _why_no_offer(self, cell: Cell) -> NothingFits:
        status = self._cells[cell]
        if status.nothing_is_good:
            return NothingFits.broken(cell, status.held_back_by)
        causes = "its source did not answer" if status.report.verdict is Verdict.UNKNOWN else "its checks wait"
        findings = tuple(finding for finding in self._unreachable if cell.name in finding.cells)
        why = f"The last scan could not judge {cell.variant}: {causes}"
        return NothingFits("unknown", why, cells=(cell.name,), findings=findings)

    def _remarks(self, offer: Offer) -> Iterator[str]:
        status = self._cells[offer.cell]
        if offer not in (*status.report.offers, status.recommended):
            python = self._read[_build(offer)].cell.python
            yield f"The binaries that were read are the same build's for Python {python}."
        is_recommended = status.recommended and status.recommended.install == offer.install
        yield from remarks(status) if is_recommended else [depth(offer)]


def _build(offer: Offer) -> tuple[object, ...]:
    return offer.cell.variant, offer.cell.platform, *offer.install.items()
