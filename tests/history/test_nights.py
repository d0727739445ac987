"""Which night a scan speaks of, and what is kept of it."""

import shutil
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest
from sqlmodel import select

from checks.model.memory import Memory
from monitor.history import queries
from monitor.history.calendar import Calendar, Mark
from monitor.history.database import Database
from monitor.history.nights import night_report
from monitor.history.store import record
from monitor.history.tables import NightReport
from tests.support.nightlies import day
from tests.web.channel import DAY, NOW, TODAY, Channel, bad_pin, dropped_gpu, missing, unreadable

CELL = "cu126/linux-x86_64/3.12"
HOUR = timedelta(hours=1)


@pytest.fixture
def history(tmp_path):
    with Database(f"sqlite:///{tmp_path / 'history.db'}") as database:
        yield database


def store(database, *reports):
    for report in reports:
        with database.write() as session:
            record(session, report, Memory())


def marks(database, nights, nightly=True):
    with database.read() as session:
        [report] = queries.latest_reports(session, ["pytorch"])
        return list(Calendar.read(session, report, nightly, TODAY - (nights - 1) * DAY, TODAY).marks(CELL))


def report_of(database, night):
    with database.read() as session:
        return night_report(session, "pytorch", night)


def test_an_outage_at_the_end_of_a_night_does_not_erase_what_was_found(database):
    report = Channel(faults=[bad_pin("cu126/*", TODAY)]).report()
    store(database, report, replace(unreadable(report), scanned_at=NOW + HOUR))
    kept = report_of(database, TODAY)
    assert (kept.findings, kept.by_name[CELL].resolution) == (report.findings, report.by_name[CELL].resolution)
    assert marks(database, 1) == [Mark.BAD]


def test_a_build_that_comes_early_is_judged_as_its_own_night(history):
    channel = Channel(faults=[dropped_gpu("cu126/*", TODAY)])
    early = replace(channel.report(), scanned_at=NOW - 8 * HOUR, due=TODAY - DAY)
    store(history, channel.report(NOW - DAY), early)
    assert marks(history, 2) == [Mark.GOOD, Mark.BAD]
    assert [len(report_of(history, night).findings) for night in (TODAY - DAY, TODAY)] == [0, 1]


def test_a_night_that_was_bad_stays_bad_when_the_next_one_mends_it_early(history):
    channel = Channel(faults=[bad_pin("cu126/*", TODAY - DAY, TODAY - DAY)])
    store(history, channel.report(NOW - DAY), replace(channel.report(), scanned_at=NOW - 8 * HOUR, due=TODAY - DAY))
    assert marks(history, 2) == [Mark.BAD, Mark.GOOD]


def test_a_scan_that_finds_the_same_does_not_write_the_night_again(history):
    report = Channel().report()
    written = []
    for scan in (report, replace(report, scanned_at=NOW + HOUR, seconds=1.0, requests=3)):
        store(history, scan)
        with history.read() as session:
            written.append(session.exec(select(NightReport.report)).one())
    assert written[0] == written[1]


def test_nights_that_may_have_been_pruned_while_no_one_looked_are_not_missed(history):
    channel = Channel(faults=[missing("*", TODAY - DAY, TODAY - DAY)], listed=3)
    store(history, channel.report(NOW - 4 * DAY), channel.report())
    assert marks(history, 5) == [Mark.GOOD, Mark.UNKNOWN, Mark.BUILT, Mark.MISSING, Mark.GOOD]


def test_the_builds_of_a_long_outage_are_recorded_when_it_ends(history):
    channel = Channel()
    outage = [unreadable(channel.report(NOW - back * DAY)) for back in (10, 1)]
    store(history, channel.report(NOW - 12 * DAY), *outage, channel.report())
    assert marks(history, 13) == [Mark.GOOD, Mark.BUILT, Mark.UNKNOWN, *[Mark.BUILT] * 8, Mark.UNKNOWN, Mark.GOOD]


def test_a_channel_that_may_rest_for_a_week_misses_no_night(history):
    store(history, Channel(faults=[missing("*", TODAY - DAY, TODAY - DAY)]).report())
    assert marks(history, 2, nightly=False) == [Mark.QUIET, Mark.GOOD]


def test_nights_stored_by_the_first_release_get_their_findings_and_health_back(tmp_path):
    shutil.copy(Path(__file__).parent / "releases" / "0.1.0.db", tmp_path / "history.db")
    with Database(f"sqlite:///{tmp_path / 'history.db'}") as database, database.read() as session:
        spans = [queries.spans_of_night(session, "nightly", day(days_ago)) for days_ago in (2, 1, 0)]
        [latest] = queries.latest_reports(session, ["nightly"])
        calendar = Calendar.read(session, latest, True, date.min, day())
    assert [[span.check for span in of_night] for of_night in spans] == [
        ["missing-build"],
        [],
        ["gpu-dropped"],
    ]
    assert calendar.marks("cu128/linux-x86_64/3.13") == (Mark.BUILT, Mark.MISSING, Mark.GOOD, Mark.BAD)
    assert calendar.rows["cu128/linux-x86_64/3.13"][day()].health == "bad"
