"""Prometheus metrics, read from the database at each scrape, so that every process gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, time

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from checks.model.cell import Verdict
from checks.model.finding import Severity
from monitor.alerts.queries import count_incidents, undelivered
from monitor.text import printable
from monitor.web.site import Site
from monitor.web.status import Status

# Name -> help, and labels after `watch`.
GAUGES = {
    "last_scan_timestamp_seconds": ("When the last stored scan began; 0 before the first.", ()),
    "scan_overdue": ("1 if the last stored scan is too old.", ()),
    "scan_duration_seconds": ("How long the last scan took.", ()),
    "scan_requests": ("HTTP requests of the last scan.", ()),
    "target_night_timestamp_seconds": ("The start of the newest due night that was built.", ()),
    "cells": ("Cells with each verdict.", ("verdict",)),
    "cell_good": ("1 for ok or pending, 0 for a bad verdict; else absent.", ("variant", "platform", "python")),
    "findings": ("Open findings that are not muted.", ("severity",)),
    "finding_cells": ("Cells that an open finding names.", ("check", "package", "severity", "muted")),
    "open_incidents": ("Incidents that have not recovered, muted ones too.", ()),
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
        waiting = GaugeMetricFamily(
            "nightly_monitor_undelivered_alerts", "Messages that wait for a receiver.", labels=["receiver"]
        )
        with self._site.database.read() as session:
            for name in self._site.names:
                gauges["open_incidents"].add_metric([name], count_incidents(session, watches=[name], open_only=True))
            for receiver, messages in undelivered(session).items():
                waiting.add_metric([receiver], messages)
        yield from (*gauges.values(), waiting)


def _samples(status: Status) -> Iterator[tuple[str, tuple[str, ...], float]]:
    report = status.report
    yield "last_scan_timestamp_seconds", (), report.scanned_at.timestamp() if report else 0
    if not report:
        return
    yield "scan_overdue", (), status.is_old
    yield "scan_duration_seconds", (), report.seconds
    yield "scan_requests", (), report.requests
    if report.target:
        yield "target_night_timestamp_seconds", (), datetime.combine(report.target, time.min, UTC).timestamp()
    for verdict in Verdict:
        yield "cells", (verdict,), status.verdicts[verdict]
    for each in report.cells:
        if each.verdict not in (Verdict.UNKNOWN, Verdict.RETIRED):
            yield "cell_good", each.cell, not each.verdict.is_bad
    severities = Counter(finding.severity for finding in report.findings if finding.muted is None)
    for severity in Severity:
        yield "findings", (severity,), severities[severity]
    for finding in report.findings:
        labels = (
            finding.check,
            printable(finding.package or ""),
            finding.severity,
            str(finding.muted is not None).lower(),
        )
        yield "finding_cells", labels, len(finding.cells)
