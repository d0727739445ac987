"""The addresses of the pages, the badges, the feed and the pins."""

from collections.abc import Callable
from datetime import date
from functools import wraps
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from checks.model.wording import listing
from monitor.errors import NotFoundError
from monitor.web import badges, locks
from monitor.web.feed import feed
from monitor.web.pages.board import overview_page, watch_page
from monitor.web.pages.cell import cell_page
from monitor.web.pages.checks import checks_page
from monitor.web.pages.gpus import gpus_page
from monitor.web.pages.incidents import incident_page, incidents_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import NIGHTS_A_PAGE, nights_page
from monitor.web.render import Page, render
from monitor.web.site import Site, find_cell
from monitor.web.status import WatchStatus

_MEDIA_TYPES = {".html": "text/html", ".svg": "image/svg+xml", ".xml": "application/atom+xml"}
_CELL = "/watches/{watch}/cells/{variant}/{platform}/{python}"


def respond(site: Site, page: Page) -> Response:
    return Response(render(site, page), page.status, media_type=_MEDIA_TYPES[PurePath(page.template).suffix])


def page_router(site: Site) -> APIRouter:
    def night(watch: str, night: date) -> Page:
        return night_page(site, site.status(watch), night)

    def older_nights(watch: str, page: int) -> Page:
        return nights_page(site, site.status(watch), page)

    def gpus(watch: str, request: Request) -> Page:
        return gpus_page(site, site.status(watch), request.query_params)

    def cell(watch: str, variant: str, platform: str, python: str) -> Page:
        shown = find_cell(status := site.status(watch), f"{variant}/{platform}/{python}")
        calendar = site.calendar(status, NIGHTS_A_PAGE, cell=shown.cell.name)
        return cell_page(status, shown, calendar, site.incidents(status.name, open_only=True))

    def cell_badge(watch: str, variant: str, platform: str, python: str) -> Page:
        return badges.cell_badge(status := site.status(watch), find_cell(status, f"{variant}/{platform}/{python}"))

    def older_incidents(page: int) -> Page:
        return incidents_page(site, site.statuses(), page)

    def incident(id: int) -> Page:
        found = site.incident(id)
        return incident_page(site, found, site.status(found.watch) if found.watch in site.names else None)

    pages: dict[str, Callable[..., Page]] = {
        "/": lambda: overview_page(site, site.statuses()),
        "/watches/{watch}": lambda watch: watch_page(site, site.status(watch)),
        "/watches/{watch}/nights": lambda watch: nights_page(site, site.status(watch)),
        "/watches/{watch}/nights/page/{page}": older_nights,
        "/watches/{watch}/nights/{night}": night,
        "/watches/{watch}/gpus": gpus,
        "/watches/{watch}/badge.svg": lambda watch: badges.watch_badge(site.status(watch)),
        _CELL: cell,
        f"{_CELL}/badge.svg": cell_badge,
        "/incidents": lambda: incidents_page(site, site.statuses()),
        "/incidents/page/{page}": older_incidents,
        "/incidents/{id}": incident,
        "/incidents.atom": lambda: feed(site),
        "/checks": checks_page,
    }
    router = APIRouter(include_in_schema=False)
    # The links of a first page are relative to its own address.
    router.add_api_route("/watches/{watch}/nights/page/1", lambda: RedirectResponse("../../nights"))
    router.add_api_route("/incidents/page/1", lambda: RedirectResponse("../../incidents"))
    for path, make in pages.items():
        router.add_api_route(path, _served(site, make), response_model=None)
    return router


def _served(site: Site, make: Callable[..., Page]) -> Callable[..., Response]:
    """FastAPI reads the parameters from the signature of `make`."""
    return wraps(make)(lambda **parameters: respond(site, make(**parameters)))


def lock_router(site: Site) -> APIRouter:
    """Other people's CI depends on these, so they answer while the database restarts."""
    router = APIRouter(default_response_class=PlainTextResponse)

    def scanned(name: str, kind: str) -> WatchStatus:
        watch = site.watch(name)
        if watch.kind != kind:
            raise NotFoundError(f"{watch.name} is a {watch.kind} watch; its cells have {locks.LOCK_NAMES[watch.kind]}.")
        if report := site.last_known(watch.name):
            return WatchStatus(report, watch, site.clock())
        raise NotFoundError(f"The watch {watch.name} has not been scanned yet.")

    @router.get("/watches/{watch}/constraints/{variant}.txt")
    def constraints(watch: str, variant: str) -> str:
        """Each tracked package's last good version, for `pip install -c`."""
        status = scanned(watch, "pip")
        if variant not in status.variants:
            known = listing(status.variants, 20) or "none"
            raise NotFoundError(f"The watch {status.name} has no variant {variant!r}; it has {known}.")
        return locks.constraints_text(status.name, variant, status.cells)

    @router.get(f"{_CELL}/requirements.txt")
    def requirements(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a pip cell's last good build, for `pip install -r`."""
        status = scanned(watch, "pip")
        return locks.lock_text(status, find_cell(status, f"{variant}/{platform}/{python}"))

    @router.get(f"{_CELL}/explicit.txt")
    def explicit(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a conda cell's last good build, for `conda create --file`."""
        status = scanned(watch, "conda")
        return locks.lock_text(status, find_cell(status, f"{variant}/{platform}/{python}"))

    return router
