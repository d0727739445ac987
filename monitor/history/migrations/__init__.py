"""Alembic's scripts. Each file in `versions` starts with its revision: 0001, 0002 and so on."""
