"""The routes that change something, behind `service.token`, and the lists that go with them."""

import hashlib
import hmac
import json
from typing import Annotated, Any, Protocol

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from monitor.alerts import mutes
from monitor.alerts.tracking import acknowledge
from monitor.errors import NotFoundError, UsageError
from monitor.web.api import Json
from monitor.web.site import Site

LONGEST_BODY = 16 << 10


class Controls(Protocol):
    """What the routes ask of the running service."""

    def request_scan(self, watch: str) -> None: ...

    def request_delivery(self) -> None: ...


def oncall_router(site: Site, controls: Controls) -> APIRouter:
    router, config, database = APIRouter(), site.config, site.database

    async def authorized(request: Request) -> dict[str, Any]:
        """Check the token before the body is read, so that a stranger learns nothing and has nothing read."""
        if not _has_token(site, request):
            detail = "This needs the header Authorization: Bearer, with the token that [service] sets."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        content = b""
        async for chunk in request.stream():
            if len(content := content + chunk) > LONGEST_BODY:
                raise HTTPException(413, f"The body is over the limit of {LONGEST_BODY} bytes.")
        return _parse(content)

    guard = Depends(authorized)

    @router.post("/api/watches/{watch}/scan", status_code=202, dependencies=[guard])
    def scan(watch: str) -> Response:
        """Scan a watch now. Requests during a scan count as one, which follows it. Needs the token."""
        controls.request_scan(name := site.watch(watch).name)
        return Json({"watch": name, "detail": "A scan has been requested."}, 202)

    @router.post("/api/incidents/{id}/ack")
    def ack(id: str, body: Annotated[dict[str, Any], guard]) -> Response:
        """Acknowledge an open incident. The body may say who does, as `by`. Needs the token."""
        if unknown := body.keys() - {"by"}:
            raise UsageError(f"{min(unknown)[:40]}: unknown key; the only key here is by")
        with database.write() as session:
            acknowledge(session, number := _number("incident", id), body.get("by", "the API"), site.clock())
        controls.request_delivery()
        return Json(site.incident(number).to_json())

    @router.post("/api/mutes", status_code=201)
    def add_mute(body: Annotated[dict[str, Any], guard]) -> Response:
        """Add a mute: `check`, `reason`, `for` or `until`, and `watch`, `package`, `cells`, `by`. Needs the token."""
        request = mutes.parse_request(body)
        with database.write() as session:
            return Json(mutes.add_mute(session, config, request, site.clock()).to_json(), 201)

    @router.delete("/api/mutes/{id}", dependencies=[guard])
    def remove_mute(id: str) -> Response:
        """End a mute that is in the database. Needs the token."""
        with database.write() as session:
            return Json(mutes.remove_mute(session, _number("mute", id), site.clock()).to_json())

    @router.get("/api/mutes")
    def list_mutes() -> Response:
        """The mutes in force, from the database and from the file."""
        with database.read() as session:
            return Json({"items": [mute.to_json() for mute in mutes.list_mutes(session, config, site.clock())]})

    return router


def _has_token(site: Site, request: Request) -> bool:
    """Compare digests, so that the time taken tells neither the token's letters nor its length."""
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if site.config.service.token is None or scheme.lower() != "bearer":
        return False
    tokens = offered.strip(), site.config.service.token.get_secret_value()
    return hmac.compare_digest(*(hashlib.sha256(token.encode()).digest() for token in tokens))


def _parse(content: bytes) -> dict[str, Any]:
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
