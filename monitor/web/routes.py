"""The addresses of the pages, the badges, the feed and the pins."""

from datetime import date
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
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def overview() -> Response:
        return respond(site, overview_page(site, site.statuses()))

    @router.get("/watches/{watch}")
    def one_watch(watch: str) -> Response:
        return respond(site, watch_page(site, site.status(watch)))

    @router.get("/watches/{watch}/nights")
    def nights(watch: str) -> Response:
        return respond(site, nights_page(site, site.status(watch)))

    @router.get("/watches/{watch}/nights/page/{page}")
    def older_nights(watch: str, page: int) -> Response:
        if page == 1:  # its links are relative to its own address
            return RedirectResponse("../../nights")
        return respond(site, nights_page(site, site.status(watch), page))

    @router.get("/watches/{watch}/nights/{night}")
    def night(watch: str, night: date) -> Response:
        return respond(site, night_page(site, site.status(watch), night))

    @router.get("/watches/{watch}/gpus")
    def gpus(watch: str, request: Request) -> Response:
        return respond(site, gpus_page(site, site.status(watch), request.query_params))

    @router.get("/watches/{watch}/badge.svg")
    def watch_badge(watch: str) -> Response:
        return respond(site, badges.watch_badge(site.status(watch)))

    @router.get(_CELL)
    def cell(watch: str, variant: str, platform: str, python: str) -> Response:
        status = site.status(watch)
        shown = find_cell(status, f"{variant}/{platform}/{python}")
        calendar = site.calendar(status, NIGHTS_A_PAGE, cell=shown.cell.name)
        return respond(site, cell_page(status, shown, calendar, site.incidents(status.name, open_only=True)))

    @router.get(f"{_CELL}/badge.svg")
    def cell_badge(watch: str, variant: str, platform: str, python: str) -> Response:
        status = site.status(watch)
        return respond(site, badges.cell_badge(status, find_cell(status, f"{variant}/{platform}/{python}")))

    @router.get("/incidents")
    def incidents() -> Response:
        return respond(site, incidents_page(site, site.statuses()))

    @router.get("/incidents/page/{page}")
    def older_incidents(page: int) -> Response:
        if page == 1:  # its links are relative to its own address
            return RedirectResponse("../../incidents")
        return respond(site, incidents_page(site, site.statuses(), page))

    @router.get("/incidents/{id}")
    def incident(id: int) -> Response:
        found = site.incident(id)
        return respond(
            site, incident_page(site, found, site.status(found.watch) if found.watch in site.names else None)
        )

    @router.get("/incidents.atom")
    def atom() -> Response:
        return respond(site, feed(site))

    @router.get("/checks")
    def checks() -> Response:
        return respond(site, checks_page())

    return router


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
