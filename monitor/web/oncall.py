"""The routes that change something, behind `service.token`, and the lists that go with them."""

import hashlib
import hmac
import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from monitor.alerts import mutes, queries
from monitor.alerts.tracking import acknowledge
from monitor.errors import NotFoundError, UsageError
from monitor.web.api import Json
from monitor.web.site import Site

LONGEST_BODY = 16 << 10

Body = dict[str, Any]
Action = Callable[[dict[str, str], Body], Response]  # takes the path's parameters


class Controls(Protocol):
    """What the routes ask of the running service."""

    def request_scan(self, watch: str) -> None: ...

    def request_delivery(self) -> None: ...


def oncall_router(site: Site, controls: Controls) -> APIRouter:
    router, config, database = APIRouter(), site.config, site.database

    def guarded(method: str, path: str, status: int) -> Callable[[Action], None]:
        def add(action: Action) -> None:
            names = [part.strip("{}") for part in path.split("/") if part.startswith("{")]
            parameters = [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
            ]
            router.add_api_route(
                path,
                _behind_token(site, action),
                methods=[method],
                status_code=status,
                name=action.__name__,
                description=f"{action.__doc__} Needs `Authorization: Bearer TOKEN`.",
                openapi_extra={"parameters": parameters},
            )

        return add

    @guarded("POST", "/api/watches/{watch}/scan", 202)
    def scan(path: dict[str, str], body: Body) -> Response:
        """Scan a watch now. Requests during a scan count as one, which follows it."""
        name = site.watch(path["watch"]).name
        controls.request_scan(name)
        return Json({"watch": name, "detail": "A scan has been requested."}, 202)

    @guarded("POST", "/api/incidents/{id}/ack", 200)
    def ack(path: dict[str, str], body: Body) -> Response:
        """Acknowledge an open incident. The body may say who does, as `by`."""
        if unknown := body.keys() - {"by"}:
            raise UsageError(f"{min(unknown)[:40]}: unknown key; the only key here is by")
        number, now = _number("incident", path["id"]), site.clock()
        with database.write() as session:
            acknowledge(session, number, body.get("by", "the API"), now)
            incident = queries.get_incident(session, number, mutes.mutes_in_force(session, config, now))
        controls.request_delivery()
        return Json(incident and incident.to_json())

    @guarded("POST", "/api/mutes", 201)
    def add_mute(path: dict[str, str], body: Body) -> Response:
        """Add a mute, with `check`, `reason`, and `for` or `until`; also `watch`, `package`, `cells` and `by`."""
        request = mutes.parse_request(body)
        with database.write() as session:
            return Json(mutes.add_mute(session, config, request, site.clock()).to_json(), 201)

    @guarded("DELETE", "/api/mutes/{id}", 200)
    def remove_mute(path: dict[str, str], body: Body) -> Response:
        """End a mute that is in the database."""
        with database.write() as session:
            return Json(mutes.remove_mute(session, _number("mute", path["id"]), site.clock()).to_json())

    @router.get("/api/mutes")
    def list_mutes() -> Response:
        """The mutes in force, from the database and from the file."""
        with database.read() as session:
            return Json({"items": [mute.to_json() for mute in mutes.list_mutes(session, config, site.clock())]})

    return router


def _behind_token(site: Site, action: Action) -> Callable[[Request], Awaitable[Response]]:
    """Check the token before anything else, so that a stranger learns nothing and has nothing read."""

    async def endpoint(request: Request) -> Response:
        if not _has_token(site, request):
            detail = "This needs the header Authorization: Bearer, with the token that [service] sets."
            return Json({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        content = b""
        async for chunk in request.stream():
            content += chunk
            if len(content) > LONGEST_BODY:
                return Json({"detail": f"The body is over the limit of {LONGEST_BODY} bytes."}, 413)
        try:
            return await run_in_threadpool(action, request.path_params, _parse(content))
        except UsageError as error:
            return Json({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 400)

    return endpoint


def _has_token(site: Site, request: Request) -> bool:
    """Compare digests, so that the time taken tells neither the token's letters nor its length."""
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if site.config.service.token is None or scheme.lower() != "bearer":
        return False
    tokens = offered.strip(), site.config.service.token.get_secret_value()
    return hmac.compare_digest(*(hashlib.sha256(token.encode()).digest() for token in tokens))


def _parse(content: bytes) -> Body:
    try:
        body = json.loads(content) if content.strip() else {}
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise UsageError("the body must be a JSON object")
    return body


def _number(what: str, spelled: str) -> int:
    if not (spelled.isdecimal() and len(spelled) < 20):
        raise NotFoundError(f"there is no {what} {spelled[:40]!r}")
    return int(spelled)
