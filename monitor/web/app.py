"""The web application: its routes, its headers, and how it says that something went wrong."""

import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor import __version__
from monitor.errors import NotFoundError, StorageError, UsageError
from monitor.web.api import Json, api_router
from monitor.web.parameters import bad_parameters
from monitor.web.render import POLICY, STATIC, Page
from monitor.web.routes import lock_router, page_router, respond
from monitor.web.site import Site

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def create_app(site: Site) -> FastAPI:
    # FastAPI's own documentation pages load from a CDN, and its redirects lose a proxy's path prefix.
    app = FastAPI(title="nightly-monitor", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.include_router(page_router(site))
    app.include_router(api_router(site))
    app.include_router(lock_router(site))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(GZipMiddleware, compresslevel=3)

    @app.middleware("http")
    async def add_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    app.add_middleware(_HeadAsGet)
    for kind in (UsageError, RequestValidationError, StorageError, HTTPException):
        app.add_exception_handler(kind, lambda request, error: _problem(site, request, error))
    return app


class _HeadAsGet:
    """Uptime monitors ask with HEAD, which FastAPI's routes refuse. The server leaves the body out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app({**scope, "method": "GET"} if scope.get("method") == "HEAD" else scope, receive, send)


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
    if route[:1] in (("api",), ("healthz",), ("metrics",)):
        response: Response = Json({"detail": detail}, status)
    else:
        response = respond(
            site, Page(route, "error.html", {"title": HTTPStatus(status).phrase, "detail": detail}, status)
        )
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 405:
        allowed = response.headers.get("Allow", "GET")
        response.headers["Allow"] = ", ".join(sorted({*allowed.replace("GET", "GET, HEAD").split(", ")}))
    return response
