"""Incidents, their threads and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _incident() -> sa.ForeignKey:
    return sa.ForeignKey("incident.id", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "alert_watch",
        sa.Column("watch", sa.String, primary_key=True),
        sa.Column("repo", sa.String),
        sa.Column("waiting", sa.JSON, nullable=False),
    )
    op.create_table(
        "incident",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("uid", sa.String, nullable=False),
        sa.Column("watch", sa.String, nullable=False),
        sa.Column("check", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("severity", sa.String, nullable=False),
        sa.Column("title", sa.String, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("opened_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("closed_at", sa.DateTime(timezone=True)),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("findings", sa.JSON, nullable=False),
        sa.Column("cells", sa.JSON, nullable=False),
        sa.Column("course", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("incident_by_end", "incident", ["watch", "closed_at"])
    op.create_table(
        "incident_event",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("incident_id", sa.Integer, _incident(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
    )
    op.create_index("incident_event_by_incident", "incident_event", ["incident_id"])
    op.create_table(
        "alert_thread",
        sa.Column("incident_id", sa.Integer, _incident(), primary_key=True),
        sa.Column("receiver", sa.String, primary_key=True),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("episode", sa.Integer, nullable=False),
        sa.Column("address", sa.String),
        sa.Column("channel_id", sa.String),
        sa.Column("ref", sa.String),
        sa.Column("url", sa.String),
        sa.Column("shown", sa.String),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("watch", sa.String, nullable=False),
        sa.Column("receiver", sa.String, nullable=False),
        sa.Column("incident_id", sa.Integer, _incident()),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tried_at", sa.DateTime(timezone=True)),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("cause", sa.String),
        sa.Column("permanent", sa.Boolean, nullable=False),
        sa.Column("throttled", sa.Boolean, nullable=False),
        sa.Column("next_try", sa.DateTime(timezone=True)),
        sqlite_autoincrement=True,
    )
