"""The schedule, on the real scheduler and database, around a scan that the test controls."""

import logging
import random
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.watch import latest_slot, next_slot
from monitor.errors import StorageError, UsageError
from monitor.history.database import Database
from monitor.history.store import last_scanned
from monitor.service.schedule import MAX_JITTER, Heartbeat, Schedule, SlotTrigger
from monitor.web.site import Site
from tests.service.waiting import until
from tests.web.channel import NOW, WATCH, Channel, configure, store

QUARTER = timedelta(minutes=15)
NEW_YEAR = "0 0 1 1 *"


def watch(name, every):
    return WATCH.replace('"pytorch"', f'"{name}"') + f'every = "{every}"\n'


def at(text):
    return datetime.fromisoformat(f"2025-{text}Z")


@pytest.mark.parametrize(
    ("every", "moment", "latest", "following"),
    [
        (QUARTER, "06-10T20:14:59.9", "06-10T20:00", "06-10T20:15"),
        (QUARTER, "06-10T20:15", "06-10T20:15", "06-10T20:30"),
        ("30 16 * * *", "06-10T16:30", "06-10T16:30", "06-11T16:30"),
        ("0 6 * * 0", "06-10T20:00", "06-08T06:00", "06-15T06:00"),  # 0 is Sunday
        ("0 6 * * 7", "06-10T20:00", "06-08T06:00", "06-15T06:00"),  # and so is 7
        ("0 6 12 * 1", "06-10T20:00", "06-09T06:00", "06-12T06:00"),  # a Monday or the 12th, not both
    ],
)
def test_slots(every, moment, latest, following):
    assert (latest_slot(every, at(moment)), next_slot(every, at(moment))) == (at(latest), at(following))


def test_a_cron_line_that_never_falls_due_is_refused(tmp_path):
    with pytest.raises(UsageError, match="every"):
        configure(tmp_path, watch("never", "0 0 30 2 *"))


@pytest.mark.parametrize("every", [timedelta(seconds=1.5), QUARTER, "*/10 9-17 * * 1-5"])
def test_jitter_keeps_each_run_in_its_own_slot_and_never_drifts(every):
    random.seed(1)
    trigger, fired, delays = SlotTrigger(every), NOW, set()
    for _ in range(200):
        slot, fired = next_slot(every, fired), trigger.get_next_fire_time(fired, fired)
        assert latest_slot(every, fired) == slot
        delays.add(fired - slot)
    assert len(delays) > 100 and max(delays) <= MAX_JITTER


class Service:
    """Schedules on one database, and their Scanner, which keeps the promise of the real one about `unless_since`."""

    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.database = stack.enter_context(Database(f"sqlite:///{folder / 'history.db'}"))
        self.scans, self.passes, self.deliveries = [], [], []
        self.during = lambda watch: None
        self.reads, self.ended_reads = self, []

    def prepare(self, text, launched=None):
        self.config = configure(self._folder, text)
        return Schedule(Site(self.config, self.database), launched or datetime.now(UTC))

    def start(self, schedule):
        schedule.start()
        self._stack.callback(schedule.wait, 30)
        self._stack.callback(schedule.stop)

    def scan(self, watch, unless_since):
        with self.database.lock(watch.name):
            with self.database.read() as session:
                last = last_scanned(session, watch.name)
            if last and last >= unless_since:
                return self.passes.append(watch.name)
            report = Channel(name=watch.name, listed=1).report(datetime.now(UTC))
            self.during(watch)
            store(self.database, self.config, report)
            self.scans.append(report)
            return report

    def finished_for(self, watch):
        return bool(self.ended_reads and self.ended_reads.pop())

    def close(self):
        pass

    def deliver(self, *_):
        self.deliveries.append(len(self.scans))


@pytest.fixture
def service(tmp_path, monkeypatch):
    with ExitStack() as stack:
        service = Service(stack, tmp_path)
        monkeypatch.setattr("monitor.service.schedule.Scanner", lambda *_, **__: service)
        monkeypatch.setattr("monitor.service.schedule.deliver", service.deliver)
        yield service


def test_a_restart_scans_at_once_however_fresh_the_last_scan_and_then_delivers(service):
    for scans in (1, 2):
        service.start(service.prepare(watch("a", NEW_YEAR)))
        until(lambda scans=scans: scans in service.deliveries)
    assert not service.passes


def test_processes_launched_together_scan_once(service):
    launched = datetime.now(UTC)
    rivals = [service.prepare(watch("a", NEW_YEAR), launched) for _ in range(2)]
    for rival in rivals:
        service.start(rival)
    until(lambda: service.scans)
    service.start(service.prepare(watch("a", NEW_YEAR), launched))  # slower to start than the scan was to end
    until(lambda: len(service.passes) == 2)
    assert len(service.scans) == 1


def test_a_process_launched_during_a_scan_does_not_repeat_it(service):
    service.during = lambda _: service.start(service.prepare(watch("a", NEW_YEAR)))
    service.start(service.prepare(watch("a", NEW_YEAR)))
    until(lambda: service.passes)
    assert len(service.scans) == 1


def test_rivals_scan_once_in_a_slot(service):
    for rival in [service.prepare(watch("a", "1s")) for _ in range(3)]:
        service.start(rival)
    until(lambda: len(service.scans) >= 3)
    slots = [report.scanned_at.replace(microsecond=0) for report in service.scans]
    assert len(set(slots)) == len(slots) and service.passes


def test_requests_during_a_scan_count_as_one_that_follows_it(service):
    release, entered = threading.Event(), []
    service.during = lambda watch: (entered.append(watch), release.wait(30))
    service.start(schedule := service.prepare(watch("a", NEW_YEAR)))
    until(lambda: entered)
    for _ in range(20):
        schedule.request_scan("a")
    assert len(entered) == 1
    release.set()
    until(lambda: len(service.scans) == 2)
    assert schedule.wait(60) and (len(service.scans), service.passes) == (2, [])


def test_a_scan_that_cannot_be_stored_behind_later_ones_is_an_error_and_pings_no_one(service, host, caplog):
    schedule = service.prepare(watch("a", NEW_YEAR) + f'[service]\nheartbeat_url = "{host.url}/ping"\n')
    store(service.database, service.config, Channel(name="a", listed=1).report(datetime.now(UTC) + timedelta(days=30)))
    service.start(schedule)
    until(lambda: "the scan of a failed: it was not stored, since history runs to" in caplog.text)
    assert not host.seen


def test_the_end_of_binary_reads_brings_a_scan_forward(service, monkeypatch):
    monkeypatch.setattr("monitor.service.schedule.ASK_READS_EVERY", timedelta(milliseconds=50))
    service.start(service.prepare(watch("a", NEW_YEAR)))
    until(lambda: service.scans)
    service.ended_reads.append(True)
    until(lambda: len(service.scans) == 2)
    assert not service.passes


def test_a_clock_that_is_set_back_leaves_no_scan_waiting_for_the_time_that_it_showed(service, monkeypatch):
    monkeypatch.setattr("monitor.service.schedule.CHECK_CLOCK_EVERY", timedelta(milliseconds=50))
    with monkeypatch.context() as patch:
        a_month_ahead = datetime.now(UTC) + timedelta(days=30)
        patch.setattr(SlotTrigger, "get_next_fire_time", lambda *_: a_month_ahead)
        service.start(service.prepare(watch("a", "1s")))
    until(lambda: len(service.scans) >= 3)


def test_a_failing_watch_stops_neither_the_others_nor_its_own_next_run(service, caplog):
    faults = {"disk": [StorageError("the disk is full")], "bug": [KeyError("cell")]}

    def fail_once(watch):
        if faults.get(watch.name):
            raise faults[watch.name].pop()

    service.during = fail_once
    service.start(service.prepare(watch("disk", "1s") + watch("bug", "1s") + watch("fine", NEW_YEAR)))
    until(lambda: {report.name for report in service.scans} == {"disk", "bug", "fine"})
    assert {record.getMessage() for record in caplog.records if record.levelno == logging.ERROR} == {
        "the scan of disk failed: the disk is full",
        "the scan of bug failed: KeyError: 'cell'",
    }


def test_heartbeat_pings_once_a_round_and_not_while_a_watch_is_failing(host, tmp_path):
    host.files["/ping"] = b"OK"
    a, b, daily = watches = configure(tmp_path, watch("a", "15m") + watch("b", "15m") + watch("daily", "1d")).watch
    heartbeat, pings = Heartbeat(f"{host.url}/ping", watches), []
    for number, scanned in enumerate([(a, b, daily), (b, a), (a,), (a, b)]):
        for scanned_watch in scanned:
            heartbeat.scanned(scanned_watch, NOW + number * QUARTER)
        pings.append(len(host.seen))
    assert pings == [1, 2, 2, 3]


@pytest.mark.parametrize("fault", [500, lambda handler: handler.connection.shutdown(2)])
def test_a_heartbeat_that_fails_is_logged_without_its_address(host, tmp_path, caplog, fault):
    host.faults["*"] = fault
    watches = configure(tmp_path).watch
    Heartbeat(f"{host.url}/s3cret", watches).scanned(watches[0], NOW)
    assert "heartbeat_url" in caplog.text and "s3cret" not in caplog.text
