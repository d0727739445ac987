"""Which GPUs and drivers each variant supports, and what to install, as the form, the API and an export answer it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cache, partial
from itertools import product
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.choice import cuda_of_offer
from checks.advice.stored import StoredAdvisor
from checks.context.check import Trait
from checks.cuda.gpus import GPUS, NAME_REWRITES, Gpu, covered, find_gpu, gpu_of, is_jetson, name_patterns, target_order
from checks.cuda.toolkits import DRIVER_PATTERN, driver_in, minimum_driver, toolkit_supports
from checks.engine.registry import has_trait
from checks.model.cell import Cell, dotted, variant_of
from checks.model.report import Offer, WatchReport
from checks.model.status import CellStatus, Health
from monitor.alerts.queries import IncidentView
from monitor.config import values
from monitor.web.matrix import Axes, typical_cell
from monitor.web.render import Page, macro, watch_route
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.wording import bad_parameters

OLDEST_DRIVER = "100"
# The script fills in the driver as it was typed. After "is", a branch alone reads "of the 580 series".
TYPED_DRIVER, DESCRIBED_DRIVER = "<span data-driver></span>", 'is <span data-driver="described"></span>'


class Support(StrEnum):
    NATIVE = "machine code"
    PTX = "through PTX, compiled at first use"
    TOOLKIT = "binaries not read; the toolkit allows it"
    DROPPED = "dropped since the last good build"
    NO = "not supported"


class Column(NamedTuple):
    """One variant and platform."""

    cell: Cell  # the one that speaks for its Pythons
    offer: Offer | None
    cuda: str
    driver: str | None
    support: dict[Gpu, Support]
    remark: str  # why there is no `support`, if there is none


class SupportTable(NamedTuple):
    vendor: str
    gpus: list[Gpu]
    columns: list[Column]

    @property
    def kinds(self) -> list[Support]:
        """Those that the legend must explain."""
        shown = {column.support.get(gpu, Support.NO) for column in self.columns if column.support for gpu in self.gpus}
        return [support for support in Support if support in shown]


def support_tables(status: WatchStatus) -> list[SupportTable]:
    groups = ([cell for cell in group if cell.health is not Health.RETIRED] for group in status.groups.values())
    columns = [_column(pythons) for pythons in groups if pythons]
    tables = []
    for vendor, family in (("NVIDIA", "cu"), ("AMD", "rocm")):
        own = [
            column
            for column in columns
            if variant_of(column.cell).family == family or any(gpu.vendor == vendor for gpu in column.support)
        ]
        gpus = {
            gpu
            for column in own
            for gpu, support in column.support.items()
            # Few builds serve these boards, so only code that is or was made for them earns them a row.
            if gpu.vendor == vendor and not (support in (Support.TOOLKIT, Support.PTX) and is_jetson(gpu))
        }
        if own:
            newest_first = sorted(gpus, key=lambda gpu: target_order(gpu.target), reverse=True)
            tables.append(SupportTable(vendor, newest_first, own))
    return tables


def _working(status: CellStatus) -> list[Offer]:
    """List a cell's builds that work, newest first. One that has only dropped a GPU works on the others."""

    def works(offer: Offer) -> bool:
        return all(has_trait(error.check, Trait.SOME_GPUS) for error in status.errors_against(offer))

    return list(filter(works, status.report.offers)) or list(filter(None, [status.recommended]))


def _column(pythons: Sequence[CellStatus]) -> Column:
    def how_much_is_known(status: CellStatus) -> tuple[bool, bool]:
        offers = _working(status)
        return bool(offers) and offers[0].gpus is not None, bool(offers)

    chosen = max(pythons, key=how_much_is_known)
    cell, offers = chosen.cell, _working(chosen)
    if not offers:
        remark = "No build works" if all(one.nothing_is_good for one in pythons) else "Could not be judged"
        return Column(cell, None, dotted(variant_of(cell).cuda), None, {}, remark)
    offer, cuda = offers[0], cuda_of_offer(offers[0])
    if offer.gpus is None:
        support = {gpu: Support.TOOLKIT for gpu in GPUS if toolkit_supports(cuda, gpu)}
    else:
        support = dict.fromkeys(covered(offers[-1].gpus or (), offers[-1].ptx), Support.DROPPED)
        support |= {gpu: Support[how.upper()] for gpu, how in covered(offer.gpus, offer.ptx).items()}
    remark = "" if support else "Binaries not read" if offer.gpus is None else "No GPU code"
    return Column(cell, offer, dotted(cuda), minimum_driver(cuda, cell.platform), support, remark)


def gpus_page(site: Site, status: WatchStatus, query: Mapping[str, str]) -> Page:
    """Answer the form's fields in `query`, if any. One that is left out has the value that the form shows."""
    typical = typical_cell(status.cells)
    given = {name: query[name] for name in Question.model_fields if name in query}
    asked = (typical._asdict() if typical else {}) | {"variant": "", "gpu": "", "driver": ""} | given
    found, faults = None, {}
    if given and status.report:
        try:
            question = Question.model_validate(asked)
        except ValidationError as error:
            faults = bad_parameters(error.errors())
        else:
            asked, found = question.model_dump(), question.answer(status.report)
    context = {
        "status": status,
        "tables": support_tables(status),
        "axes": Axes.of([cell.cell for cell in status.cells]),
        "Support": Support,
        "known_gpus": GPUS,
        "asked": asked,
        "found": found,
        "incidents": incidents_behind(found, site.incidents(status.name, open_only=True)) if found else [],
        "faults": faults,
    }
    return Page(watch_route(status.name, "gpus"), "gpus.html", context, 400 if faults else 200)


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


def _changes(drivers: Sequence[str], answer: Callable[[str], str]) -> Iterator[str]:
    """Find by bisection the drivers at which the answer changes. A newer one only admits more, so no answer returns."""
    while answer(drivers[0]) != answer(drivers[-1]):
        drivers = drivers[bisect_left(drivers, True, key=lambda driver: answer(driver) != answer(drivers[0])) :]
        yield drivers[0]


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
