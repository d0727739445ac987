"""Prometheus metrics, read from the database at each scrape, so that every process gives the same answer."""

from collections.abc import Iterator
from datetime import UTC, datetime, time

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from checks.model.cell import Verdict
from checks.model.finding import Severity
from checks.model.level import Level
from checks.model.status import Health
from monitor.alerts.queries import undelivered
from monitor.text import printable
from monitor.web.site import Site
from monitor.web.status import WatchStatus

# Name -> help, and labels after `watch`.
GAUGES = {
    "last_scan_timestamp_seconds": ("When the last stored scan began; 0 before the first.", ()),
    "scan_overdue": ("1 if the last stored scan is too old.", ()),
    "scan_duration_seconds": ("How long the last scan took.", ()),
    "scan_requests": ("HTTP requests of the last scan.", ()),
    "target_night_timestamp_seconds": ("The start of the newest due night that was built.", ()),
    "nights_not_built": ("Nights that have fallen due with no build at all since the newest.", ()),
    "cells": ("Cells with each verdict.", ("verdict",)),
    "cells_by_health": ("Cells that are good, bad, unknown or retired.", ("health",)),
    "cells_checked": ("Cells in which each level ran.", ("level",)),
    "cell_good": ("1 for a good cell, 0 for a bad one; else absent.", ("variant", "platform", "python")),
    "findings": ("Open findings that are not muted.", ("severity",)),
    "findings_unchecked": ("Open findings that the last scan could not look for.", ()),
    "finding_cells": ("Cells that an open finding names.", ("check", "package", "severity", "muted")),
    "open_incidents": ("Incidents that have not ended, muted ones too.", ()),
}
RECEIVER_GAUGES = {
    "undelivered_alerts": "Messages that wait for a receiver.",
    "receiver_failing": "1 if its last delivery failed, or it lacks a setting.",
}


def registry(site: Site) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_Stored(site))
    ProcessCollector(registry=collectors)
    return collectors


class _Stored(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"nightly_monitor_{name}", text, labels=["watch", *labels])
            for name, (text, labels) in GAUGES.items()
        }
        for status in self._site.statuses():
            for name, labels, value in _samples(status):
                gauges[name].add_metric([status.name, *labels], value)
        waiting, failing = (
            GaugeMetricFamily(f"nightly_monitor_{name}", text, labels=["receiver"])
            for name, text in RECEIVER_GAUGES.items()
        )
        for name in self._site.names:
            gauges["open_incidents"].add_metric([name], self._site.count_incidents(name, open_only=True))
        receivers = self._site.receivers()
        with self._site.database.read() as session:
            for name, messages in undelivered(session, [receiver.name for receiver in receivers]).items():
                waiting.add_metric([name], messages)
        for name in dict.fromkeys(receiver.name for receiver in receivers):  # watches may each have their own
            of_name = (receiver for receiver in receivers if receiver.name == name)
            failing.add_metric([name], any(receiver.failure or receiver.problem for receiver in of_name))
        yield from (*gauges.values(), waiting, failing)


def _samples(status: WatchStatus) -> Iterator[tuple[str, tuple[str, ...], float]]:
    report = status.report
    yield "last_scan_timestamp_seconds", (), report.scanned_at.timestamp() if report else 0
    if not report:
        return
    yield "scan_overdue", (), status.is_old
    yield "scan_duration_seconds", (), report.seconds
    yield "scan_requests", (), report.requests
    yield "nights_not_built", (), status.missed
    if report.target:
        yield "target_night_timestamp_seconds", (), datetime.combine(report.target, time.min, UTC).timestamp()
    for verdict in Verdict:
        yield "cells", (verdict,), status.verdicts[verdict]
    for health in Health:
        yield "cells_by_health", (health,), status.healths[health]
    for level in Level:
        yield "cells_checked", (level,), status.checked.get(level, 0)
    for cell in status.cells:
        if cell.health in (Health.GOOD, Health.BAD):
            yield "cell_good", cell.cell, cell.is_good
    for severity in Severity:
        yield "findings", (severity,), status.unmuted(severity)
    yield "findings_unchecked", (), len(status.unchecked)
    for finding in report.findings:
        labels = (
            finding.check,
            printable(finding.package or ""),
            finding.severity,
            str(finding.muted is not None).lower(),
        )
        yield "finding_cells", labels, len(finding.cells)
