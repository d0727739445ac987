from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from checks.model.cell import Cell, Verdict
from checks.model.finding import Finding, Level, Severity
from checks.model.report import CellReport, Got, WatchReport
from checks.model.status import Health, cell_statuses

SAMPLE = Cell("cu126", "linux-x86_64", "3.12")
DROPPED = Finding("gpu-dropped", Severity.ERROR, "torch", "lost sm_70", cells=(SAMPLE.name,), level=Level.LIBRARIES)


def cell_report(cell, verdict=Verdict.OK, **fields):
    return CellReport(cell, verdict, "pip install torch", {"torch": Got("2.0", "torch.whl")}, ("torch",), **fields)


def statuses(cells, findings):
    report = WatchReport("nightly", datetime(2025, 6, 10, tzinfo=UTC), date(2025, 6, 9), tuple(cells), tuple(findings))
    return cell_statuses(report)


@pytest.mark.parametrize(
    ("verdict", "findings", "health", "label"),
    [
        (Verdict.OK, [], Health.GOOD, "ok"),
        (Verdict.PENDING, [replace(DROPPED, severity=Severity.WARNING)], Health.GOOD, "pending"),
        (Verdict.OK, [DROPPED], Health.BAD, "error"),
        (Verdict.UNKNOWN, [DROPPED], Health.BAD, "error"),
        (Verdict.OK, [replace(DROPPED, muted="")], Health.GOOD, "ok"),
        (Verdict.STALE, [replace(DROPPED, muted="known")], Health.BAD, "stale"),
        (Verdict.UNKNOWN, [], Health.UNKNOWN, "unknown"),
        (Verdict.RETIRED, [DROPPED], Health.RETIRED, "retired"),
    ],
)
def test_a_cell_is_good_only_with_a_good_verdict_and_no_unmuted_error(verdict, findings, health, label):
    status = statuses([cell_report(SAMPLE, verdict)], findings)[SAMPLE.name]
    assert (status.health, status.label) == (health, label)


def test_a_cell_that_has_yet_to_pass_a_level_is_not_good():
    status = statuses([cell_report(SAMPLE, waiting=(Level.SMOKE,))], [])[SAMPLE.name]
    assert (status.health, status.label) == (Health.UNKNOWN, "waiting")
