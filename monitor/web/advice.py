"""The "what should I install?" question, as the form and the API ask it."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.stored import StoredAdvisor
from checks.cuda.gpus import find_gpu
from checks.cuda.toolkits import driver_in
from monitor.config import values


def _if_given(check: Callable[[str], object]) -> AfterValidator:
    """Check a field unless it was left empty, as a form sends it."""

    def validate(value: str) -> str:
        if value := value.strip():
            check(value)
        return value

    return AfterValidator(validate)


def _driver(text: str) -> str:
    return text.strip() and driver_in(text)


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    platform: Annotated[str, Field(max_length=100, examples=["linux-x86_64"]), AfterValidator(values.platform)]
    python: Annotated[str, Field(max_length=100, examples=["3.12"]), AfterValidator(values.python)]
    variant: Annotated[str, Field(max_length=100, examples=["cu126"]), _if_given(values.variant)] = ""
    gpu: Annotated[str, Field(max_length=100, examples=["A100", "sm_80"]), _if_given(find_gpu)] = ""
    driver: Annotated[str, Field(max_length=300, examples=["550.54.14"]), AfterValidator(_driver)] = ""


def answer(advisor: StoredAdvisor, question: Question) -> Advice | NothingFits:
    gpu = find_gpu(question.gpu) if question.gpu else None
    machine = Machine(question.platform, question.python, gpu, question.driver or None)
    return advisor.advise(machine, values.variant(question.variant) if question.variant else None)
