"""Cells laid out as variant by platform and Python."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, Verdict, cell_order, python_order
from checks.model.report import CellReport
from checks.model.variant import parse_variant


class Block(NamedTuple):
    """One platform's part of the matrix. It has a row for every variant, so that blocks line up side by side."""

    platform: str
    pythons: list[str]
    rows: list[tuple[str, list[CellReport | None]]]


class Axes(NamedTuple):
    variants: list[str]
    platforms: list[str]
    pythons: list[str]

    @classmethod
    def of(cls, cells: Iterable[CellReport]) -> "Axes":
        places = [each.cell for each in cells]
        return cls(
            sorted({cell.variant for cell in places}, key=parse_variant),
            sorted({cell.platform for cell in places}, key=PLATFORMS.index),
            sorted({cell.python for cell in places}, key=python_order),
        )


def blocks(cells: Sequence[CellReport]) -> list[Block]:
    axes, at = Axes.of(cells), {each.cell: each for each in cells}
    laid_out = []
    for platform in axes.platforms:
        pythons = Axes.of(each for each in cells if each.cell.platform == platform).pythons
        rows = [(variant, [at.get(Cell(variant, platform, py)) for py in pythons]) for variant in axes.variants]
        laid_out.append(Block(platform, pythons, rows))
    return laid_out


def by_variant_and_platform(cells: Iterable[CellReport]) -> dict[tuple[str, str], list[CellReport]]:
    groups: dict[tuple[str, str], list[CellReport]] = {}
    for each in sorted(cells, key=lambda each: cell_order(each.cell)):
        groups.setdefault((each.cell.variant, each.cell.platform), []).append(each)
    return groups


def typical_cell(cells: Sequence[CellReport]) -> CellReport | None:
    """The cell to show until the reader picks one: the first platform, a middling Python, the newest good CUDA."""
    live = [each for each in cells if each.verdict is not Verdict.RETIRED]
    if not live:
        return None
    platform = Axes.of(live).platforms[0]
    live = [each for each in live if each.cell.platform == platform]
    pythons = Axes.of(live).pythons
    pythons = [python for python in pythons if python != ANY_PYTHON and not python.endswith("t")] or pythons
    return max(
        (each for each in live if each.cell.python == pythons[len(pythons) // 2]),
        key=lambda each: (bool(each.offers), not each.verdict.is_bad, parse_variant(each.cell.variant).cuda),
    )
