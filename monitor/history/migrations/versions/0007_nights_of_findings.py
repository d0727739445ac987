"""The nights on which each finding was seen, and the nights that were bad for a while.

It also fills in what format 0003 did not store: each night's health, and each incident's level.
"""

from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_DAY = timedelta(days=1)
_SMALL_HOURS = timedelta(hours=6)  # a scan in them speaks of the day before
_HEALTH = {"ok": "good", "pending": "good", "unknown": "unknown"}


def upgrade() -> None:
    op.add_column("cell_night", sa.Column("mended", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("finding_span", sa.Column("first_night", sa.Date))
    op.add_column("finding_span", sa.Column("last_night", sa.Date))
    connection, tables = op.get_bind(), sa.MetaData()
    spans, nights, incidents, events = (
        sa.Table(name, tables, autoload_with=connection)
        for name in ("finding_span", "cell_night", "incident", "incident_event")
    )
    judged = sa.select(nights.c.watch, sa.func.max(nights.c.night)).where(nights.c.verdict.is_not(None))
    last_judged = {row[0]: row[1] for row in connection.execute(judged.group_by(nights.c.watch))}
    lacks_health = nights.c.health.is_(None) & nights.c.verdict.is_not(None)
    for span in connection.execute(sa.select(spans)).all():
        first, last = _nights_of(span, last_judged.get(span.watch, date.min))
        connection.execute(spans.update().where(spans.c.id == span.id).values(first_night=first, last_night=last))
        if span.finding["severity"] == "error" and not span.finding["muted"]:
            named = (nights.c.watch == span.watch) & nights.c.cell.in_(span.finding["cells"])
            struck = nights.c.night.between(first, last) & nights.c.verdict.in_(["ok", "pending"])
            connection.execute(nights.update().where(lacks_health, named, struck).values(health="bad"))
    health = sa.case(_HEALTH, value=nights.c.verdict, else_="bad")
    connection.execute(nights.update().where(lacks_health).values(health=health))
    with op.batch_alter_table("finding_span") as table:
        table.alter_column("first_night", nullable=False)
        table.alter_column("last_night", nullable=False)
    for incident in connection.execute(sa.select(incidents)).all():
        endings = sa.select(events.c.text).where(events.c.incident_id == incident.id, events.c.kind == "recovered")
        course = {"level": incident.findings[0]["level"] if incident.findings else "metadata"} | incident.course
        closed = [episode for episode in course["episodes"] if episode["closed_at"]]
        for episode, note in zip(closed[::-1], connection.scalars(endings.order_by(events.c.id.desc())), strict=False):
            episode["cells_good"] = not note.startswith("Closed")
        connection.execute(incidents.update().where(incidents.c.id == incident.id).values(course=course))


def _nights_of(span: Any, last_judged: date) -> tuple[date, date]:
    """Estimate them from its times, since the watch's `ready_by` is not stored."""
    began, since = span.started_at.date(), date.fromisoformat(span.finding["since"] or "0001-01-01")
    first = min(max(since, began - _DAY), began)
    return first, max(first, (span.ended_at - _SMALL_HOURS).date() - _DAY if span.ended_at else last_judged)
