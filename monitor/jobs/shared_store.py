"""Facts of files in PostgreSQL, where every server and worker finds them."""

import hashlib
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col

from monitor.history.database import Database
from monitor.history.tables import FileFact

KEEP_UNUSED = timedelta(days=30)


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
        now = datetime.now(UTC)
        row = insert(FileFact).values(key=_short(key), content=content, used_at=now)
        with self._database.write() as session:
            session.exec(row.on_conflict_do_update(index_elements=["key"], set_={"content": content, "used_at": now}))
            session.exec(sa.delete(FileFact).where(col(FileFact.used_at) < now - KEEP_UNUSED))

    def lock(self, key: str) -> AbstractContextManager[object]:
        return self._database.lock(f"read {key}")


def _short(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
