"""The addresses of the pages, the badges and the feed."""

from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from monitor.web import badges, pages
from monitor.web.feed import feed
from monitor.web.render import Page, render
from monitor.web.site import Site, find_cell

_MEDIA_TYPES = {".html": "text/html", ".svg": "image/svg+xml", ".xml": "application/atom+xml"}
_CELL = "/watches/{watch}/cells/{variant}/{platform}/{python}"


def respond(site: Site, page: Page) -> Response:
    return Response(render(site, page), page.status, media_type=_MEDIA_TYPES[PurePath(page.template).suffix])


def page_router(site: Site) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def overview() -> Response:
        return respond(site, pages.overview(site, site.statuses()))

    @router.get("/watches/{watch}")
    def one_watch(watch: str) -> Response:
        return respond(site, pages.watch(site, site.status(watch)))

    @router.get("/watches/{watch}/nights")
    def nights(watch: str) -> Response:
        return respond(site, pages.nights(site, site.status(watch)))

    @router.get("/watches/{watch}/gpus")
    def gpus(watch: str, request: Request) -> Response:
        return respond(site, pages.gpus(site.status(watch), request.query_params))

    @router.get("/watches/{watch}/badge.svg")
    def watch_badge(watch: str) -> Response:
        return respond(site, badges.watch_badge(site.status(watch)))

    @router.get(_CELL)
    def cell(watch: str, variant: str, platform: str, python: str) -> Response:
        status = site.status(watch)
        return respond(site, pages.cell(site, status, find_cell(status, f"{variant}/{platform}/{python}")))

    @router.get(f"{_CELL}/badge.svg")
    def cell_badge(watch: str, variant: str, platform: str, python: str) -> Response:
        status = site.status(watch)
        return respond(site, badges.cell_badge(status, find_cell(status, f"{variant}/{platform}/{python}")))

    @router.get("/incidents")
    def incidents() -> Response:
        return respond(site, pages.incidents(site))

    @router.get("/incidents/page/{page}")
    def older_incidents(page: int) -> Response:
        if page == 1:  # its links are relative to its own address
            return RedirectResponse("../../incidents")
        return respond(site, pages.incidents(site, page))

    @router.get("/incidents/{id}")
    def incident(id: int) -> Response:
        found = site.incident(id)
        return respond(site, pages.incident(found, site.status(found.watch) if found.watch in site.names else None))

    @router.get("/incidents.atom")
    def atom() -> Response:
        return respond(site, feed(site))

    @router.get("/checks")
    def checks() -> Response:
        return respond(site, pages.checks())

    return router
