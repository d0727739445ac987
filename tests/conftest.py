import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.history.database import Database
from tests.support.host import FileHost
from tests.support.postgres import Postgres, find_programs
from tests.support.project import Commands
from tests.support.scanning import Scanning
from tests.support.secrets import no_known_secrets  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI every tool is installed, so a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test sees the user's history, cache, netrc, proxies or tokens."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg-data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg-cache"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("NIGHTLY_MONITOR_DEBUG", "1")
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("GITHUB_TOKEN", "SLACK_BOT_TOKEN"):
            monkeypatch.delenv(name)


@pytest.fixture
def host():
    with FileHost() as server:
        yield server


@pytest.fixture
def http(tmp_path):
    with Http(Cache(tmp_path / "cache")) as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs()
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    with Postgres(programs) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'history.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(database_url):
    with Database(database_url) as opened:
        yield opened


@pytest.fixture
def scan(tmp_path):
    return Scanning(tmp_path)


@pytest.fixture
def commands(scan, monkeypatch, capfd):
    return Commands(scan, monkeypatch, capfd)


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in an empty folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "monitor", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    """It ends with its module, since Playwright's event loop keeps other tests from starting one."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
