"""Made-up reports, and a clock that takes them through tracking and delivery."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from checks.model.cell import Cell, Verdict
from checks.model.finding import Finding, Severity
from checks.model.memory import Memory
from checks.model.report import CellReport, Got, Offer, WatchReport
from checks.model.status import apply_mutes
from monitor.alerts.delivery import deliver
from monitor.alerts.mutes import add_mute, mutes_in_force, parse_request, remove_mute
from monitor.alerts.queries import list_incidents, receiver_health, undelivered
from monitor.alerts.store import acknowledge, close_removed_watches, note_scanned, track
from monitor.config.settings import Config
from monitor.history.store import record
from monitor.history.tables import AlertWatch, IncidentRow, OutboxRow, ReceiverRow

START = datetime(2025, 6, 10, 16, tzinfo=UTC)
LINUX, ARM, WINDOWS = CELLS = ("cu126/linux-x86_64/3.12", "cu126/linux-aarch64/3.12", "cu126/windows-x86_64/3.12")
GOOD = "2.8.0.dev20250608+cu126"


def pin(*cells, package="nvidia-cudnn-cu12", check="unresolvable-pin", severity="error", **fields):
    words = {
        "summary": f"torch needs {package}==9.5.1.17, which the cu126 index does not list",
        "evidence": (f"torch 2.8.0.dev20250610+cu126 -> {package}==9.5.1.17", "nearest listed: 9.1.0.70"),
        "fix": f"Upload {package} 9.5.1.17 to the cu126 index.",
        "workaround": f"pip install torch=={GOOD}",
        "since": date(2025, 6, 9),
    }
    return Finding(check, Severity(severity), package, cells=cells or (LINUX,), **words | fields)


def report(now, findings=(), verdicts=None, *, name="nightly", cells=CELLS, complete=True):
    """A cell is stale if an error names it, else ok, unless `verdicts` says otherwise."""
    bad = {cell for finding in findings if finding.severity is Severity.ERROR for cell in finding.cells}
    reports = tuple(
        CellReport(
            Cell.parse(cell),
            Verdict((verdicts or {}).get(cell, "stale" if cell in bad else "ok")),
            "pip install --pre torch",
            gets={"torch": Got(GOOD, "torch.whl")},
            tracked=("torch",),
            offers=(Offer(Cell.parse(cell), None, {"torch": GOOD}, f"pip install torch=={GOOD} # {cell}"),),
        )
        for cell in cells
    )
    return WatchReport(name, now, now.date(), reports, tuple(findings), complete=complete)


class Story:
    """`tables` are the watch's alert settings, and may be changed between scans."""

    def __init__(self, database, github, slack):
        self.database, self.github, self.slack = database, github, slack
        self.now, self.failures = START, []
        self.tables = {
            "alerts": {"open_after": 1, "close_after": 1},
            "github": {"repo": "acme/builds", "token": github.TOKEN, "api_url": github.url},
            "slack": {"channel": "C100", "token": slack.TOKEN, "api_url": f"{slack.url}/api"},
        }
        self.watches = {"nightly": {}}  # each one's own keys
        self.public_url, self.mutes, self.receivers = None, [], []
        self.path = Path("/etc/monitor.toml")  # never read

    @property
    def config(self):
        source = {"kind": "pip", "install": ["torch"], "index": "http://127.0.0.1/unused"}
        watches = [source | {"name": name} | self.tables | own for name, own in self.watches.items()]
        config = Config(
            watch=watches, mute=self.mutes, receiver=self.receivers, service={"public_url": self.public_url}
        )
        config._path = self.path
        return config

    def only(self, **receiver):
        """Alert this one receiver, and neither GitHub nor Slack."""
        self.tables, self.receivers = {"alerts": self.tables["alerts"]}, [receiver]

    def add_webhook(self, server, **keys):
        self.receivers.append({"type": "webhook", "url": server.url + server.HOOK} | keys)

    def ack(self, incident_id=1, by="release-team"):
        with self.database.write() as session:
            return acknowledge(session, incident_id, by, self.now)

    def mute(self, **fields):
        request = parse_request({"check": "unresolvable-pin", "for": "2d", "reason": "being mirrored"} | fields)
        with self.database.write() as session:
            return add_mute(session, self.config, request, self.now).id

    def unmute(self, mute_id):
        with self.database.write() as session:
            remove_mute(session, mute_id, self.now)

    def close_removed(self):
        with self.database.write() as session:
            close_removed_watches(session, self.config, self.now)
        self.deliver()

    def wait(self, **span):
        self.now += timedelta(**span)

    def store(self, *findings, name="nightly", **options):
        self.wait(minutes=20)
        config, scanned = self.config, report(self.now, findings, name=name, **options)
        with self.database.write() as session:
            scanned = apply_mutes(scanned, mutes_in_force(session, config, self.now), self.now.date())
            record(session, scanned, Memory())
            note_scanned(session, name, config)
            track(session, scanned, config.select([name])[0], config)

    def deliver(self):
        self.failures = deliver(self.database, self.config, self.now)

    def scan(self, *findings, times=1, **options):
        for _ in range(times):
            self.store(*findings, **options)
            self.deliver()

    def lose_database(self):
        with self.database.write() as session:
            for table in (OutboxRow, IncidentRow, AlertWatch, ReceiverRow):
                session.exec(sa.delete(table))

    @property
    def incidents(self):
        """Oldest first."""
        with self.database.read() as session:
            return list_incidents(session, limit=None, mutes=mutes_in_force(session, self.config, self.now))[::-1]

    @property
    def owed(self):
        with self.database.read() as session:
            return undelivered(session)

    @property
    def health(self):
        with self.database.read() as session:
            return {receiver.name: receiver for receiver in receiver_health(session, self.config)}

    @property
    def issues(self):
        """The state of each issue, and the first word of each of its comments."""
        return [(issue["state"], [note["body"].split()[0] for note in issue["notes"]]) for issue in self.github.own]

    @property
    def threads(self):
        """For each message in the channel, the first word of each reply."""
        return [
            [reply["text"].partition(":")[0] for reply in self.slack.replies if reply["thread_ts"] == parent["ts"]]
            for parent in self.slack.parents
        ]
