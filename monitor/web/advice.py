"""The "what should I install?" question, as the form and the API ask it."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.stored import StoredAdvisor
from checks.cuda.gpus import find_gpu
from checks.cuda.toolkits import driver_in
from monitor.alerts.queries import IncidentView
from monitor.config import values


def _if_given(parse: Callable[[str], str]) -> AfterValidator:
    """Read a field unless it was left empty, as a form sends it."""
    return AfterValidator(lambda text: text.strip() and parse(text.strip()))


def _gpu_name(name: str) -> str:
    find_gpu(name)
    return name


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    platform: Annotated[str, Field(max_length=100, examples=["linux-x86_64"]), AfterValidator(values.platform)]
    python: Annotated[str, Field(max_length=100, examples=["3.12"]), AfterValidator(values.python)]
    variant: Annotated[str, Field(max_length=100, examples=["cu126"]), _if_given(values.variant)] = ""
    gpu: Annotated[str, Field(max_length=100, examples=["A100", "sm_80"]), _if_given(_gpu_name)] = ""
    driver: Annotated[str, Field(max_length=300, examples=["550.54.14"]), _if_given(driver_in)] = ""


def answer(advisor: StoredAdvisor, question: Question) -> Advice | NothingFits:
    gpu = find_gpu(question.gpu) if question.gpu else None
    machine = Machine(question.platform, question.python, gpu, question.driver or None)
    return advisor.advise(machine, question.variant or None)


def incidents_behind(found: Advice | NothingFits, incidents: Iterable[IncidentView]) -> list[IncidentView]:
    """Select the incidents of the findings that keep a build from the machine."""
    if isinstance(found, Advice):
        return []
    return [
        incident
        for incident in incidents
        if any(map(incident.holds, found.findings))
        and (not found.cells or not set(found.cells).isdisjoint(incident.cell_names))
    ]
