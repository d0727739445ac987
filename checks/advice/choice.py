"""Which variant and night to install on a given machine."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from checks.cuda.gpus import Gpu, coverage
from checks.cuda.toolkits import driver_suffices, minimum_driver, too_old_for, toolkit_supports
from checks.model.cell import ANY_PYTHON, Cell, python_order
from checks.model.report import Offer
from checks.model.variant import DEFAULT, Variant, dotted, parse_variant, split_label
from checks.model.wording import listing

Obstacle = Literal["platform", "python", "gpu", "driver"]


@dataclass(frozen=True)
class Machine:
    platform: str
    python: str
    gpu: Gpu | None = None
    driver: str | None = None  # NVIDIA's


@dataclass(frozen=True)
class Advice:
    offer: Offer
    why: str
    binaries_read: bool

    def to_json(self) -> dict[str, Any]:
        offer = self.offer
        return {
            **offer.cell._asdict(),
            "night": offer.night.isoformat() if offer.night else None,
            "install": dict(offer.install),
            "command": offer.command,
            "why": self.why,
            "binaries_read": self.binaries_read,
        }


@dataclass(frozen=True)
class NothingFits:
    obstacle: Obstacle
    why: str

    def to_json(self) -> dict[str, Any]:
        return {"variant": None, "install": None, "command": None, "why": self.why, "obstacle": self.obstacle}


def advise(
    machine: Machine,
    cells: Sequence[Cell],
    offers: Callable[[Cell], Iterable[Offer]],
    newest_night: Callable[[Cell], date | None] | None = None,
) -> Advice | NothingFits:
    """The newest night that works on the machine, and of that night the newest variant.

    `offers` gives a cell's working installs, newest first; each may be costly, so no more are taken than needed.
    `newest_night` is a cheap upper bound on their nights, which spares the cells that cannot win.
    """
    on_platform = [cell for cell in cells if cell.platform == machine.platform]
    if not on_platform:
        built = listing(sorted({cell.platform for cell in cells})) or "no platform"
        return NothingFits("platform", f"Nothing is built for {machine.platform}; there are builds for {built}.")
    usable = [cell for cell in on_platform if cell.python == machine.python]
    if not usable:
        pythons = sorted({cell.python for cell in on_platform} - {ANY_PYTHON}, key=python_order)
        others = f"; there are builds for {listing(pythons, 10)}" if pythons else ""
        return NothingFits("python", f"Nothing is built for Python {machine.python} on {machine.platform}{others}.")

    refusals: list[NothingFits] = []
    for tier in _tiers(machine, usable):
        best: Advice | None = None
        for cell in tier:
            if refusal := _ruled_out(machine, cell.variant, _variant(cell).cuda):
                refusals.append(refusal)
            elif best and newest_night and (newest_night(cell) or date.max) <= _night(best.offer):
                continue
            elif isinstance(found := _first_fit(machine, offers(cell), best), Advice):
                best = found
            elif found:
                refusals.append(found)
        if best:
            return best
    return _nothing_fits(machine, on_platform, refusals)


def _variant(cell: Cell) -> Variant:
    """A publisher's own name, such as `cu126-full`, counts as the variant within it."""
    return parse_variant(split_label(cell.variant)[0] or cell.variant)


def _night(offer: Offer) -> date:
    return offer.night or date.min


def _serves(machine: Machine, cell: Cell) -> bool:
    """Whether the variant can be for the machine's make of GPU."""
    family = _variant(cell).family
    wanted = "rocm" if machine.gpu and machine.gpu.vendor == "AMD" else "cu"
    return family == wanted or (family not in ("cpu", "xpu", "cu", "rocm") and cell.system != "macos")


def _tiers(machine: Machine, cells: Sequence[Cell]) -> list[list[Cell]]:
    """Groups of cells, each with its best variant first. A later group is used only if no earlier one fits."""
    ranked = sorted(
        cells,
        key=lambda cell: (_variant(cell).family == "cu", _variant(cell).version, cell.variant == DEFAULT),
        reverse=True,
    )
    serving = [cell for cell in ranked if _serves(machine, cell)]
    if machine.gpu:
        return [sorted(serving, key=lambda cell: _doubtful(machine, _variant(cell).cuda))]
    cpu = [cell for cell in ranked if _variant(cell).family == "cpu"]
    return [serving or cpu] if machine.driver else [cpu, [cell for cell in ranked if cell not in cpu]]


def _doubtful(machine: Machine, cuda: tuple[int, ...]) -> bool:
    """Whether the toolkit is not known to build for the GPU. Only binaries can overrule that."""
    return bool(machine.gpu and toolkit_supports(cuda, machine.gpu) is False)


def _ruled_out(machine: Machine, variant: str, cuda: tuple[int, ...]) -> NothingFits | None:
    """What speaks against a toolkit whatever the binaries hold."""
    gpu = machine.gpu
    if gpu and cuda and gpu.vendor != "NVIDIA":
        return NothingFits("gpu", f"{variant} is built with CUDA, which does not run on {gpu}")
    needed = minimum_driver(cuda, machine.platform)
    if not machine.driver or driver_suffices(machine.driver, needed):
        return None
    if gpu and too_old_for(cuda, gpu):  # a newer driver would not help
        return _unsupported(variant, cuda, gpu)
    return NothingFits("driver", f"{variant} needs driver {needed} or newer")


def _unsupported(variant: str, cuda: tuple[int, ...], gpu: Gpu) -> NothingFits:
    relation = "no longer supports" if too_old_for(cuda, gpu) else "is older than"
    return NothingFits("gpu", f"{variant} is built with CUDA {dotted(cuda)}, which {relation} {gpu}")


def _first_fit(machine: Machine, offers: Iterable[Offer], to_beat: Advice | None) -> Advice | NothingFits | None:
    """The newest offer that fits, else why none does; None if there is no offer worth a look."""
    refusal = None
    for offer in offers:
        if to_beat and _night(offer) <= _night(to_beat.offer):
            break
        judged = _judge(machine, offer)
        if isinstance(judged, Advice):
            return judged
        refusal = refusal or judged
    return refusal


def _judge(machine: Machine, offer: Offer) -> Advice | NothingFits:
    variant, gpu = offer.cell.variant, machine.gpu
    cuda = max(offer.cuda, _variant(offer.cell).cuda, key=len)
    if refusal := _ruled_out(machine, variant, cuda):
        return refusal
    reasons = [f"It is the newest build that installs on {machine.platform} with Python {machine.python}"]
    how = None
    if gpu and offer.gpus is not None:
        if not (how := coverage(gpu, offer.gpus, offer.ptx)):
            holds = f"code for {listing([*offer.gpus, *offer.ptx], 12)}" if offer.gpus or offer.ptx else "no GPU code"
            return NothingFits("gpu", f"{variant} holds {holds}, which does not serve {gpu}")
        reasons[0] += f" and runs on {gpu}"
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
    elif not machine.driver:
        reasons.append("No GPU was given or found")
    if needed := minimum_driver(cuda, machine.platform, ptx=how == "ptx"):
        if machine.driver and not driver_suffices(machine.driver, needed):
            return NothingFits("driver", f"{variant} serves {gpu} only through PTX, which needs driver {needed}")
        have = f", and this one is {machine.driver}" if machine.driver else ""
        reasons.append(f"CUDA {dotted(cuda)} needs driver {needed} or newer{have}")
    return Advice(offer, ". ".join(reasons) + ".", offer.gpus is not None)


def _nothing_fits(machine: Machine, on_platform: Sequence[Cell], refusals: Sequence[NothingFits]) -> NothingFits:
    where = f"{machine.platform} with Python {machine.python}"
    # A driver can be updated, so it is the obstacle whenever some variant failed on nothing else.
    if drivers := [each.why for each in refusals if each.obstacle == "driver"]:
        return NothingFits("driver", f"Driver {machine.driver} is too old: {'; '.join(drivers)}.")
    if refusals:
        return NothingFits("gpu", f"No build for {where} runs on this GPU: {'; '.join(r.why for r in refusals)}.")
    serving = [cell for cell in on_platform if _serves(machine, cell)]
    if machine.gpu and not serving:
        variants = listing(sorted({cell.variant for cell in on_platform}))
        return NothingFits("gpu", f"No variant for {machine.platform} is for {machine.gpu}; there is only {variants}.")
    if machine.gpu and all(cell.python != machine.python for cell in serving):
        pythons = listing(sorted({cell.python for cell in serving}, key=python_order), 10)
        return NothingFits("python", f"{machine.gpu.vendor} GPUs have builds only for Python {pythons}.")
    return NothingFits("python", f"No recent build for {where} installs and loads; `scan` says why.")
