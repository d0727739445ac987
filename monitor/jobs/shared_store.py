"""What servers and workers share in PostgreSQL: the facts of files, and which queues have a living worker."""

import hashlib
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from monitor.history.database import Database
from monitor.history.tables import FileFact

KEEP_UNUSED = timedelta(days=30)
ABSENT_AFTER = timedelta(seconds=60)  # long enough for a worker to restart


class SharedStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> bytes | None:
        with self._database.read() as session:
            fact = session.get(FileFact, _short(key))
        if fact and fact.used_at < datetime.now(UTC) - timedelta(days=1):
            self.put(key, fact.content)
        return fact.content if fact else None

    def put(self, key: str, content: bytes) -> None:
        now = sa.func.now()  # the machines' clocks may differ
        row = insert(FileFact).values(key=_short(key), content=content, used_at=now)
        with self._database.write() as session:
            session.exec(row.on_conflict_do_update(index_elements=["key"], set_={"content": content, "used_at": now}))
            session.exec(sa.delete(FileFact).where(col(FileFact.used_at) < now - KEEP_UNUSED))

    def lock(self, key: str) -> AbstractContextManager[object]:
        return self._database.lock(f"read {key}")

    def announce(self, queue: str) -> None:
        """Say that a worker takes this queue. Procrastinate records its workers, but not what each one takes."""
        self.put(f"worker of {queue}", b"")

    def is_served(self, queue: str) -> bool:
        recent = select(FileFact.key).where(col(FileFact.used_at) > sa.func.now() - ABSENT_AFTER)
        with self._database.read() as session:
            return bool(session.exec(recent.where(FileFact.key == _short(f"worker of {queue}"))).first())


def _short(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
