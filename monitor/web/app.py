"""The web application: its routes, its headers, and how it says that something went wrong."""

import logging
from http import HTTPStatus
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor import __version__
from monitor.errors import NotFoundError, StorageError, UsageError
from monitor.web.api import Json, api_router
from monitor.web.render import POLICY, STATIC, Page
from monitor.web.routes import lock_router, page_router, respond
from monitor.web.site import Site
from monitor.web.wording import bad_parameters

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
    response = Json({"detail": detail}, status) if wants_json else respond(site, page)
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 405:
        allowed = response.headers.get("Allow", "GET")
        response.headers["Allow"] = ", ".join(sorted({*allowed.replace("GET", "GET, HEAD").split(", ")}))
    return response
