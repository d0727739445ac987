"""Incidents of real scans: their titles, why they end, and a clock that was wrong."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlmodel import select

from monitor.alerts.queries import list_incidents
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.history.queries import finding_spans, nights
from monitor.history.store import last_scanned
from monitor.history.tables import NightReport
from monitor.scan import Scanner
from tests.support.conda import Channel
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.nightlies import LINUX, MAC, WINDOWS, Nightlies, day, days_ago_now, night
from tests.support.scanning import Scanning

AT_ONCE = "[alerts]\nopen_after = 1\nclose_after = 1\n"


def incidents(scan):
    """Oldest first."""
    with Database(scan.database_url) as database, database.read() as session:
        return list_incidents(session)[::-1]


def test_each_title_names_its_own_cells_and_first_night(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX, MAC, WINDOWS]}, nights=0)
    for days_ago in range(7, -1, -1):
        channel.build("cpu", days_ago, platforms=[LINUX, *[WINDOWS] * (days_ago > 5), *[MAC] * (days_ago > 1)])
    for days_ago in (4, 1, 0):
        scan(channel.watch, days_ago, more=AT_ONCE)
    cause = "engine has no new build, so the install command gets an old one"
    titles = [f"{cause} (cpu/windows-x86_64/*, since {day(5)})", f"{cause} (cpu/macos-arm64/*, since {day(1)})"]
    assert [incident.title for incident in incidents(scan)] == titles
    assert not any("macos" in finding.summary for finding in incidents(scan)[0].findings)
    channel.build("cpu", 0, platforms=[WINDOWS])
    assert scan(channel.watch, at="21:00", more=AT_ONCE).finding("missing-build").since == day(5)
    assert [(incident.state, incident.title) for incident in incidents(scan)] == list(
        zip(["closed", "open"], titles, strict=True)
    )


def test_a_title_says_that_the_cuda_command_installs_a_cpu_build(host, scan):
    channel = Channel(host, "nightly")
    for days_ago, build in ((2, "cuda128_0"), (1, "cpu_0"), (0, "cpu_0")):
        channel.package("engine", f"3.0.dev{night(days_ago)}", build, built=day(days_ago).isoformat())
    watch = {"kind": "conda", "channels": [channel.url], "install": ["engine"], "variants": ["cu128"]}
    scan(watch | {"ready_by": "15:00", "pythons": ["any"]}, more=AT_ONCE)
    assert [incident.title for incident in incidents(scan)] == [
        f"The CUDA command installs a CPU build: engine has no new CUDA build (cu128/linux-x86_64/any, since {day(1)})"
    ]


@pytest.fixture
def dropped(host, scan):
    """A channel whose last night has dropped GPUs, and which has an incident for that."""
    channel = GpuNightlies(host)
    channel.compile(1, gpus="sm_70 sm_75 sm_80")
    channel.compile(0, gpus="sm_80")
    scan(channel.watch, at="16:00", more=AT_ONCE)
    return channel


def test_a_check_that_another_fault_keeps_from_running_ends_nothing(dropped, scan):
    dropped["cu128"].remove("nvidia*")
    for at in ("17:00", "18:00"):
        scan(dropped.watch, at=at, more=AT_ONCE)
    gpus, *others = incidents(scan)
    assert (gpus.check, gpus.state, len(gpus.episodes)) == ("gpu-dropped", "open", 1) and others
    assert "V100" in gpus.title and "T4" in gpus.title


@pytest.mark.parametrize(
    ("keys", "reason", "note"),
    [
        ({"inspect": False}, "unchecked", "Closed: the watch no longer checks libraries"),
        ({"retired": ["*"]}, "retired", "Nothing is judged any more"),
        ({"gpus": ["sm_80"]}, "recovered", "Recovered: gpu-dropped is no longer found"),
    ],
)
def test_an_incident_that_ends_says_why(dropped, scan, keys, reason, note):
    scan(dropped.watch | keys, more=AT_ONCE)
    [incident] = incidents(scan)
    assert incident.end_reason == reason and note in incident.timeline[-1].text


class RealClock:
    """Scans of a channel that is healthy today, by the real clock or one that is ahead of it."""

    def __init__(self, host, folder, database):
        self.channel = Nightlies(host, {"cpu": [LINUX]}, ["3.12"], nights=0)
        self.channel.build("cpu", days_ago_now())
        self.scanning, self.database = Scanning(folder), database
        self.config = load_config(self.scanning.configure(self.channel.watch | {"ready_by": "00:00"}, AT_ONCE))

    def scan(self, days_ahead=0):
        now = datetime.now(UTC) + timedelta(days=days_ahead) if days_ahead else None
        with Scanner(self.config, self.database) as scanner:
            report = scanner.scan(self.config.watch[0], now=now)
        with self.database.read() as session:
            return last_scanned(session, "nightly") == report.scanned_at


def test_a_scan_from_a_month_ahead_is_taken_back_by_the_next_real_one(host, tmp_path, database):
    clock = RealClock(host, tmp_path, database)
    assert clock.scan() and clock.scan(days_ahead=30) and clock.scan()
    now = datetime.now(UTC)
    with database.read() as session:
        [incident] = list_incidents(session)
        assert not finding_spans(session, "nightly", day(9000), day(-9000))
        assert max(row.night for row in nights(session, "nightly", day(9000), day(-9000))) <= now.date()
        assert max(session.exec(select(NightReport.night))) <= now.date()
    assert (incident.check, incident.state) == ("stale-channel", "closed")
    assert max(incident.started_at, incident.updated_at, *(event.time for event in incident.timeline)) <= now


def test_a_clock_that_is_behind_days_of_history_takes_nothing_back(host, tmp_path, database, caplog):
    clock = RealClock(host, tmp_path, database)
    assert clock.scan(days_ahead=10) and clock.scan(days_ahead=30)
    assert not clock.scan() and "not stored" in caplog.text
