"""Whether one build runs on a machine's GPU and driver."""

from functools import lru_cache

from checks.advice.answers import Advice, Machine, NothingFits
from checks.cuda.gpus import Gpu, coverage, target_order
from checks.cuda.toolkits import (
    driver_order,
    driver_suffices,
    minimum_driver,
    oldest_driver,
    too_old_for,
    toolkit_supports,
)
from checks.model.cell import DEFAULT, Cell, Variant, dotted, parse_variant, split_label
from checks.model.report import Offer
from checks.model.wording import listing


@lru_cache(maxsize=1024)
def variant_of(cell: Cell) -> Variant:
    """Parse a cell's variant. A publisher's own name, such as `cu126-full`, counts as the variant within it."""
    return parse_variant(split_label(cell.variant)[0] or cell.variant)


def cuda_of_offer(offer: Offer) -> tuple[int, ...]:
    return max(offer.cuda, variant_of(offer.cell).cuda, key=len)


@lru_cache(maxsize=4096)  # an export asks for every machine
def needed_driver(cuda: tuple[int, ...], platform: str, gpu: Gpu | None, *, ptx: bool = False) -> str | None:
    """Return the oldest driver that both runs the toolkit's code and knows the GPU."""
    drivers = [minimum_driver(cuda, platform, ptx=ptx), oldest_driver(gpu, platform) if gpu else None]
    return max(filter(None, drivers), key=driver_order, default=None)


def refusal_of_toolkit(machine: Machine, variant: str, cuda: tuple[int, ...]) -> NothingFits | None:
    """Say what speaks against a toolkit whatever the binaries hold."""
    gpu = machine.gpu
    if gpu and cuda and gpu.vendor != "NVIDIA":
        return NothingFits("gpu", f"{variant} is built with CUDA, which does not run on {gpu}")
    refusal = _refusal_of_driver(machine, variant, needed_driver(cuda, machine.platform, gpu))
    return unsupported(variant, cuda, gpu) if refusal and gpu and too_old_for(cuda, gpu) else refusal


def _refusal_of_driver(machine: Machine, variant: str, needed: str | None) -> NothingFits | None:
    if not machine.driver or driver_suffices(machine.driver, needed):
        return None
    return NothingFits("driver", f"{variant} needs driver {needed} or newer", driver=needed)


def unsupported(variant: str, cuda: tuple[int, ...], gpu: Gpu) -> NothingFits:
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
    if refusal := refusal_of_toolkit(machine, variant, cuda):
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
            return unsupported(variant, cuda, gpu)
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
