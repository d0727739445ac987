"""What scans leave behind, on SQLite and on PostgreSQL."""

import sqlite3
import subprocess
import sys
import threading
from datetime import date

import pytest
import sqlalchemy as sa

from monitor.errors import StorageError, UsageError
from monitor.history import database as database_module
from monitor.history import queries
from monitor.history.database import Database
from monitor.history.store import rewind
from monitor.history.tables import Row
from tests.support.nightlies import LINUX, WINDOWS, Nightlies, day, night
from tests.support.scanning import Scanning

CELL = "cu128/linux-x86_64/3.12"


@pytest.fixture
def scan(tmp_path, database_url):
    return Scanning(tmp_path, database_url)


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cu128": [LINUX, WINDOWS]}, pythons=["3.12"])


def rows(database):
    with database.read() as session:
        return {
            name: session.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in Row.metadata.tables.items()
        }


def spans(database):
    with database.read() as session:
        return [
            (each.check, each.started_at.hour, each.ended_at and each.ended_at.hour)
            for each in queries.finding_spans(session, "nightly", date.min, date.max)
        ]


def test_a_new_database_is_made_without_alembic(tmp_path):
    program = "import sys; from monitor.history.database import Database; Database(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", program, f"sqlite:///{tmp_path / 'new.db'}"]
    assert "alembic" not in subprocess.check_output(command, text=True).split()


def test_a_first_scan_records_earlier_nights_and_the_report_comes_back_whole(channel, scan, database):
    channel["cu128"].remove(f"vision*{night(2)}*manylinux*")
    report = scan(channel.watch).report
    with database.read() as session:
        nights = queries.nights(session, "nightly", date.min, date.max, CELL)
        assert queries.latest_reports(session, ["nightly"])[0].to_json() == report.to_json()
    assert [(each.night, each.verdict) for each in nights] == [
        (day(0), "ok"),
        (day(1), None),
        (day(3), None),
        (day(4), None),
    ]
    assert nights[0].size > 0


def test_a_scan_that_finds_no_change_adds_no_row(channel, scan, database):
    channel["cu128"].remove("nvidia_nccl*")
    for hour in (16, 17):
        scan(channel.watch, at=f"{hour}:00")
    before = rows(database)
    scan(channel.watch, at="18:00")
    assert rows(database) == before


def test_a_finding_outlasts_an_outage_and_ends_with_its_cause(host, channel, scan, database):
    channel["cu128"].remove("nvidia_nccl*")
    scan(channel.watch, at="16:00")
    host.faults["*"] = 401
    scan(channel.watch, at="17:00")
    with database.read() as session:
        assert queries.nights(session, "nightly", day(), day(), CELL)[0].verdict == "fails"
    host.faults.clear()
    channel.library("cu128", "nvidia-nccl-cu12", "2.27.5")
    scan(channel.watch, at="18:00")
    assert spans(database) == [("source-unreachable", 17, 18), ("unresolvable-pin", 16, 18)]


def test_a_replay_is_not_stored(channel, scan, database):
    channel["cu128"].remove(f"*{night(2)}*win*")
    scan(channel.watch)
    before = rows(database)
    assert scan(channel.watch, 2).causes == [("missing-build", "engine")]
    assert rows(database) == before


def test_a_clock_years_ahead_does_not_shut_out_real_scans(channel, scan, database):
    scan(channel.watch, -365 * 100)
    assert not any(rows(database).values())


def test_a_lock_keeps_others_out_until_it_is_released(database, database_url):
    with Database(database_url) as rival:
        with database.lock("scan"), rival.lock("scan", wait=False) as held, rival.lock("other", wait=False) as other:
            assert (held, other) == (False, True)
        with rival.lock("scan", wait=False) as held:
            assert held


def test_locks_work_again_once_their_connection_was_lost(postgres):
    url = postgres.new_database()
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with Database(url) as database, Database(url) as rival:
        with database.lock("scan"), rival.read() as session:
            session.exec(sa.text(f"SELECT pg_terminate_backend(pid, 5000) {others}"))
        with database.lock("scan", wait=False) as held, rival.lock("scan", wait=False) as also:
            assert (held, also) == (True, False)


def test_a_finding_that_only_a_scan_from_the_future_ended_has_no_reason_to_end(channel, scan, database):
    channel["cu128"].remove("nvidia_nccl*")
    scanned_at = scan(channel.watch).report.scanned_at
    scan(channel.watch | {"retired": ["*"]}, -30)
    with database.write() as session:
        rewind(session, "nightly", scanned_at)
        found = queries.finding_spans(session, "nightly", date.min, date.max)
    assert [(span.ended_at, span.end_reason) for span in found] == [(None, None)]


def test_processes_that_start_together_migrate_once(database_url):
    opened = []
    threads = [threading.Thread(target=lambda: opened.append(Database(database_url))) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(opened) == 3
    list(map(Database.close, opened))


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with database.write() as session:
        session.exec(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UsageError, match="newer release"):
        Database(database_url)
    with database.read() as session:
        assert session.scalar(sa.text("SELECT version_num FROM alembic_version")) == "9999"


def test_a_locked_full_or_foreign_file_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "BUSY_SECONDS", 0.1)
    path = tmp_path / "history.db"
    with Database(f"sqlite:///{path}") as database:
        with pytest.raises(StorageError, match="disk is full"), database.write() as session:
            session.exec(sa.text("PRAGMA max_page_count = 1"))
            session.exec(sa.text("CREATE TABLE filler AS SELECT zeroblob(1000000)"))
        holder = sqlite3.connect(path)
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match=r"history\.db: database is locked"), database.write() as session:
            session.connection()
        holder.close()
    path.write_bytes(b"some other file" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Database(f"sqlite:///{path}")
    assert path.read_bytes() == b"some other file" * 100
