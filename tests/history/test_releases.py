"""A database written by any release opens whole, and scans go on from it."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from monitor.alerts.queries import list_incidents
from monitor.history import queries
from monitor.history.database import Database
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.nightlies import day, night


@pytest.fixture(params=sorted((Path(__file__).parent / "releases").glob("*.db")), ids=lambda path: path.stem)
def released(request, scan, tmp_path):
    shutil.copy(request.param, tmp_path / "history.db")
    with Database(scan.database_url) as database:
        yield database


def test_its_history_is_whole(released):
    with released.read() as session:
        [report] = queries.latest_reports(session, ["nightly"])
        nights = queries.nights(session, "nightly", date.min, date.max, "cu128/linux-x86_64/3.13")
        spans = queries.finding_spans(session, "nightly", date.min, date.max)
        incidents = list_incidents(session, limit=10, offset=0)
    assert report.cells[0].last_good.install == {"engine": f"3.0.0.dev{night(1)}+cu128"}
    assert [(each.night, each.verdict) for each in nights] == [
        (day(0), "ok"),
        (day(1), "ok"),
        (day(2), "stale"),
        (day(3), None),
    ]
    assert [(each.check, each.ended_at is None) for each in spans] == [("gpu-dropped", True), ("missing-build", False)]
    assert [(each.state, each.issue_url.rpartition("/")[2]) for each in incidents] == [("open", "2"), ("closed", "1")]


def test_its_memory_and_open_incident_carry_on(released, host, scan):
    channel = GpuNightlies(host)
    channel.compile(-1, gpus="sm_80 sm_90")
    result = scan(channel.watch, -1)
    assert result.finding("gpu-dropped").since == day()
    assert result.verdicts("*/3.13") == {"fails"}
    with released.read() as session:
        assert [each.check for each in list_incidents(session, limit=10, offset=0)].count("gpu-dropped") == 1
