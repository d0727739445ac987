"""Constraints and locks, at the same addresses under `serve` and in an export."""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from checks.advice.constraints import variant_constraints
from checks.advice.locks import cell_lock
from checks.advice.recommendation import recommendations
from checks.model.cell import Cell
from checks.model.report import WatchReport
from checks.model.wording import listing
from monitor.config.watch import Watch
from monitor.text import redact
from monitor.web.links import Route, cell_route, watch_route
from monitor.web.site import NotFound, Site

LOCK_NAMES = {"pip": "requirements.txt", "conda": "explicit.txt"}


def constraints_route(watch: Watch, variant: str) -> Route:
    """Only pip watches have constraints."""
    return watch_route(watch.name, "constraints", f"{variant}.txt")


def lock_route(watch: Watch, cell: Cell) -> Route:
    return *cell_route(watch.name, cell), LOCK_NAMES[watch.kind]


def lock_files(watch: Watch, report: WatchReport) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each of a watch's files, for an export."""
    recommended = recommendations(report).values()
    for variant in _variants(report) if watch.kind == "pip" else ():
        text = variant_constraints(watch.name, variant, recommended)
        yield "/".join(constraints_route(watch, variant)), redact(text).encode()
    for found in recommended:
        yield "/".join(lock_route(watch, found.status.cell)), redact(cell_lock(watch.name, watch.kind, found)).encode()


def _variants(report: WatchReport) -> list[str]:
    return list(dict.fromkeys(cell.cell.variant for cell in report.cells))


def lock_router(site: Site) -> APIRouter:
    router = APIRouter(default_response_class=PlainTextResponse)

    def scanned(name: str, kind: str) -> WatchReport:
        watch = site.watch(name)
        if watch.kind != kind:
            raise NotFound(f"{watch.name} is a {watch.kind} watch; each of its cells has {LOCK_NAMES[watch.kind]}.")
        for report in site.reports(watch.name):
            return report
        raise NotFound(f"The watch {watch.name} has not been scanned yet.")

    def lock(watch: str, cell: Cell, kind: str) -> str:
        report = scanned(watch, kind)
        if cell.name not in report.by_name:
            raise NotFound(f"The watch {report.name} has no cell {cell.name!r}.")
        return redact(cell_lock(report.name, kind, recommendations(report)[cell.name]))

    @router.get("/watches/{watch}/constraints/{variant}.txt")
    def constraints(watch: str, variant: str) -> str:
        """Each tracked package's last good version, for `pip install -c`."""
        report = scanned(watch, "pip")
        if variant not in _variants(report):
            known = listing(_variants(report), 20) or "none"
            raise NotFound(f"The watch {report.name} has no variant {variant!r}; it has {known}.")
        return redact(variant_constraints(report.name, variant, recommendations(report).values()))

    @router.get("/watches/{watch}/cells/{variant}/{platform}/{python}/requirements.txt")
    def requirements(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a pip cell's last good build, for `pip install -r`."""
        return lock(watch, Cell(variant, platform, python), "pip")

    @router.get("/watches/{watch}/cells/{variant}/{platform}/{python}/explicit.txt")
    def explicit(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a conda cell's last good build, for `conda create --file`."""
        return lock(watch, Cell(variant, platform, python), "conda")

    return router
