"""One constraints file for a variant: each tracked package's last good version, by platform and Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from checks.advice.locks import NO_VERSION, as_file, comment, remarks
from checks.advice.markers import minor_version, other_platforms_marker, platform_marker, python_marker
from checks.advice.recommendation import recommend
from checks.model.cell import Verdict
from checks.model.report import CellReport, WatchReport
from checks.model.wording import listing


@dataclass(frozen=True)
class _Block:
    """The constraints of a run of Pythons on one platform."""

    pythons: tuple[str, ...]
    first: int | None  # minor versions; None is an open end
    last: int | None
    constraints: tuple[str, ...]
    notes: tuple[str, ...]
    files: tuple[str, ...]  # the tracked wheels, whose tags tell where else the constraints hold

    def all_tagged(self, position: int, *tags: str) -> bool:
        """Whether every wheel has one of `tags` as its ABI (-2) or its platform (-1)."""
        return bool(self.files) and all(file.removesuffix(".whl").split("-")[position] in tags for file in self.files)


def variant_constraints(report: WatchReport, variant: str) -> str:
    """Write the file. Where no build is good, a constraint that nothing meets stops the install."""
    cells = [cell for cell in report.cells if cell.cell.variant == variant and cell.verdict is not Verdict.RETIRED]
    lines = list(
        comment(
            f"The last good builds of {report.name}, {variant}. Add `-c ADDRESS` to the install command of pip or uv.",
            None if cells else "This variant is retired, so nothing is constrained.",
        )
    )
    by_platform = {
        platform: _blocks(report, list(row)) for platform, row in groupby(cells, lambda cell: cell.cell.platform)
    }
    for position, (platform, blocks) in enumerate(by_platform.items()):
        for block in blocks:
            # Pure wheels are judged on few platforms and installed on all, so the first speaks for the unwatched ones.
            is_pure = position == 0 and block.all_tagged(-1, "any")
            where = other_platforms_marker(list(by_platform)[1:]) if is_pure else platform_marker(platform)
            marker = " and ".join(filter(None, [where, python_marker(block.first, block.last)]))
            lines += ["", *comment(f"{platform}, Python {listing(block.pythons, 20)}", *block.notes)]
            lines += (f"{constraint} ; {marker}" if marker else constraint for constraint in block.constraints)
    return as_file(lines)


def _blocks(report: WatchReport, row: Sequence[CellReport]) -> list[_Block]:
    by_minor = groupby(row, lambda cell: minor_version(cell.cell.python))
    merged: list[_Block] = []
    for block in _widened([_block(report, minor, list(cells)) for minor, cells in by_minor]):
        before = merged[-1] if merged else None
        follows = before and before.last is not None and before.last + 1 == block.first
        if before and follows and (before.constraints, before.notes) == (block.constraints, block.notes):
            pythons, files = before.pythons + block.pythons, before.files + block.files
            merged[-1] = replace(before, last=block.last, pythons=pythons, files=files)
        else:
            merged.append(block)
    return merged


def _widened(blocks: Sequence[_Block]) -> Iterator[_Block]:
    """Let pure and abi3 wheels hold for the Pythons that have no cell of their own."""
    for position, block in enumerate(blocks):
        if block.all_tagged(-2, "none", "abi3"):
            following = [later.first - 1 for later in blocks[position + 1 :] if later.first is not None]
            block = replace(block, first=block.first if position else None, last=min(following, default=None))
        yield block


def _block(report: WatchReport, minor: int, cells: Sequence[CellReport]) -> _Block:
    """Constrain one Python and its free-threaded twin, which share a marker, to the older of their good builds."""
    found = [(cell, recommend(report, cell)) for cell in cells]
    good = [(offer.night or date.min, number) for number, (_, given) in enumerate(found) if (offer := given.offer)]
    cell, recommended = found[min(good)[1] if good else 0]
    offer, notes = recommended.offer, remarks(recommended)
    for twin, other in found:
        if twin is not cell and (other.offer and other.offer.install) != (offer and offer.install):
            has = "has a newer good build in its own lock" if other.offer else "has no build that is known to be good"
            notes.append(f"Python {twin.cell.python} {has}, but no marker tells it from {cell.cell.python}.")
    if offer:
        constraints = [f"{name}=={version}" for name, version in offer.install.items()]
    else:
        constraints = [name + NO_VERSION for name in cell.tracked] if recommended.nothing_is_good else []
    if offer and offer.resolution:
        files = [file.file for file in offer.resolution.files if file.name in cell.tracked]
    else:
        files = [got.file for name, got in (cell.gets or {}).items() if name in cell.tracked]
    pythons = tuple(cell.cell.python for cell in cells)
    return _Block(pythons, minor, minor, tuple(constraints), tuple(notes), tuple(files))
