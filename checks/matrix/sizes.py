"""The size of a cell's tracked files, and of the ones before them."""

from contextlib import suppress
from typing import NamedTuple

from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import Unknown


class Sized(NamedTuple):
    version: str
    size: int


class Measured(NamedTuple):
    build: Build
    now: Sized
    before: Sized | None  # the cell's last file


def size_of(context: WatchContext, build: Build) -> int | None:
    with suppress(Unknown):
        return build.size or context.evidence.probe(build).size
    return None


def measure(context: WatchContext, cell: Cell, build: Build) -> Measured | None:
    """The last file's size comes from memory where it can: that spares a request, and the file may be gone."""
    if (size := size_of(context, build)) is None:
        return None
    now = Sized(build.version, size)
    known = [Sized(*stored) for stored in context.memory.sizes.get(cell.name, {}).get(build.name, ())]
    if known and known[-1] == now:
        return Measured(build, now, known[0] if known[1:] else None)
    previous = context.before(build, cell)
    if known and (previous is None or known[-1].version in (build.version, previous.version)):
        return Measured(build, now, known[-1])
    before = size_of(context, previous) if previous else None
    return Measured(build, now, Sized(previous.version, before) if previous and before else None)
