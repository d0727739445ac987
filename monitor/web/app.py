"""The web application: the addresses of pages and pins, its headers, and how it says that something went wrong."""

import logging
from collections.abc import Callable
from datetime import date
from functools import wraps
from http import HTTPStatus
from pathlib import PurePath
from urllib.parse import quote

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from checks.model.wording import listing
from monitor import __version__
from monitor.errors import NotFoundError, StorageError, UsageError
from monitor.web.api import Json, api_router
from monitor.web.pages.board import cell_badge, overview_page, watch_badge, watch_page
from monitor.web.pages.checks import checks_page
from monitor.web.pages.gpus import gpus_page
from monitor.web.pages.incidents import feed, incident_page, incidents_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import cell_pages, nights_page
from monitor.web.render import LOCK_NAMES, POLICY, STATIC, Page, render
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.wording import bad_parameters

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {".html": "text/html", ".svg": "image/svg+xml", ".xml": "application/atom+xml"}
_CELL = "/watches/{watch}/cells/{variant}/{platform}/{python}"


def create_app(site: Site) -> FastAPI:
    # FastAPI's own documentation pages load from a CDN, and its redirects lose a proxy's path prefix.
    app = FastAPI(title="nightly-monitor", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    for router in (_page_router, api_router, _lock_router):
        app.include_router(router(site))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(_with_headers)
    for kind in (UsageError, RequestValidationError, StorageError, HTTPException):
        app.add_exception_handler(kind, lambda request, error: _problem(site, request, error))
    return app


def _with_headers(app: ASGIApp) -> ASGIApp:
    """Add HEADERS. Also take HEAD, with which uptime monitors ask, for GET: the server leaves the body out."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_more(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await app({**scope, "method": "GET"} if scope.get("method") == "HEAD" else scope, receive, send_more)

    return serve


def _problem(site: Site, request: Request, error: Exception) -> Response:
    route = tuple(request.scope["raw_path"].decode("latin-1").split("/")[1:])
    status, detail = 404 if isinstance(error, NotFoundError) else 400, str(error)
    if isinstance(error, RequestValidationError):
        status, detail = 400, "; ".join(f"{name}: {fault}" for name, fault in bad_parameters(error.errors()).items())
    elif isinstance(error, StorageError):
        log.error("%s", error)
        status, detail = 503, "The database cannot be read. The service's log says why."
    elif isinstance(error, HTTPException) and error.status_code == 404:
        if len(route) > 1 and route[-2] and not route[-1]:  # a trailing slash, as the export's addresses have
            query = request.url.query
            return RedirectResponse(f"../{quote(route[-2], safe='%')}{'?' if query else ''}{query}")
        status, detail = 404, "There is no page at this address."
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    page = Page(route, "error.html", {"title": HTTPStatus(status).phrase, "detail": detail}, status)
    wants_json = route[:1] in (("api",), ("healthz",), ("metrics",))
    response = Json({"detail": detail}, status) if wants_json else _respond(site, page)
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 405:
        allowed = response.headers.get("Allow", "GET")
        response.headers["Allow"] = ", ".join(sorted({*allowed.replace("GET", "GET, HEAD").split(", ")}))
    return response


def _respond(site: Site, page: Page) -> Response:
    return Response(render(site, page), page.status, media_type=_MEDIA_TYPES[PurePath(page.template).suffix])


def _page_router(site: Site) -> APIRouter:
    def cell(watch: str, variant: str, platform: str, python: str) -> Page:
        return next(cell_pages(site, status := site.status(watch), [status.cell(variant, platform, python)]))

    def badge(watch: str, variant: str, platform: str, python: str) -> Page:
        return cell_badge(status := site.status(watch), status.cell(variant, platform, python))

    def incident(id: int) -> Page:
        found = site.incident(id)
        return incident_page(site, found, site.status(found.watch) if found.watch in site.names else None)

    pages: dict[str, Callable[..., Page]] = {
        "/": lambda: overview_page(site, site.statuses()),
        "/watches/{watch}": lambda watch: watch_page(site, site.status(watch)),
        "/watches/{watch}/nights": lambda watch: nights_page(site, site.status(watch)),
        "/watches/{watch}/nights/page/{page}": lambda watch, page: nights_page(site, site.status(watch), page),
        "/watches/{watch}/nights/{night}": lambda watch, night: night_page(site, site.status(watch), night),
        "/watches/{watch}/gpus": lambda watch, request: gpus_page(site, site.status(watch), request.query_params),
        "/watches/{watch}/badge.svg": lambda watch: watch_badge(site.status(watch)),
        _CELL: cell,
        f"{_CELL}/badge.svg": badge,
        "/incidents": lambda: incidents_page(site, site.statuses()),
        "/incidents/page/{page}": lambda page: incidents_page(site, site.statuses(), page),
        "/incidents/{id}": incident,
        "/incidents.atom": lambda: feed(site),
        "/checks": lambda: checks_page(),
    }
    router = APIRouter(include_in_schema=False)
    # The links of a first page are relative to its own address.
    router.add_api_route("/watches/{watch}/nights/page/1", lambda: RedirectResponse("../../nights"))
    router.add_api_route("/incidents/page/1", lambda: RedirectResponse("../../incidents"))
    for path, make in pages.items():
        router.add_api_route(path, _served(site, make), response_model=None)
    return router


def _served(site: Site, make: Callable[..., Page]) -> Callable[..., Response]:
    """FastAPI reads the parameters from the signature of `make`, in which a lambda cannot give their types."""
    make.__annotations__ |= {"night": date, "page": int, "request": Request}
    return wraps(make)(lambda **parameters: _respond(site, make(**parameters)))


def _lock_router(site: Site) -> APIRouter:
    """Other people's CI depends on these, so they answer while the database restarts."""
    router = APIRouter(default_response_class=PlainTextResponse)

    def scanned(name: str, kind: str) -> WatchStatus:
        watch = site.watch(name)
        if watch.kind != kind:
            raise NotFoundError(f"{watch.name} is a {watch.kind} watch; its cells have {LOCK_NAMES[watch.kind]}.")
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
        return status.constraints(variant, status.cells)

    @router.get(f"{_CELL}/requirements.txt")
    def requirements(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a pip cell's last good build, for `pip install -r`."""
        status = scanned(watch, "pip")
        return status.lock(status.cell(variant, platform, python))

    @router.get(f"{_CELL}/explicit.txt")
    def explicit(watch: str, variant: str, platform: str, python: str) -> str:
        """The whole install of a conda cell's last good build, for `conda create --file`."""
        status = scanned(watch, "conda")
        return status.lock(status.cell(variant, platform, python))

    return router
