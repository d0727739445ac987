"""Whether a build runs on a machine, and which variant and night to install there, or what rules them all out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date

from checks.advice.answers import Advice, Machine, NothingFits
from checks.cuda.gpus import Gpu, coverage, target_order
from checks.cuda.toolkits import driver_order, driver_suffices, needed_driver, too_old_for, toolkit_supports
from checks.model.cell import ANY_PYTHON, DEFAULT, Cell, dotted, python_order, variant_of
from checks.model.report import Offer
from checks.model.wording import listing


def cuda_of_offer(offer: Offer) -> tuple[int, ...]:
    return max(offer.cuda, variant_of(offer.cell).cuda, key=len)


def _refusal_of_toolkit(machine: Machine, variant: str, cuda: tuple[int, ...]) -> NothingFits | None:
    """Say what speaks against a toolkit whatever the binaries hold."""
    gpu = machine.gpu
    if gpu and cuda and gpu.vendor != "NVIDIA":
        return NothingFits("gpu", f"{variant} is built with CUDA, which does not run on {gpu}")
    refusal = _refusal_of_driver(machine, variant, needed_driver(cuda, machine.platform, gpu))
    return _unsupported(variant, cuda, gpu) if refusal and gpu and too_old_for(cuda, gpu) else refusal


def _refusal_of_driver(machine: Machine, variant: str, needed: str | None) -> NothingFits | None:
    if not machine.driver or driver_suffices(machine.driver, needed):
        return None
    return NothingFits("driver", f"{variant} needs driver {needed} or newer", driver=needed)


def _unsupported(variant: str, cuda: tuple[int, ...], gpu: Gpu) -> NothingFits:
    relation = "no longer supports" if too_old_for(cuda, gpu) else "is older than"
    return NothingFits("gpu", f"{variant} is built with CUDA {dotted(cuda)}, which {relation} {gpu}")


def predates_gpu(offer: Offer, gpu: Gpu | None) -> bool:
    """Whether an NVIDIA GPU is newer than all that the build has machine code for, or than its toolkit."""
    if gpu is None or gpu.vendor != "NVIDIA":
        return False
    if offer.gpus is None:
        return toolkit_supports(cuda_of_offer(offer), gpu) is False and not too_old_for(cuda_of_offer(offer), gpu)
    return all(target_order(target) < target_order(gpu.target) for target in offer.gpus)


def judge_offer(machine: Machine, offer: Offer) -> Advice | NothingFits:
    """Say why an install that works suits the machine, or why not."""
    variant, gpu, cuda = offer.cell.variant, machine.gpu, cuda_of_offer(offer)
    if variant == DEFAULT:  # so it is named by its first package
        variant = " ".join(next(iter(offer.install.items())))
    if refusal := _refusal_of_toolkit(machine, variant, cuda):
        return refusal
    reasons = [f"It is the newest build that suits {machine}"]
    how = None
    if gpu and offer.gpus is not None:
        if not (how := coverage(gpu, offer.gpus, offer.ptx)):
            holds = f"code for {listing([*offer.gpus, *offer.ptx], 12)}" if offer.gpus or offer.ptx else "no GPU code"
            why = f"{variant} holds {holds}, which does not serve {gpu}"
            return NothingFits("gpu", why, is_for_cpus=not (offer.gpus or offer.ptx or cuda))
        reasons[0] += f", and runs on {gpu}"
        reasons.append(
            "Its binaries hold machine code for that GPU"
            if how == "native"
            else "Its binaries reach that GPU only through PTX, which the driver compiles at first use"
        )
    elif gpu:
        supported = toolkit_supports(cuda, gpu)
        if supported is False:
            return _unsupported(variant, cuda, gpu)
        toolkit = f"CUDA {dotted(cuda)} supports" if supported else "nothing shows whether it supports"
        reasons.append(f"Its GPU targets were not read, so it is judged by its toolkit alone: {toolkit} {gpu}")
    elif not machine.driver and (cuda or variant_of(offer.cell).family == "cpu"):
        reasons.append("No GPU was given or found")
    if needed := needed_driver(cuda, machine.platform, gpu, ptx=how == "ptx"):
        if refusal := _refusal_of_driver(machine, variant, needed):
            return refusal
        given = machine.driver if "." in (machine.driver or "") else f"of the {machine.driver} series"
        have = f", and this one is {given}" if machine.driver else ""
        subject = "It" if gpu or machine.driver else "To use one, it"
        reasons.append(f"{subject} needs driver {needed} or newer{have}")
    return Advice(offer, ". ".join(reasons) + ".")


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

    def search(machine: Machine) -> tuple[Advice | None, list[NothingFits]]:
        """Return the best advice, and why the cells that were looked at give none."""
        refusals: list[NothingFits] = []
        for tier in _tiers(machine, cells):
            best: Advice | None = None
            for cell in tier:
                if refusal := _refusal_of_toolkit(machine, cell.variant, variant_of(cell).cuda):
                    refusals.append(refusal)
                elif best and newest_night and (newest_night(cell) or date.max) <= _night(best.offer):
                    continue
                elif isinstance(found := _first_fit(machine, offers(cell), best), Advice):
                    best = found
                elif found or best:
                    refusals += found
                elif machine.gpu and _doubtful(machine, cell):  # it would not serve if it worked
                    refusals.append(_unsupported(cell.variant, variant_of(cell).cuda, machine.gpu))
                else:
                    refusals.append(why_no_offer(cell))
            if best:
                return best, refusals
        return None, refusals

    best, refusals = search(machine)
    if best:
        passed_over = dict.fromkeys(f"{refusal.why}." for refusal in refusals)
        return replace(best, why=" ".join([best.why, *passed_over]))
    if not refusals:
        return _no_variant_for_gpu(machine, [cell for cell in cells if cell.platform == machine.platform])
    reasons = dict.fromkeys(refusal.why for refusal in refusals)
    # The driver is the obstacle only if a newer one would give an answer.
    while not _blocked(refusals) and (needed := [refusal.driver for refusal in refusals if refusal.driver]):
        driver = min(needed, key=driver_order)
        best, refusals = search(replace(machine, driver=driver))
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
    return sorted(ranked, key=lambda cell: bool(_refusal_of_toolkit(machine, cell.variant, variant_of(cell).cuda)))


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


def _first_fit(machine: Machine, offers: Iterable[Offer], to_beat: Advice | None) -> Advice | list[NothingFits]:
    """Return the newest offer that fits, else each kind of reason why none does."""
    refusals: dict[tuple[str, str | None], NothingFits] = {}
    for offer in offers:
        if to_beat and _night(offer) <= _night(to_beat.offer):
            return []
        if isinstance(judged := judge_offer(machine, offer), Advice):
            return judged
        refusals.setdefault((judged.obstacle, judged.driver), judged)
    return list(refusals.values())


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
