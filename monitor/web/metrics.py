"""Prometheus metrics, read from the database at each scrape, so that every process gives the same answer."""

from collections.abc import Callable
from datetime import UTC, datetime, time
from functools import partial

from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.registry import Collector

from checks.model.cell import Verdict
from checks.model.finding import Level, Severity
from checks.model.status import Health
from monitor.alerts.queries import undelivered
from monitor.text import printable
from monitor.web.site import Site
from monitor.web.status import WatchStatus


class Metrics(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> list[Metric]:
        site, gauges = self._site, dict[str, Metric]()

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
