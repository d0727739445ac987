"""Episodes of incidents, mutes, any number of receivers, and the file that each watch was scanned from."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    with op.batch_alter_table("alert_watch") as table:
        table.drop_column("repo")  # with no row in alert_receiver, the next delivery lists the bot's issues once more
        table.add_column(sa.Column("config_path", sa.String))
    op.create_table(
        "alert_receiver",
        sa.Column("watch", sa.String, primary_key=True),
        sa.Column("receiver", sa.String, primary_key=True),
        sa.Column("destination", sa.JSON, nullable=False),
        sa.Column("delivered_at", _TIME),
        sa.Column("cause", sa.String),
        sa.Column("permanent", sa.Boolean, nullable=False),
        sa.Column("next_try", _TIME),
    )
    op.create_table(
        "mute",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("check", sa.String, nullable=False),
        sa.Column("watch", sa.String),
        sa.Column("package", sa.String),
        sa.Column("cells", sa.JSON, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("created_by", sa.String, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("expires_at", _TIME, nullable=False),
        sa.Column("removed_at", _TIME),
        sqlite_autoincrement=True,
    )
    connection, tables = op.get_bind(), sa.MetaData()
    incidents, timeline = (sa.Table(name, tables, autoload_with=connection) for name in ("incident", "incident_event"))
    for incident in connection.execute(sa.select(incidents)).all():
        events = connection.execute(timeline.select().filter_by(incident_id=incident.id).order_by(timeline.c.id))
        course = dict(incident.course)
        course["episodes"] = _episodes(incident, course.pop("episode"), list(events))
        values = {"course": course, "started_at": datetime.fromisoformat(course["episodes"][0]["started_at"])}
        connection.execute(sa.update(incidents).where(incidents.c.id == incident.id).values(values))


def _episodes(incident: Any, latest: int, events: list[Any]) -> list[dict[str, Any]]:
    """Rebuild the episodes. The row has the latest; of earlier ones, the timeline has when they opened and closed."""
    spans: list[tuple[Any, Any, Any, str]] = []
    opened_at, closing_text = None, ""
    for event in events:
        if event.kind in ("opened", "returned"):
            opened_at = event.time
        elif event.kind == "recovered":
            if opened_at:
                spans.append((opened_at, opened_at, event.time, event.text))
            opened_at, closing_text = None, event.text
    spans = [span for span in spans if span[1] < incident.opened_at]
    spans.append((incident.started_at, incident.opened_at, incident.closed_at, closing_text))
    return [
        {
            "number": number,
            "started_at": _iso(started_at),
            "opened_at": _iso(opened_at),
            "closed_at": closed_at and _iso(closed_at),
            "end_reason": closed_at and _end_reason(text),
        }
        for number, (started_at, opened_at, closed_at, text) in enumerate(spans, latest - len(spans) + 1)
    ]


def _end_reason(closing_note: str) -> str:
    return "retired" if "Nothing is judged" in closing_note and "The install" not in closing_note else "recovered"


def _iso(moment: datetime) -> str:
    """Spell a time. SQLite gives it without its zone, which is UTC."""
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
