"""One constraints file for a variant: each tracked package's last good version, by platform and Python."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from checks.advice.locks import NO_VERSION, as_file, comment
from checks.advice.markers import minor_version, other_platforms_marker, platform_marker, python_marker
from checks.advice.recommendation import remarks
from checks.model.cell import Verdict
from checks.model.status import CellStatus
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


def variant_constraints(watch: str, variant: str, statuses: Iterable[CellStatus]) -> str:
    """Write the file from cells in order. With no build known to be good, a constraint stops the install."""
    of_variant = (status for status in statuses if status.cell.variant == variant)
    cells = [status for status in of_variant if status.report.verdict is not Verdict.RETIRED]
    usage = f"The last good builds of {watch}, {variant}. Add `-c ADDRESS` to the install command of pip or uv."
    lines = list(comment(usage, None if cells else "This variant is retired, so nothing is constrained."))
    rows = groupby(cells, lambda status: status.cell.platform)
    by_platform = {platform: _blocks(row) for platform, row in rows}
    for position, (platform, blocks) in enumerate(by_platform.items()):
        for block in blocks:
            # Pure wheels are judged on few platforms and installed on all, so the first speaks for the unwatched ones.
            is_pure = position == 0 and block.all_tagged(-1, "any")
            where = other_platforms_marker(list(by_platform)[1:]) if is_pure else platform_marker(platform)
            marker = " and ".join(filter(None, [where, python_marker(block.first, block.last)]))
            lines += ["", *comment(f"{platform}, Python {listing(block.pythons, 20)}", *block.notes)]
            lines += (f"{constraint} ; {marker}" if marker else constraint for constraint in block.constraints)
    return as_file(lines)


def _blocks(row: Iterable[CellStatus]) -> list[_Block]:
    by_minor = groupby(row, lambda status: minor_version(status.cell.python))
    merged: list[_Block] = []
    for block in _widened([_block(minor, list(twins)) for minor, twins in by_minor]):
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


def _block(minor: int, twins: Sequence[CellStatus]) -> _Block:
    """Constrain one Python and its free-threaded twin, which share a marker, to the older of their good builds."""
    chosen = min(twins, key=lambda status: (status.recommended.night or date.min) if status.recommended else date.max)
    offer, cell, notes = chosen.recommended, chosen.report, remarks(chosen)
    for twin in twins:
        if (twin.recommended and twin.recommended.install) != (offer and offer.install):
            has = "another good build in its own lock" if twin.recommended else "no build that is known to be good"
            notes.append(f"Python {twin.cell.python} has {has}, but no marker tells it from {cell.cell.python}.")
    gets = {name: got for name, got in (cell.gets or {}).items() if name in cell.tracked}
    if offer:
        constraints = [f"{name}=={version}" for name, version in offer.install.items()]
    else:
        constraints = [name + NO_VERSION for name in cell.tracked]
    locked = offer.resolution.files if offer and offer.resolution else ()
    files = [file.file for file in locked if file.name in cell.tracked] or [got.file for got in gets.values()]
    pythons = tuple(twin.cell.python for twin in twins)
    return _Block(pythons, minor, minor, tuple(constraints), tuple(notes), tuple(files))
