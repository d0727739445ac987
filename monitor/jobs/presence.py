"""Which queues have a living worker. Procrastinate records its workers, but not what each one takes."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from monitor.history.database import Database
from monitor.history.tables import FileFact

ABSENT_AFTER = timedelta(seconds=60)  # long enough for a worker to restart


def announce(database: Database, queue: str) -> None:
    row = insert(FileFact).values(key=_key(queue), content=b"", used_at=sa.func.now())
    with database.write() as session:
        session.exec(row.on_conflict_do_update(index_elements=["key"], set_={"used_at": sa.func.now()}))


def is_served(database: Database, queue: str) -> bool:
    recent = select(FileFact.key).where(
        FileFact.key == _key(queue), col(FileFact.used_at) > sa.func.now() - ABSENT_AFTER
    )
    with database.read() as session:
        return session.exec(recent).first() is not None


def _key(queue: str) -> str:
    return f"worker of {queue}"
