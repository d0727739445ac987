"""Which GPUs and drivers the newest working build of each variant supports, and the form that chooses a build."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from pydantic import ValidationError

from checks.advice.choice import cuda_of_offer, variant_of
from checks.context.check import Trait
from checks.cuda.gpus import GPUS, Gpu, covered, is_jetson, target_order
from checks.cuda.toolkits import minimum_driver, toolkit_supports
from checks.engine.registry import has_trait
from checks.model.cell import Cell, dotted
from checks.model.report import Offer
from checks.model.status import CellStatus, Health
from monitor.web.advice import Question, incidents_behind
from monitor.web.matrix import Axes, typical_cell
from monitor.web.render import Page, watch_route
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.wording import bad_parameters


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
    """Make a table for each make of GPU that some variant is for."""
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
