"""The routes for programs: JSON, `/healthz` and `/metrics`."""

import hashlib
import hmac
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from checks.model.cell import Verdict
from checks.model.finding import Level, Severity
from checks.model.report import report_json, timestamp
from checks.model.status import Health
from monitor.alerts import mutes
from monitor.alerts.queries import undelivered
from monitor.alerts.store import acknowledge
from monitor.errors import NotFoundError, UsageError
from monitor.history import queries
from monitor.history.queries import count_rows
from monitor.history.store import CLOCK_SKEW
from monitor.text import printable
from monitor.web.pages.gpus import Question, incidents_behind
from monitor.web.site import Site
from monitor.web.status import WatchStatus, deadline

LONGEST_BODY = 16 << 10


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


@dataclass
class Paging:
    request: Request
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0

    def listing(self, items: Iterable[dict[str, Any]], total: int) -> Json:
        following = self.request.url.include_query_params(offset=self.offset + self.limit)
        more = self.offset + self.limit < total
        return Json({"items": list(items), "total": total, "next": f"?{following.query}" if more else None})


def _period(
    since: Annotated[date | None, Query(description="The first day to include.")] = None,
    until: Annotated[date | None, Query(description="The last day to include.")] = None,
) -> tuple[date, date]:
    if since and until and until < since:
        raise RequestValidationError([{"loc": ("query", "until"), "msg": "must not be before since"}])
    return since or date.min, until or date.max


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
            site.status(watch).cell(cell)
        query = queries.select_nights(site.watch(watch).name, *period, cell)
        with site.database.read() as session:
            rows = session.connection().execute(query.limit(paging.limit).offset(paging.offset)).all()
            return paging.listing((queries.Night._make(row).to_json() for row in rows), count_rows(session, query))

    @router.get("/api/watches/{watch}/findings", response_model=Listing)
    def findings(watch: str, period: Period, paging: Paged) -> Response:
        """Findings with the times at which they began and ended, newest first."""
        query = queries.select_finding_spans(site.watch(watch).name, *period)
        with site.database.read() as session:
            spans = session.exec(query.limit(paging.limit).offset(paging.offset)).all()
            return paging.listing((span.to_json() for span in spans), count_rows(session, query))

    @router.get("/api/watches/{watch}/advice")
    def advice(watch: str, question: Annotated[Question, Query()]) -> Response:
        """The newest build of the last scan that works on a machine. When nothing fits, `command` is null."""
        status = site.status(watch)
        if not status.report:
            raise NotFoundError(f"The watch {status.name} has not been scanned yet.")
        found = question.answer(status.report)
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


def oncall_router(site: Site, request_scan: Callable[[str], None], request_delivery: Callable[[], None]) -> APIRouter:
    """The routes that change something, behind `service.token`, and the list that goes with them."""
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
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(content) if content.strip() else {}, dict):
                return body
        raise UsageError("the body must be a JSON object")

    guard = Depends(authorized)

    @router.post("/api/watches/{watch}/scan", status_code=202, dependencies=[guard])
    def scan(watch: str) -> Response:
        """Scan a watch now. Requests during a scan count as one, which follows it. Needs the token."""
        request_scan(name := site.watch(watch).name)
        return Json({"watch": name, "detail": "A scan has been requested."}, 202)

    @router.post("/api/incidents/{id}/ack")
    def ack(id: str, body: Annotated[dict[str, Any], guard]) -> Response:
        """Acknowledge an open incident. The body may say who does, as `by`. Needs the token."""
        if unknown := body.keys() - {"by"}:
            raise UsageError(f"{min(unknown)[:40]}: unknown key; the only key here is by")
        with database.write() as session:
            acknowledge(session, number := _number("incident", id), body.get("by", "the API"), site.clock())
        request_delivery()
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


def _number(what: str, spelled: str) -> int:
    if not (spelled.isdecimal() and len(spelled) < 20):
        raise NotFoundError(f"there is no {what} {spelled[:40]!r}")
    return int(spelled)


@dataclass
class Metrics(Collector):
    """Read from the database at each scrape, so that every process gives the same answer."""

    site: Site

    def collect(self) -> list[Metric]:
        site, gauges = self.site, dict[str, Metric]()

        def gauge(name: str, meaning: str, value: float, **labels: str) -> None:
            name = f"nightly_monitor_{name}"
            gauges.setdefault(name, Metric(name, meaning, "gauge")).add_sample(name, labels, float(value))

        for status in site.statuses():
            _measure(status, partial(gauge, watch=status.name))
            incidents = site.count_incidents(status.name, open_only=True)
            gauge("open_incidents", "Incidents that have not ended, muted ones too.", incidents, watch=status.name)
        receivers = site.receivers()
        names = dict.fromkeys(receiver.name for receiver in receivers)  # watches may each have their own of a name
        with site.database.read() as session:
            for name, messages in undelivered(session, names).items():
                gauge("undelivered_alerts", "Messages that wait for a receiver.", messages, receiver=name)
        for name in names:
            fails = any(receiver.failure or receiver.problem for receiver in receivers if receiver.name == name)
            gauge("receiver_failing", "1 if its last delivery failed, or it lacks a setting.", fails, receiver=name)
        return [*gauges.values(), *PROCESS_COLLECTOR.collect()]


def _measure(status: WatchStatus, gauge: Callable[..., None]) -> None:
    report = status.report
    began = report.scanned_at.timestamp() if report else 0
    gauge("last_scan_timestamp_seconds", "When the last stored scan began; 0 before the first.", began)
    if not report:
        return
    gauge("scan_overdue", "1 if the last stored scan is too old.", status.is_old)
    gauge("scan_duration_seconds", "How long the last scan took.", report.seconds)
    gauge("scan_requests", "HTTP requests of the last scan.", report.requests)
    gauge("nights_not_built", "Nights that have fallen due with no build at all since the newest.", status.missed)
    if report.target:
        start = datetime.combine(report.target, time.min, UTC).timestamp()
        gauge("target_night_timestamp_seconds", "The start of the newest due night that was built.", start)
    for verdict in Verdict:
        gauge("cells", "Cells with each verdict.", status.verdicts[verdict], verdict=verdict)
    for health in Health:
        gauge("cells_by_health", "Cells that are good, bad, unknown or retired.", status.healths[health], health=health)
    for level in Level:
        gauge("cells_checked", "Cells in which each level ran.", status.checked.get(level, 0), level=level)
    for cell in status.cells:
        if cell.health in (Health.GOOD, Health.BAD):
            gauge("cell_good", "1 for a good cell, 0 for a bad one; else absent.", cell.is_good, **cell.cell._asdict())
    for severity in Severity:
        gauge("findings", "Open findings that are not muted.", status.unmuted(severity), severity=severity)
    gauge("findings_unchecked", "Open findings that the last scan could not look for.", len(status.unchecked))
    for finding in report.findings:
        cause = {"check": finding.check, "package": printable(finding.package or ""), "severity": finding.severity}
        muted = str(finding.muted is not None).lower()
        gauge("finding_cells", "Cells that an open finding names.", len(finding.cells), **cause, muted=muted)
