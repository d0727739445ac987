"""The format of release 0.1.0, where upgrades start. A new database is made from the tables, and needs none."""

revision = "0003"
down_revision = None
