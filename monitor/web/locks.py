"""Constraints and locks, at the same addresses under `serve` and in an export."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from checks.advice.constraints import variant_constraints
from checks.advice.locks import as_file, cell_lock, comment
from checks.advice.markers import cell_marker
from checks.model.cell import Cell
from checks.model.platform import marker_environment
from checks.model.status import CellStatus, Health
from monitor.config.watch import Watch
from monitor.text import redact
from monitor.web.links import Segments, cell_route, watch_route
from monitor.web.status import WatchStatus

LOCK_NAMES = {"pip": "requirements.txt", "conda": "explicit.txt"}


def constraints_route(watch: Watch, variant: str) -> Segments:
    """Only pip watches have constraints."""
    return watch_route(watch.name, "constraints", f"{variant}.txt")


def lock_route(watch: Watch, cell: Cell) -> Segments:
    return *cell_route(watch.name, cell), LOCK_NAMES[watch.kind]


def constraints_text(status: WatchStatus, variant: str) -> str:
    return redact(variant_constraints(status.name, variant, status.cells))


def lock_text(status: WatchStatus, cell: CellStatus) -> str:
    return redact(cell_lock(status.name, status.watch.kind, cell))


def exported_pins(status: WatchStatus, published: Mapping[str, str]) -> dict[str, str]:
    """Write a watch's constraints and locks, by path. Where the scan could not tell, the `published` pins stay."""
    files = {} if status.report and status.report.complete else dict(published)
    for variant in status.variants if status.watch.kind == "pip" else ():
        path, text = "/".join(constraints_route(status.watch, variant)), constraints_text(status, variant)
        live = [cell for cell in status.cells if cell.cell.variant == variant and cell.health is not Health.RETIRED]
        undecided = [cell for cell in live if cell.is_undecided]
        if undecided and path in published:
            knows_nothing = len(undecided) == len(live) and not any(cell.held_back_by for cell in live)
            text = published[path] if knows_nothing else text + as_file(_carried(published[path], undecided))
        files[path] = text
    for cell in status.cells:
        path = "/".join(lock_route(status.watch, cell.cell))
        is_kept = cell.is_undecided and path in published and not _has_bad_build(published[path], cell)
        files[path] = published[path] if is_kept else lock_text(status, cell)
    return files


def _carried(constraints: str, cells: Sequence[CellStatus]) -> Iterator[str]:
    """Repeat what a constraints file says of these cells, as pip would read it there."""
    yield from ("", *comment("The last scan could not tell which build is good here, so the earlier pins stay."))
    pins = []
    for line in constraints.splitlines():
        with suppress(InvalidRequirement):  # a comment
            pins.append(Requirement(line))
    yield from dict.fromkeys(
        f"{pin.name}{pin.specifier} ; {cell_marker(cell)}"
        for cell in (status.cell for status in cells)
        for pin in pins
        if not pin.marker or pin.marker.evaluate(marker_environment(cell.platform, cell.python))
    )


def _has_bad_build(lock: str, status: CellStatus) -> bool:
    gets = status.report.gets or {}
    files = [gets[name].file for name in status.report.tracked if name in gets]
    return bool(status.held_back_by and files) and all(file in unquote(lock) for file in files)
