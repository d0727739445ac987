"""Which variant and night to install on a given machine, or the obstacle that rules them all out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.fit import judge_offer, refusal_of_toolkit, unsupported, variant_of
from checks.cuda.toolkits import driver_order, toolkit_supports
from checks.model.cell import ANY_PYTHON, DEFAULT, Cell, python_order
from checks.model.report import Offer
from checks.model.wording import listing


def advise(
    machine: Machine,
    cells: Sequence[Cell],
    offers: Callable[[Cell], Iterable[Offer]],
    newest_night: Callable[[Cell], date | None] | None = None,
    why_no_offer: Callable[[Cell], NothingFits] = NothingFits.broken,
) -> Advice | NothingFits:
    """Choose the newest night that works on the machine, and of that night the newest variant.

    `offers` gives a cell's working installs, newest first; each may be costly, so no more are taken than needed.
    `newest_night` is a cheap upper bound on their nights, which spares the cells that cannot win.
    `why_no_offer` says whether a cell that has none is broken, or could not be judged.
    """
    if refusal := no_cell_for(machine, cells):
        return refusal
    search = _Search(cells, offers, newest_night, why_no_offer)
    best, refusals = search.run(machine)
    if best:
        passed_over = dict.fromkeys(f"{refusal.why}." for refusal in refusals)
        return replace(best, why=" ".join([best.why, *passed_over]))
    if not refusals:
        return _no_variant_for_gpu(machine, [cell for cell in cells if cell.platform == machine.platform])
    reasons = dict.fromkeys(refusal.why for refusal in refusals)
    # The driver is the obstacle only if a newer one would give an answer.
    while not _blocked(refusals) and (needed := [refusal.driver for refusal in refusals if refusal.driver]):
        driver = min(needed, key=driver_order)
        best, refusals = search.run(replace(machine, driver=driver))
        reasons |= dict.fromkeys(refusal.why for refusal in refusals)
        if best:
            return NothingFits("driver", f"Driver {machine.driver} is too old: {'; '.join(reasons)}.", driver=driver)
    if blocked := _blocked(refusals):
        return replace(blocked, why=" ".join(f"{reason}." for reason in reasons))
    why = f"No build for {machine} runs on this GPU: {'; '.join(reasons)}."
    return NothingFits("gpu", why, is_for_cpus=all(refusal.is_for_cpus for refusal in refusals))


def preferred_cells(machine: Machine, cells: Sequence[Cell]) -> list[Cell] | NothingFits:
    """Rank the cells for a machine by their variants alone, best first. Those that it cannot run come last."""
    if refusal := no_cell_for(machine, cells):
        return refusal
    usable = [cell for cell in cells if (cell.platform, cell.python) == (machine.platform, machine.python)]
    ranked = dict.fromkeys(cell for tier in (*_tiers(machine, usable), usable) for cell in tier)
    return sorted(ranked, key=lambda cell: bool(refusal_of_toolkit(machine, cell.variant, variant_of(cell).cuda)))


def no_cell_for(machine: Machine, cells: Sequence[Cell]) -> NothingFits | None:
    """Say so if nothing is built for the machine's platform and Python."""
    pythons = {cell.python for cell in cells if cell.platform == machine.platform}
    if not pythons:
        built = listing(sorted({cell.platform for cell in cells})) or "no platform"
        return NothingFits("platform", f"Nothing is built for {machine.platform}; there are builds for {built}.")
    if machine.python in pythons:
        return None
    others = listing(sorted(pythons - {ANY_PYTHON}, key=python_order), 10)
    others = others and f"; there are builds for {others}"
    return NothingFits("python", f"Nothing is built for Python {machine.python} on {machine.platform}{others}.")


@dataclass(frozen=True)
class _Search:
    cells: Sequence[Cell]
    offers: Callable[[Cell], Iterable[Offer]]
    newest_night: Callable[[Cell], date | None] | None
    why_no_offer: Callable[[Cell], NothingFits]

    def run(self, machine: Machine) -> tuple[Advice | None, list[NothingFits]]:
        """Return the best advice, and why the cells that were looked at give none."""
        refusals: list[NothingFits] = []
        for tier in _tiers(machine, self.cells):
            best: Advice | None = None
            for cell in tier:
                if refusal := refusal_of_toolkit(machine, cell.variant, variant_of(cell).cuda):
                    refusals.append(refusal)
                elif best and self.newest_night and (self.newest_night(cell) or date.max) <= _night(best.offer):
                    continue
                elif isinstance(found := self._first_fit(machine, cell, best), Advice):
                    best = found
                else:
                    refusals += found
            if best:
                return best, refusals
        return None, refusals

    def _first_fit(self, machine: Machine, cell: Cell, to_beat: Advice | None) -> Advice | list[NothingFits]:
        """Return the cell's newest offer that fits, else each kind of reason why none does."""
        refusals: dict[tuple[str, str | None], NothingFits] = {}
        for offer in self.offers(cell):
            if to_beat and _night(offer) <= _night(to_beat.offer):
                return []
            judged = judge_offer(machine, offer)
            if isinstance(judged, Advice):
                return judged
            refusals.setdefault((judged.obstacle, judged.driver), judged)
        if refusals or to_beat:
            return list(refusals.values())
        if machine.gpu and _doubtful(machine, cell):  # it would not serve if it worked
            return [unsupported(cell.variant, variant_of(cell).cuda, machine.gpu)]
        return [self.why_no_offer(cell)]


def _blocked(refusals: Sequence[NothingFits]) -> NothingFits | None:
    """Blame the cells that might serve the machine and could not be judged, else those that are broken."""
    for obstacle in ("unknown", "broken"):
        if found := [refusal for refusal in refusals if refusal.obstacle == obstacle]:
            return replace(
                found[0],
                cells=tuple(name for refusal in found for name in refusal.cells),
                findings=tuple({finding.key: finding for refusal in found for finding in refusal.findings}.values()),
            )
    return None


def _night(offer: Offer) -> date:
    return offer.night or date.min


def _serves(machine: Machine, cell: Cell) -> bool:
    """Whether the variant can be for the machine's make of GPU."""
    family = variant_of(cell).family
    wanted = "rocm" if machine.gpu and machine.gpu.vendor == "AMD" else "cu"
    return family == wanted or (family not in ("cpu", "xpu", "cu", "rocm") and cell.system != "macos")


def _rank(cell: Cell) -> tuple[object, ...]:
    return variant_of(cell).family == "cu", variant_of(cell).version, cell.variant == DEFAULT


def _tiers(machine: Machine, cells: Sequence[Cell]) -> list[list[Cell]]:
    """Group the cells, each group with its best variant first. A later group is used only if no earlier one fits."""
    usable = (cell for cell in cells if (cell.platform, cell.python) == (machine.platform, machine.python))
    ranked = sorted(usable, key=_rank, reverse=True)
    serving = [cell for cell in ranked if _serves(machine, cell)]
    if machine.gpu:
        return [sorted(serving, key=lambda cell: _doubtful(machine, cell))]
    cpu = [cell for cell in ranked if variant_of(cell).family == "cpu"]
    others = [cell for cell in ranked if cell not in cpu]
    return [serving or cpu or others] if machine.driver else [cpu, others]


def _doubtful(machine: Machine, cell: Cell) -> bool:
    """Whether the toolkit is not known to build for the GPU. Only binaries can overrule that."""
    return bool(machine.gpu and toolkit_supports(variant_of(cell).cuda, machine.gpu) is False)


def _no_variant_for_gpu(machine: Machine, on_platform: Sequence[Cell]) -> NothingFits:
    if serving := [cell for cell in on_platform if _serves(machine, cell)]:
        pythons = listing(sorted({cell.python for cell in serving}, key=python_order), 10)
        return NothingFits("python", f"The variants for {machine.gpu} are built only for Python {pythons}.")
    variants = listing(sorted({cell.variant for cell in on_platform}))
    return NothingFits("gpu", f"No variant for {machine.platform} is for {machine.gpu}; there is only {variants}.")
