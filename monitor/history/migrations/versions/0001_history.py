"""Reports, nights, findings and memory."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "latest_scan",
        sa.Column("watch", sa.String, primary_key=True),
        sa.Column("scanned_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("report", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "cell_night",
        sa.Column("watch", sa.String, primary_key=True),
        sa.Column("cell", sa.String, primary_key=True),
        sa.Column("night", sa.Date, primary_key=True),
        sa.Column("version", sa.String),
        sa.Column("size", sa.BigInteger),
        sa.Column("verdict", sa.String),
    )
    op.create_index("cell_night_by_night", "cell_night", ["watch", "night"])
    op.create_table(
        "finding_span",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("watch", sa.String, nullable=False),
        sa.Column("check", sa.String, nullable=False),
        sa.Column("package", sa.String),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("finding", sa.JSON, nullable=False),
    )
    op.create_index("finding_span_by_end", "finding_span", ["watch", "ended_at"])
    op.create_table(
        "remembered",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("watch", sa.String, nullable=False),
        sa.Column("section", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("value", sa.String, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
    )
    op.create_index("remembered_by_end", "remembered", ["watch", "ended_at"])
