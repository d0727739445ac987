"""Which GPUs and drivers the newest working build of each variant supports."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from checks.cuda.gpus import GPUS, Gpu, covered, target_order
from checks.cuda.toolkits import minimum_driver, toolkit_supports
from checks.model.cell import Verdict
from checks.model.report import CellReport, Offer
from checks.model.variant import dotted, parse_variant
from monitor.web.matrix import by_variant_and_platform


class Support(StrEnum):
    NATIVE = "machine code"
    PTX = "through PTX, compiled at first use"
    TOOLKIT = "binaries not read; the toolkit allows it"
    DROPPED = "dropped since the last good build"
    NO = "not supported"


class Row(NamedTuple):
    cell: CellReport  # the one that speaks for its variant and platform
    offer: Offer | None
    cuda: str
    driver: str | None
    support: dict[Gpu, Support]

    def support_of(self, gpu: Gpu) -> Support:
        return self.support.get(gpu, Support.NO)


class Table(NamedTuple):
    vendor: str
    gpus: list[Gpu]
    rows: list[Row]

    @property
    def kinds(self) -> list[Support]:
        """Those that the legend must explain."""
        shown = {support for row in self.rows if row.support for support in map(row.support_of, self.gpus)}
        return [support for support in Support if support in shown]


def support_tables(cells: Iterable[CellReport]) -> list[Table]:
    """One for each make of GPU that some variant is for."""
    live = (each for each in cells if each.verdict is not Verdict.RETIRED)
    rows = [_row(group) for group in by_variant_and_platform(live).values()]
    tables = []
    for vendor, family in (("NVIDIA", "cu"), ("AMD", "rocm")):
        own = [
            row
            for row in rows
            if parse_variant(row.cell.cell.variant).family == family or any(gpu.vendor == vendor for gpu in row.support)
        ]
        gpus = {
            gpu
            for row in own
            for gpu, support in row.support.items()
            # Few builds serve these boards, so a guess earns them no column.
            if gpu.vendor == vendor and not (support is Support.TOOLKIT and "Jetson" in str(gpu))
        }
        if own:
            tables.append(Table(vendor, sorted(gpus, key=lambda gpu: target_order(gpu.target)), own))
    return tables


def _row(pythons: Sequence[CellReport]) -> Row:
    cell = max(pythons, key=lambda each: (bool(each.offers) and each.offers[0].gpus is not None, bool(each.offers)))
    offer = cell.offers[0] if cell.offers else None
    cuda = max(offer.cuda if offer else (), parse_variant(cell.cell.variant).cuda, key=len)
    if offer and offer.gpus is not None:
        before = cell.offers[-1]
        support = dict.fromkeys(covered(before.gpus or (), before.ptx), Support.DROPPED)
        support |= {gpu: Support[how.upper()] for gpu, how in covered(offer.gpus, offer.ptx).items()}
    else:
        support = {gpu: Support.TOOLKIT for gpu in GPUS if toolkit_supports(cuda, gpu)}
    return Row(cell, offer, dotted(cuda), minimum_driver(cuda, cell.cell.platform), support)
