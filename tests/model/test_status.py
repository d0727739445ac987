from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from checks.model.cell import Cell, Verdict
from checks.model.finding import Finding, Severity
from checks.model.level import Level, Skip
from checks.model.report import CellReport, Got, WatchReport
from checks.model.status import Health, cell_statuses

SAMPLE, SIBLING = (Cell("cu126", "linux-x86_64", python) for python in ("3.12", "3.13"))
DROPPED = Finding("gpu-dropped", Severity.ERROR, "torch", "lost sm_70", cells=(SAMPLE.name,), level=Level.LIBRARIES)


def cell_report(cell, verdict=Verdict.OK, version="2.0", **fields):
    return CellReport(cell, verdict, "pip install torch", {"torch": Got(version, "torch.whl")}, ("torch",), **fields)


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


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"skipped": (Skip(Level.LIBRARIES, "they wait to be read"),)}, "waiting"),
        ({"binaries": "waiting"}, "waiting"),
        ({"binaries": "waiting", "version": "1.9"}, "ok"),  # another build
        ({"checked": (Level.LIBRARIES,), "skipped": (Skip(Level.LIBRARIES, "one file is too large"),)}, "ok"),
        ({}, "ok"),  # the watch does not ask for its libraries
    ],
)
def test_a_fault_in_the_sample_keeps_unread_pythons_of_that_build_from_being_good(fields, label):
    found = statuses([cell_report(SAMPLE), cell_report(SIBLING, **fields)], [DROPPED])
    assert found[SIBLING.name].label == label
