"""Constraints and locks, at the same addresses under `serve` and in an export."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from checks.advice.locks import cell_lock, variant_constraints
from checks.model.cell import marker_environment
from checks.model.report import Offer
from checks.model.status import CellStatus, Health
from monitor.text import redact
from monitor.web.render import constraints_route, lock_route
from monitor.web.status import WatchStatus


def constraints_text(watch: str, variant: str, cells: Iterable[CellStatus]) -> str:
    return redact(variant_constraints(watch, variant, cells))


def lock_text(status: WatchStatus, cell: CellStatus) -> str:
    return redact(cell_lock(status.name, status.watch.kind, cell))


def exported_pins(status: WatchStatus, published: Mapping[str, str]) -> dict[str, str]:
    """Write a watch's constraints and locks, by path. Where the scan could not tell, the `published` pins stay."""
    files = {} if status.report and status.report.complete else dict(published)
    for variant in status.variants if status.watch.kind == "pip" else ():
        path = "/".join(constraints_route(status.watch, variant))
        cells = [cell for cell in status.cells if cell.cell.variant == variant and cell.health is not Health.RETIRED]
        if cells and path in published and all(cell.is_undecided and not cell.held_back_by for cell in cells):
            files[path] = published[path]
        else:
            carried = (_with_pins(cell, published.get(path, "")) if cell.is_undecided else cell for cell in cells)
            files[path] = constraints_text(status.name, variant, carried)
    for cell in status.cells:
        path = "/".join(lock_route(status.watch, cell.cell))
        is_kept = cell.is_undecided and path in published and not _has_bad_build(published[path], cell)
        files[path] = published[path] if is_kept else lock_text(status, cell)
    return files


def _with_pins(status: CellStatus, constraints: str) -> CellStatus:
    """Recommend what a constraints file pins in a cell, as pip would read it there, unless an error names that."""
    environment, versions = marker_environment(status.cell.platform, status.cell.python), dict[str, str]()
    for line in constraints.splitlines():
        with suppress(InvalidRequirement):  # a comment
            pin = Requirement(line)
            if not pin.marker or pin.marker.evaluate(environment):
                versions.update((pin.name, clause.version) for clause in pin.specifier if clause.operator == "==")
    offer = Offer(status.cell, None, versions, status.report.command)
    if not versions or status.errors_against(offer):
        return status
    return replace(status, report=replace(status.report, earlier_good=offer), recommended=offer)


def _has_bad_build(lock: str, status: CellStatus) -> bool:
    gets = status.report.gets or {}
    files = [gets[name].file for name in status.report.tracked if name in gets]
    return bool(status.held_back_by and files) and all(file in unquote(lock) for file in files)
