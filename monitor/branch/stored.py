"""A history that lives in a git branch: an SQLite database in parts, and a label that says whose branch it is.

Each push replaces the branch, and only if it is still as it was fetched; a run that loses starts again from the
winner's history. A run that sends alerts claims the branch first, and the others wait, so nothing is sent twice.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, ValidationError
from sqlmodel import Session, col, select

from monitor.alerts.store import queued
from monitor.branch.git import GitError, Overtaken, Remote, check_branch_name
from monitor.branch.history import Changed, History
from monitor.config.settings import Config
from monitor.errors import StorageError, UsageError, explained
from monitor.history.database import Database
from monitor.history.nights import DAY
from monitor.history.store import CLOCK_SKEW
from monitor.history.tables import AlertWatch, LatestScan, NightReport, Remembered

log = logging.getLogger(__name__)

ATTEMPTS = 10  # each is lost only to another run's push
CLAIM_SECONDS = 20  # a claim that is not renewed for so long is a killed run's
FOLDER = "history"
LABEL = f"{FOLDER}/branch.json"
PART_BYTES = 512 << 10  # SQLite rewrites few pages, so most parts stay as git already has them
DETAIL_KEPT = timedelta(days=90)
PACE_FROM = timedelta(days=8)  # takes in a weekend


class Label(BaseModel):
    branch: str
    config: str | None = None  # from the top of the repository
    size: int = 0  # of the database
    scans: list[AwareDatetime] = []  # the recent ones, oldest first
    sending_since: AwareDatetime | None = None  # a run is delivering alerts, or was killed at it

    @property
    def pace(self) -> timedelta:
        """The longest recent gap between scans. A few runs by hand say nothing of the schedule."""
        gaps = [later - earlier for earlier, later in pairwise(self.scans)]
        return max(gaps if sum(gaps, timedelta()) >= 2 * DAY else [DAY, *gaps])

    def note_scan(self, session: Session) -> None:
        if latest := max(session.exec(select(LatestScan.scanned_at)), default=None):
            scans = [*(time for time in self.scans if time < latest), latest.astimezone(UTC)]
            self.scans = [time for time in scans if time > latest - PACE_FROM or time in scans[-2:]]

    def is_claimed(self) -> bool:
        return self.sending_since is not None and abs(datetime.now(UTC) - self.sending_since) < CLOCK_SKEW


def split(database: Path, files: Path) -> int:
    """Write the parts that differ, and return the database's size."""
    (files / FOLDER).mkdir(exist_ok=True)
    stale = set(_parts(files))
    with database.open("rb") as whole:
        for number, content in enumerate(iter(lambda: whole.read(PART_BYTES), b"")):
            part = files / FOLDER / f"{number:06}.part"
            if part not in stale or part.read_bytes() != content:
                part.write_bytes(content)
            stale.discard(part)
    for part in stale:
        part.unlink()
    return database.stat().st_size


def join(files: Path, label: Label, database: Path) -> None:
    with database.open("wb") as whole:
        if sum(whole.write(part.read_bytes()) for part in _parts(files)) != label.size:
            raise StorageError(f"the branch {label.branch} has lost part of its {FOLDER} folder; put it back")


def thin_out(session: Session) -> None:
    """Drop the reports of old nights, and what only a replay of them would read. Verdicts and findings stay."""
    for watch, scanned_at in session.exec(select(LatestScan.watch, LatestScan.scanned_at)).all():
        before = scanned_at - DETAIL_KEPT
        session.exec(sa.delete(NightReport).filter_by(watch=watch).where(col(NightReport.night) < before.date()))
        session.exec(sa.delete(Remembered).filter_by(watch=watch).where(col(Remembered.ended_at) < before))


def _parts(files: Path) -> list[Path]:
    return sorted((files / FOLDER).glob("*.part"))


class BranchHistory(History):
    def __init__(self, config: Config, branch: str, scratch: Path, writes: bool) -> None:
        check_branch_name(branch)
        self._config, self._branch, self._scratch, self._writes = config, branch, scratch, writes
        with explained(GitError, StorageError, f"cannot fetch the branch {self._branch}"):
            self._remote = Remote(scratch)
        self._config_name = _from_top(config.path, self._remote.checkout) if config.path else None
        self._load()

    def change(self, work: Callable[[Database], Changed]) -> Changed:
        for _ in range(ATTEMPTS):
            before = self._digest()
            done = work(self.database)
            try:
                if self._writes and self._digest() != before:
                    self._save()
                return done
            except Overtaken:
                log.warning("another run has pushed to %s; starting again from its history", self._branch)
                self.database.close()
                self._load()
        raise StorageError(f"cannot push the branch {self._branch}: other runs keep replacing it")

    def _deliver(self, now: datetime) -> None:
        from monitor.alerts.batches import list_routes

        def claim(database: Database) -> bool:
            """Mark what can be sent as tried. If this run is killed, the next then looks whether it arrived."""
            with database.write() as session:
                routes = list_routes(session, database, self._config, now)
                waiting = (queued(session, [route.watch], receiver=route.receiver.name) for route in routes)
                due = [row for rows in waiting for row in rows if row.is_due(now)]
                for row in due:
                    row.tried_at = row.tried_at or datetime.now(UTC)
            if due:
                self._label.sending_since = datetime.now(UTC)
            return bool(due)

        if self.change(claim):
            with self._renewing_claim():
                super()._deliver(now)
            self._label.sending_since = None
            try:
                self._save()
            except Overtaken:
                log.warning("another run has taken %s over; it will look which alerts have arrived", self._branch)
        else:
            super()._deliver(now)  # it sends nothing, and warns of a removed watch's alerts that have no way out

    def _load(self) -> None:
        with explained(GitError, StorageError, f"cannot fetch the branch {self._branch}"):
            while True:
                self._head = self._remote.fetch(self._branch)
                self._label = self._read_label(self._head) if self._head else Label(branch=self._branch)
                if not (self._writes and self._label.is_claimed() and self._moves_soon()):
                    break
            self._remote.check_out(self._head)
        self._label.sending_since = None
        self._file = Path(mkdtemp(dir=self._scratch), "history.db")
        join(self._remote.files, self._label, self._file)
        self.database = Database(f"sqlite:///{self._file}")
        self._rename_config(self._label.config, self._config.path)

    def _read_label(self, commit: str) -> Label:
        label = None
        with suppress(GitError, ValidationError):
            label = Label.model_validate_json(self._remote.git("cat-file", "blob", f"{commit}:{LABEL}"))
        if not (label and label.branch == self._branch):
            raise UsageError(f"the branch {self._branch} is not nightly-monitor's, and is left alone; name another")
        was_moved = self._config_name and not (self._remote.checkout / str(label.config)).exists()
        if self._writes and label.config not in (None, self._config_name) and not was_moved:
            raise UsageError(f"the branch {self._branch} holds the pages and pins of {label.config}; name another")
        return label

    def _moves_soon(self) -> bool:
        log.warning("waiting for another run, which is sending the alerts in %s", self._branch)
        deadline = time.monotonic() + CLAIM_SECONDS
        while time.monotonic() < deadline:
            time.sleep(CLAIM_SECONDS / 20)
            if self._remote.head(self._branch) != self._head:
                return True
        return False

    @contextmanager
    def _renewing_claim(self) -> Iterator[None]:
        def renew() -> None:
            while not ended.wait(CLAIM_SECONDS / 4):
                self._label.sending_since = datetime.now(UTC)
                with suppress(StorageError, Overtaken):
                    self._push()

        ended, renewing = threading.Event(), threading.Thread(target=renew, name="claim", daemon=True)
        renewing.start()
        try:
            yield
        finally:
            ended.set()
            renewing.join()

    def _save(self) -> None:
        from monitor.web.export import export_site
        from monitor.web.site import Site

        with self.database.write() as session:
            thin_out(session)
            self._label.note_scan(session)
        site = Site(self._config, self.database, scanned_every=self._label.pace, branch=self._branch)
        export_site(site, self._remote.files)
        self._rename_config(self._config.path, self._config_name)
        self.database.flush()
        self._label.size, self._label.config = split(self._file, self._remote.files), self._config_name
        self._rename_config(self._config_name, self._config.path)
        self._push()

    def _push(self) -> None:
        (self._remote.files / LABEL).write_text(self._label.model_dump_json(indent=1) + "\n", encoding="utf-8")
        with explained(GitError, StorageError, f"cannot push the branch {self._branch}"):
            commit = self._remote.commit_files("Update the history and the dashboard")
            self._remote.push(self._branch, commit, replacing=self._head)
        self._head = commit

    def _rename_config(self, old: str | Path | None, new: str | Path | None) -> None:
        """Watches remember their file by its full path, which differs from one machine to the next."""
        if old and new:
            with self.database.write() as session:
                session.exec(sa.update(AlertWatch).filter_by(config_path=str(old)).values(config_path=str(new)))

    def _digest(self) -> tuple[bytes, datetime | None]:
        self.database.flush()
        with self._file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest(), self._label.sending_since


def _from_top(path: Path, checkout: Path) -> str:
    path = path.parent.resolve() / path.name
    return path.relative_to(checkout).as_posix() if path.is_relative_to(checkout) else path.name
