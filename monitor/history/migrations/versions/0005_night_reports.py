"""The report of each night, each cell's health by night, and why a finding ended."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "night_report",
        sa.Column("watch", sa.String, primary_key=True),
        sa.Column("night", sa.Date, primary_key=True),
        sa.Column("scan_digest", sa.String, nullable=False),
        sa.Column("report", sa.LargeBinary, nullable=False),
    )
    op.add_column("cell_night", sa.Column("health", sa.String))
    op.add_column("finding_span", sa.Column("end_reason", sa.String))
