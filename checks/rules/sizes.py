"""`size-jump`: a tracked file that is far larger or smaller than it should be."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Severity
from checks.model.wording import megabytes

LEAST_JUMP = 10_000_000


class Sized(NamedTuple):
    version: str
    size: int


class Measured(NamedTuple):
    build: Build
    now: Sized
    before: Sized | None  # the cell's last file

    def to_json(self) -> list[Any]:
        return [list(each) for each in (self.before, self.now) if each]


def size_of(context: WatchContext, build: Build) -> int | None:
    with suppress(Unknown):
        return build.size or context.evidence.probe(build).size
    return None


def measure(context: WatchContext, cell: Cell, build: Build) -> Measured | None:
    """The last file's size comes from memory where it can: that spares a request, and the file may be gone."""
    if (size := size_of(context, build)) is None:
        return None
    now = Sized(build.version, size)
    known = [Sized(*each) for each in context.memory.sizes.get(cell.name, {}).get(build.name, ())]
    if known and known[-1] == now:
        return Measured(build, now, known[0] if known[1:] else None)
    previous = context.variant_files(cell).before(build, cell)
    if known and (previous is None or known[-1].version in (build.version, previous.version)):
        return Measured(build, now, known[-1])
    before = size_of(context, previous) if previous else None
    return Measured(build, now, Sized(previous.version, before) if previous and before else None)


def _jumped(size: int, usual: int) -> bool:
    return abs(size - usual) >= LEAST_JUMP and (2 * size >= 3 * usual or 3 * size <= 2 * usual)


def size_jumps(measured: Mapping[Cell, Mapping[str, Measured]]) -> Iterator[Finding]:
    nights: dict[tuple[str, ...], dict[Build, Measured]] = {}
    for cell, files in measured.items():
        for each in files.values():
            nights.setdefault((cell.variant, cell.platform, str(each.build)), {})[each.build] = each
    for cell, files in measured.items():
        for each in files.values():
            siblings = nights[cell.variant, cell.platform, str(each.build)].values()
            if usual := _usual(each, [other for other in siblings if other.build is not each.build]):
                build, (size, what) = each.build, usual
                yield Finding(
                    "size-jump",
                    Severity.WARNING,
                    build.name,
                    f"{build} is {megabytes(each.now.size)}, against {megabytes(size)} for {what}",
                    (f"{build.file}: {megabytes(each.now.size)}, against {megabytes(size)}",),
                    "Look for debug symbols or bundled libraries that came in, or for GPU code that dropped out.",
                    since=build.night,
                    cells=(cell.name,),
                )


def _usual(file: Measured, others: list[Measured]) -> tuple[int, str] | None:
    """The size that the file strays from, if it does."""
    size = file.now.size
    if file.before and _jumped(size, file.before.size):
        return file.before.size, f"its last file, {file.before.version}"
    steady = [other.now.size for other in others if not (other.before and _jumped(other.now.size, other.before.size))]
    if not steady or not all(_jumped(size, other) for other in steady):
        return None
    if len(steady) == 1 and (file.before or size < steady[0]):
        return None  # of two Pythons that differ, only the larger is suspect, and only if it has no past
    return min(steady, key=lambda other: abs(other - size)), "the other Pythons"
