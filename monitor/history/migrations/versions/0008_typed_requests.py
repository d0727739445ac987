"""A queued reading names one typed request and its files."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    connection = op.get_bind()
    if not sa.inspect(connection).has_table("procrastinate_jobs"):
        return
    rows = connection.execute(sa.text("SELECT id, args FROM procrastinate_jobs WHERE task_name = 'read'"))
    for number, arguments in rows.all():
        job = arguments["job"]
        new = {"watch": job["watch"], "request": _request(job), "files": [*job["subjects"], *job["others"]]}
        if job.get("finds_losses"):
            new["files"].reverse()
        update = sa.text("UPDATE procrastinate_jobs SET args = CAST(:args AS jsonb) WHERE id = :id")
        connection.execute(update, {"id": number, "args": json.dumps({"job": new})})


def _request(job: dict[str, Any]) -> dict[str, Any]:
    if job.get("query"):
        return {"kind": "importing", "query": job["query"]}
    if job.get("finds_losses"):
        return {"kind": "losses"}
    if job["algorithm"]:
        return {"kind": "digest", "algorithm": job["algorithm"]}
    return {"kind": "binaries", "whole": len(job["subjects"]), "imported": job.get("imported", [])}
