"""What any release left behind opens whole, and scans go on from it. `write_release.py` tells what that holds."""

import base64
import gzip
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from checks.model import plain
from checks.model.evidence import Waiting
from monitor import __version__
from monitor.alerts.delivery import deliver
from monitor.alerts.queries import list_incidents
from monitor.binaries.store import StoredOnly
from monitor.config.load import load_config
from monitor.history import queries
from monitor.history.database import Database
from monitor.history.tables import Row
from monitor.jobs.executor import Job, JobExecutor
from monitor.jobs.shared_store import SharedStore
from tests.service.waiting import until
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.nightlies import day, night
from tests.support.postgres import find_programs
from tests.support.receivers import FakeGitHub
from tests.support.scanning import Scanning, toml_table

RELEASES = Path(__file__).parent / "releases"
VERSIONS = sorted(path.stem for path in RELEASES.glob("*.db"))
FORMATS = {"0.1.0": "0003", "0.2.0": "0005", "0.3.0": "0007"}


class Release:
    """A release's files, with the addresses of its servers replaced by those of the test's."""

    def __init__(self, version, folder, host, github):
        self.version, self.folder, self.host, self.github = version, folder, host, github
        self._then = json.loads((RELEASES / f"{version}.json").read_text())
        self.wheels = self._then["wheels"]
        github.issues = json.loads(self._readdressed(json.dumps(self._then["issues"])))

    def restore(self, url):
        if url.startswith("sqlite"):
            shutil.copy(RELEASES / f"{self.version}.db", url.removeprefix("sqlite:///"))
        else:
            dump = self._readdressed(gzip.decompress((RELEASES / f"{self.version}.sql.gz").read_bytes()).decode())
            command = [find_programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
            subprocess.run(command, input=dump.encode(), check=True, stdout=subprocess.DEVNULL)

    def scan_and_deliver(self, url, watch, days_ago):
        github = toml_table("[github]", {"repo": "acme/builds", "token": FakeGitHub.TOKEN, "api_url": self.github.url})
        for hour in (16, 17):
            result = Scanning(self.folder, url)(watch, days_ago, f"{hour}:00", github)
            with Database(url) as database:
                now = datetime.combine(day(days_ago), time(hour), UTC)
                assert not deliver(database, load_config(self.folder / "monitor.toml"), now)
        return result

    def issues(self, check):
        return [(issue["state"], len(issue["notes"])) for issue in self.github.issues if check in issue["body"]]

    def _readdressed(self, text):
        return text.replace(self._then["github"], self.github.url).replace(self._then["host"], self.host.url)


@pytest.fixture(params=VERSIONS)
def release(request, tmp_path, host):
    with FakeGitHub() as github:
        yield Release(request.param, tmp_path, host, github)


def test_this_release_has_been_written():
    assert __version__ in VERSIONS


def test_its_format_is_upgraded_to_the_tables_of_today(release, database_url):
    release.restore(database_url)
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as connection:
        assert MigrationContext.configure(connection).get_current_revision() == FORMATS[release.version]
    Database(database_url).close()
    with engine.connect() as connection:
        own = {"include_name": lambda name, kind, _: kind != "table" or not name.startswith("procrastinate")}
        context = MigrationContext.configure(connection, opts=own)
        assert context.get_current_revision() == FORMATS[__version__]
        assert compare_metadata(context, Row.metadata) == []


def schema(url):
    """Columns in their order, with types and defaults; keys and indexes; and which of SQLite's ids are never reused."""
    with Database(url) as database, database.read() as session:
        inspector = sa.inspect(session.connection())
        parts = inspector.get_columns, inspector.get_pk_constraint, inspector.get_foreign_keys, inspector.get_indexes
        names = [name for name in inspector.get_table_names() if not name.startswith("procrastinate")]
        counting = sa.text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
        counted = set() if database.is_postgres else set(session.scalars(counting))
        return {name: ([repr(part(name)) for part in parts], name in counted) for name in names}


def test_upgraded_it_has_the_very_schema_of_a_new_database(release, database_url, tmp_path, request):
    release.restore(database_url)
    is_sqlite = database_url.startswith("sqlite")
    new = f"sqlite:///{tmp_path / 'new.db'}" if is_sqlite else request.getfixturevalue("postgres").new_database()
    assert schema(database_url) == schema(new)


def test_its_history_is_whole(release, database_url):
    release.restore(database_url)
    with Database(database_url) as database, database.read() as session:
        [report] = queries.latest_reports(session, ["nightly"])
        nights = queries.nights(session, "nightly", date.min, date.max, "cu128/linux-x86_64/3.13")
        spans = queries.finding_spans(session, "nightly", date.min, date.max)
        incidents = list_incidents(session, limit=10, offset=0)
    assert report.cells[0].last_good.install == {"engine": f"3.0.0.dev{night(1)}+cu128"}
    assert [(row.night, row.verdict) for row in nights] == [
        (day(0), "ok"),
        (day(1), "ok"),
        (day(2), "stale"),
        (day(3), None),
    ]
    assert [(span.check, span.ended_at is None) for span in spans] == [("gpu-dropped", True), ("missing-build", False)]
    assert [(view.state, view.issue_url.rpartition("/")[2]) for view in incidents] == [("open", "2"), ("closed", "1")]


def test_its_memory_and_open_issue_carry_on(release, database_url, host):
    release.restore(database_url)
    channel = GpuNightlies(host)
    channel.compile(-1, gpus="sm_80 sm_90")
    result = release.scan_and_deliver(database_url, channel.watch, -1)
    assert result.finding("gpu-dropped").since == day()
    assert result.verdicts("*/3.13") == {"fails"}
    assert release.issues("gpu-dropped") == [("open", 0)]
    channel.pythons = ("3.12", "3.13")
    channel.compile(-2)
    release.scan_and_deliver(database_url, channel.watch, -2)
    assert release.issues("gpu-dropped") == [("closed", 1)]


def test_its_issues_are_adopted_without_its_database(release, scan, host):
    channel = GpuNightlies(host, pythons=("3.12", "3.13"))
    channel.compile(1)
    channel.compile(-1, gpus="sm_80 sm_90")
    release.scan_and_deliver(scan.database_url, channel.watch, -1)
    assert [issue["state"] for issue in release.github.issues] == ["closed", "open"]
    channel.compile(-2)
    release.scan_and_deliver(scan.database_url, channel.watch, -2)
    assert release.issues("gpu-dropped") == [("closed", 1)]


def test_its_queued_job_is_done(release, postgres, host, http, tmp_path):
    release.restore(url := postgres.new_database())
    host.files[release.wheels["queued"]["path"]] = base64.b64decode(release.wheels["queued"]["content"])
    (tmp_path / "monitor.toml").write_text(toml_table("", {"database": url, "cache": "cache"}))
    with Database(url) as database:
        store = SharedStore(database)

        def queued():
            with database.read() as session:
                rows = session.connection().scalars(sa.text("SELECT args FROM procrastinate_jobs"))
                return [plain.load(Job, arguments["job"]) for arguments in rows]

        def result_of(job):
            with suppress(Waiting):
                return JobExecutor(http, StoredOnly(store)).answer(job.request, *job.files)

        jobs = queued()
        assert {result_of(job) for job in jobs} == {None}
        with subprocess.Popen([sys.executable, "-m", "monitor", "worker", "--only", "reads"], cwd=tmp_path) as worker:
            try:
                until(lambda: not queued())
            finally:
                worker.kill()
        assert None not in map(result_of, jobs)
