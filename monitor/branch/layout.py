"""The history as files of a branch: an SQLite database in parts, and a label that says whose branch it is."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel
from sqlmodel import Session, col, select

from monitor.errors import StorageError
from monitor.history.tables import LatestScan, NightReport, Remembered

FOLDER = "history"
LABEL = f"{FOLDER}/branch.json"
PART_BYTES = 512 << 10  # SQLite rewrites few pages, so most parts stay as git already has them
DETAIL_KEPT = timedelta(days=90)
PACE_FROM = timedelta(days=8)  # takes in a weekend
DAY = timedelta(days=1)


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

    def is_claimed(self, within: timedelta) -> bool:
        return self.sending_since is not None and abs(datetime.now(UTC) - self.sending_since) < within

    def write(self, files: Path) -> None:
        (files / LABEL).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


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
        session.exec(
            sa.delete(NightReport).where(col(NightReport.watch) == watch, col(NightReport.night) < before.date())
        )
        session.exec(sa.delete(Remembered).where(col(Remembered.watch) == watch, col(Remembered.ended_at) < before))


def _parts(files: Path) -> list[Path]:
    return sorted((files / FOLDER).glob("*.part"))
