"""The JSON routes, with `/healthz` and `/metrics`."""

import json
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field
from sqlmodel import Session, select

from checks.advice.stored import StoredAdvisor
from checks.model.report import report_json, timestamp
from monitor.errors import NotFoundError
from monitor.history import queries
from monitor.history.rewind import CLOCK_SKEW
from monitor.web.advice import Question, answer, incidents_behind
from monitor.web.metrics import Metrics
from monitor.web.site import Site, find_cell
from monitor.web.status import deadline


class Json(Response):
    """ASCII only, since text from an index may hold what UTF-8 cannot."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class Listing(BaseModel):
    items: list[dict[str, Any]]
    total: int = Field(description="How many items there are on all pages.")
    next: str | None = Field(description="The next page, relative to this one; null on the last.")


class Problem(BaseModel):
    detail: str


class Paging:
    def __init__(
        self,
        request: Request,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> None:
        self._url, self.limit, self.offset = request.url, limit, offset

    def listing(self, items: Iterable[dict[str, Any]], total: int) -> Json:
        following = self._url.include_query_params(offset=self.offset + self.limit)
        more = self.offset + self.limit < total
        return Json({"items": list(items), "total": total, "next": f"?{following.query}" if more else None})


def _period(
    since: Annotated[date | None, Query(description="The first day to include.")] = None,
    until: Annotated[date | None, Query(description="The last day to include.")] = None,
) -> tuple[date, date]:
    if since and until and until < since:
        raise RequestValidationError([{"loc": ("query", "until"), "msg": "must not be before since"}])
    return since or date.min, until or date.max


def _count(session: Session, query: sa.Select[Any]) -> int:
    return session.exec(select(sa.func.count()).select_from(query.order_by(None).subquery())).one()


Paged = Annotated[Paging, Depends()]
Period = Annotated[tuple[date, date], Depends(_period)]


def api_router(site: Site) -> APIRouter:
    router = APIRouter(responses={"4XX": {"model": Problem}, 503: {"model": Problem}})
    started = site.clock()

    @router.get("/api/report")
    def report() -> Response:
        """The latest scan of each watch, as `scan --format json` prints it."""
        return Json(report_json(site.reports(*site.names)))

    @router.get("/api/watches/{watch}/nights", response_model=Listing)
    def nights(
        watch: str,
        period: Period,
        paging: Paged,
        cell: Annotated[str | None, Query(description="As variant/platform/python.")] = None,
    ) -> Response:
        """Each cell's build, size, verdict and health by night, newest first."""
        if cell is not None:
            find_cell(site.status(watch), cell)
        query = queries.select_nights(site.watch(watch).name, *period, cell)
        with site.database.read() as session:
            rows = session.connection().execute(query.limit(paging.limit).offset(paging.offset)).all()
            return paging.listing((queries.Night._make(row).to_json() for row in rows), _count(session, query))

    @router.get("/api/watches/{watch}/findings", response_model=Listing)
    def findings(watch: str, period: Period, paging: Paged) -> Response:
        """Findings with the times at which they began and ended, newest first."""
        query = queries.select_finding_spans(site.watch(watch).name, *period)
        with site.database.read() as session:
            spans = session.exec(query.limit(paging.limit).offset(paging.offset)).all()
            return paging.listing((span.to_json() for span in spans), _count(session, query))

    @router.get("/api/watches/{watch}/advice")
    def advice(watch: str, question: Annotated[Question, Query()]) -> Response:
        """The newest build of the last scan that works on a machine. When nothing fits, `command` is null."""
        status = site.status(watch)
        if not status.report:
            raise NotFoundError(f"The watch {status.name} has not been scanned yet.")
        found = answer(StoredAdvisor(status.report), question)
        incidents = [incident.id for incident in incidents_behind(found, site.incidents(status.name, open_only=True))]
        return Json({"watch": status.name} | found.to_json() | {"incidents": incidents})

    @router.get("/api/incidents", response_model=Listing)
    def incidents(paging: Paged, watch: str | None = None, state: Literal["all", "open"] = "all") -> Response:
        """Newest first. Muted incidents count as open."""
        found = site.incidents(watch, open_only=state == "open", limit=paging.limit, offset=paging.offset)
        total = site.count_incidents(watch, open_only=state == "open")
        return paging.listing((incident.to_json() for incident in found), total)

    @router.get("/api/incidents/{id}")
    def incident(id: int) -> Response:
        """One incident, with its findings, timeline and delivery failures."""
        return Json(site.incident(id).to_json())

    @router.get("/healthz")
    def health() -> Response:
        """503 when the database cannot be read, or a watch's scans have stopped. A new process gets time to scan."""
        watches = {}
        for status in site.statuses():
            limit = max(status.deadline or started, deadline(status.watch, started))
            scanned_at = timestamp(status.report.scanned_at) if status.report else None
            is_ahead = bool(status.report and status.report.scanned_at > status.now + CLOCK_SKEW)
            watches[status.name] = {"scanned_at": scanned_at, "overdue": status.now > limit or is_ahead}
        stopped = [name for name, watch in watches.items() if watch["overdue"]]
        detail = f"scans have stopped: {', '.join(stopped)}" if stopped else "ok"
        return Json({"detail": detail, "watches": watches}, 503 if stopped else 200)

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(Metrics(site)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
