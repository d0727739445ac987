"""The "what should I install?" question, answered from the stored scan alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from checks.advice.choice import Advice, Machine, NothingFits, advise
from checks.cuda.gpus import find_gpu
from checks.cuda.toolkits import driver_order
from checks.model.cell import Verdict
from checks.model.report import Offer, WatchReport
from monitor.config import values


def _if_given(check: Callable[[str], object]) -> AfterValidator:
    """A form sends a field that was left empty."""

    def validate(value: str) -> str:
        if value := value.strip():
            check(value)
        return value

    return AfterValidator(validate)


class Question(BaseModel):
    platform: Annotated[str, Field(max_length=100, examples=["linux-x86_64"]), AfterValidator(values.platform)]
    python: Annotated[str, Field(max_length=100, examples=["3.12"]), AfterValidator(values.python)]
    gpu: Annotated[str, Field(max_length=100, examples=["A100", "sm_80"]), _if_given(find_gpu)] = ""
    driver: Annotated[str, Field(max_length=100, examples=["550.54.14"]), _if_given(driver_order)] = ""


def answer(report: WatchReport, question: Question) -> Advice | NothingFits:
    gpu = find_gpu(question.gpu) if question.gpu else None
    machine = Machine(question.platform, question.python, gpu, question.driver or None)
    stored = {each.cell: each.offers for each in report.cells if each.verdict is not Verdict.RETIRED}
    # By default one Python of each variant and platform is read. It speaks for the others of the same build.
    read = {_build(offer): offer for offers in stored.values() for offer in offers if offer.gpus is not None}

    def with_gpus(offer: Offer) -> Offer:
        twin = read.get(_build(offer))
        return replace(offer, gpus=twin.gpus, ptx=twin.ptx) if gpu and twin and offer.gpus is None else offer

    found = advise(machine, list(stored), lambda cell: map(with_gpus, stored[cell]))
    if isinstance(found, Advice) and found.offer not in stored[found.offer.cell]:
        python = read[_build(found.offer)].cell.python
        return replace(found, why=f"{found.why} The binaries that were read are the same build's for Python {python}.")
    return found


def _build(offer: Offer) -> tuple[object, ...]:
    return offer.cell.variant, offer.cell.platform, *offer.install.items()
