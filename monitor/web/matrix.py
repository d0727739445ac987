"""Cells laid out as variant by platform and Python."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, Verdict, parse_variant, python_order
from checks.model.report import CellReport
from checks.model.status import CellStatus, Health
from monitor.web.wording import SIGNS


class Tile(NamedTuple):
    """One cell as the matrix draws it."""

    cell: Cell
    sign: str  # a key of SIGNS
    report: CellReport | None = None
    check: str | None = None  # that makes it bad, where its verdict does not

    @classmethod
    def of(cls, status: CellStatus) -> "Tile":
        check = status.errors[0].check if status.label == "error" else None
        return cls(status.cell, status.label, status.report, check)

    @property
    def word(self) -> str:
        return SIGNS[self.sign].word + (f" ({self.check})" if self.check else "")

    @property
    def is_bad(self) -> bool:
        return self.sign == "error" or any(self.sign == verdict and verdict.is_bad for verdict in Verdict)

    @property
    def depth(self) -> str:
        """The levels that ran, as the style sheet reads them."""
        return " ".join(self._levels("{}-partly"))

    @property
    def checked(self) -> str:
        return ", ".join(self._levels("{} in part"))

    def _levels(self, partly: str) -> list[str]:
        if self.report is None:
            return []
        skipped = {skip.level for skip in self.report.skipped}
        return [partly.format(level) if level in skipped else level for level in self.report.checked]


class Block(NamedTuple):
    """One platform's part of the matrix. It has a row for every variant, so that blocks line up side by side."""

    platform: str
    pythons: list[str]
    rows: list[tuple[str, list[Tile | None]]]


class Axes(NamedTuple):
    variants: list[str]
    platforms: list[str]
    pythons: list[str]

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "Axes":
        return cls(
            sorted({cell.variant for cell in cells}, key=parse_variant),
            sorted({cell.platform for cell in cells}, key=PLATFORMS.index),
            sorted({cell.python for cell in cells}, key=python_order),
        )


class Grid(NamedTuple):
    axes: Axes
    blocks: list[Block]
    legend: list[tuple[str, str, int]]  # each sign and word, with its number of tiles

    @classmethod
    def of(cls, tiles: Iterable[Tile]) -> "Grid":
        at = {tile.cell: tile for tile in tiles}
        axes, blocks = Axes.of(list(at)), []
        for platform in axes.platforms:
            pythons = Axes.of([cell for cell in at if cell.platform == platform]).pythons
            rows = [(variant, [at.get(Cell(variant, platform, py)) for py in pythons]) for variant in axes.variants]
            blocks.append(Block(platform, pythons, rows))
        numbers = Counter((tile.sign, tile.word) for tile in at.values())
        return cls(axes, blocks, [(*key, numbers[key]) for sign in SIGNS for key in numbers if key[0] == sign])

    @property
    def is_narrow(self) -> bool:
        """Whether it leaves room for other cards beside it on a laptop."""
        return sum(len(block.pythons) for block in self.blocks) <= 16


def typical_cell(statuses: Iterable[CellStatus]) -> Cell | None:
    """Choose the cell that is shown at first: the first platform, a middling Python, the newest good CUDA."""
    live = {status.cell: status for status in statuses if status.health is not Health.RETIRED}
    if not live:
        return None
    platform = Axes.of(list(live)).platforms[0]
    cells = [cell for cell in live if cell.platform == platform]
    pythons = Axes.of(cells).pythons
    pythons = [python for python in pythons if python != ANY_PYTHON and not python.endswith("t")] or pythons
    return max(
        (cell for cell in cells if cell.python == pythons[len(pythons) // 2]),
        key=lambda cell: (bool(live[cell].recommended), live[cell].is_good, parse_variant(cell.variant).cuda),
    )
