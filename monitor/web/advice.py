"""The question "what should I install?", as the form and the API ask it. An export has all answers ready."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.stored import StoredAdvisor
from checks.cuda.gpus import GPUS, NAME_REWRITES, Gpu, find_gpu, gpu_of, name_patterns
from checks.cuda.toolkits import DRIVER_PATTERN, driver_in
from checks.model.report import WatchReport
from monitor.alerts.queries import IncidentView
from monitor.config import values
from monitor.web.matrix import Axes
from monitor.web.render import Page, macro, watch_route
from monitor.web.site import Site
from monitor.web.status import WatchStatus

OLDEST_DRIVER = "100"
# The script fills in the driver as it was typed. After "is", a branch alone reads "of the 580 series".
TYPED_DRIVER, DESCRIBED_DRIVER = "<span data-driver></span>", 'is <span data-driver="described"></span>'


def _if_given(parse: Callable[[str], str]) -> AfterValidator:
    """Read a field unless it was left empty, as a form sends it."""
    return AfterValidator(lambda text: text.strip() and parse(text.strip()))


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    platform: Annotated[str, Field(max_length=100, examples=["linux-x86_64"]), AfterValidator(values.platform)]
    python: Annotated[str, Field(max_length=100, examples=["3.12"]), AfterValidator(values.python)]
    variant: Annotated[str, Field(max_length=100, examples=["cu126"]), _if_given(values.variant)] = ""
    gpu: Annotated[str, Field(max_length=100, examples=["A100", "sm_80"]), _if_given(values.gpu)] = ""
    driver: Annotated[str, Field(max_length=300, examples=["550.54.14"]), _if_given(driver_in)] = ""

    def answer(self, report: WatchReport) -> Advice | NothingFits:
        machine = Machine(self.platform, self.python, find_gpu(self.gpu) if self.gpu else None, self.driver or None)
        return StoredAdvisor(report).advise(machine, self.variant or None)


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


def answers_ahead(site: Site, status: WatchStatus) -> Iterator[tuple[str, object]]:
    """Yield a table for each platform and Python: for each GPU, the answer with no driver and from each driver on."""
    assert status.report
    advisor, axes = StoredAdvisor(status.report), Axes.of([cell.cell for cell in status.cells])
    incidents = site.incidents(status.name, open_only=True)
    show = macro(site, Page(watch_route(status.name, "gpus"), "gpus.html", {}), "answer.html", "show")
    targets = {target for cell in status.report.cells for offer in cell.offers for target in offer.gpus or ()}
    known = list(dict.fromkeys([*GPUS, *filter(None, map(gpu_of, sorted(targets)))]))
    gpus = [None, *known]
    thresholds = {key: advisor.driver_thresholds(*key) for key in product(axes.platforms, gpus)}

    def answer(platform: str, python: str, gpu: Gpu | None, driver: str | None) -> str:
        stand_in = driver and f"{driver}.0.0"  # ranks as the driver does, and is in no sentence otherwise
        found = advisor.advise(Machine(platform, python, gpu, stand_in))
        html = str(show(found, incidents_behind(found, incidents), status))
        return html.replace(f"is {stand_in}", DESCRIBED_DRIVER).replace(stand_in, TYPED_DRIVER) if stand_in else html

    for platform, python in product(axes.platforms, axes.pythons):
        texts: dict[str, int] = {}
        by_gpu = {}
        for gpu in gpus:
            of_driver = cache(partial(answer, platform, python, gpu))
            drivers = [None, OLDEST_DRIVER, *_changes([OLDEST_DRIVER, *thresholds[platform, gpu]], of_driver)]
            steps = [(driver, texts.setdefault(of_driver(driver), len(texts))) for driver in drivers]
            by_gpu[gpu.target if gpu else ""] = steps
        yield f"{platform}/{python}", {"texts": list(texts), "gpus": by_gpu}
    yield "gpu-names", _gpu_names(known)


def _changes(drivers: Sequence[str], answer: Callable[[str], str]) -> list[str]:
    """Find by bisection the drivers at which the answer changes. A newer one only admits more, so no answer returns."""
    if answer(drivers[0]) == answer(drivers[-1]):
        return []
    if len(drivers) == 2:
        return [drivers[1]]
    middle = len(drivers) // 2
    return _changes(drivers[: middle + 1], answer) + _changes(drivers[middle:], answer)


def _gpu_names(gpus: Sequence[Gpu]) -> dict[str, object]:
    """Give the script the tables by which `find_gpu` and `driver_in` read what was typed."""
    exact = {gpu.target: gpu.target for gpu in gpus if gpu.vendor == "AMD"}
    for gpu, prefix, suffix in product(gpus, ("", "sm", "compute", "cc"), ("", "a", "f")):
        if gpu.vendor == "NVIDIA":
            exact[f"{prefix}{gpu.capability}{suffix}"] = gpu.target
    return {
        "driver": DRIVER_PATTERN,
        "exact": list(exact.items()),
        "rewrites": [(pattern, re.sub(r"\\(\d)", r"$\1", replacement)) for pattern, replacement in NAME_REWRITES],
        "patterns": [(pattern, gpu and gpu.target) for pattern, gpu in name_patterns()],
    }
