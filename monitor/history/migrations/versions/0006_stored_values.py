"""Stored values in the shapes of their types, and without secrets, whichever earlier format wrote them."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from monitor.secrets import protect, with_stand_ins

revision = "0006"
down_revision = "0005"

_Json = dict[str, Any]

# Format 0003 stored findings without their level.
_OF_LIBRARIES = (
    "nccl-mismatch", "gpu-dropped", "no-gpu-code", "missing-library", "file-clash", "missing-symbol", "platform-floor",
)  # fmt: skip
_MAY_QUOTE_SOURCES = (
    "latest_scan", "night_report", "finding_span", "remembered", "alert_watch", "incident", "incident_event",
    "alert_thread", "outbox",
)  # fmt: skip
_SOURCE = re.compile(r"""(?:--index-url|--extra-index-url|--find-links|-c) ["']?(https?://[^\s"']+)""")


def upgrade() -> None:
    connection = op.get_bind()
    tables = {name: sa.Table(name, sa.MetaData(), autoload_with=connection) for name in _MAY_QUOTE_SOURCES}
    for name in ("latest_scan", "night_report"):
        _rewrite(tables[name], lambda row: {"report": _packed_report(row["report"])})
    _rewrite(tables["finding_span"], lambda row: {"finding": _finding(row["finding"])})
    _rewrite(tables["incident"], lambda row: {"findings": list(map(_finding, row["findings"]))})
    _reshape_memory(tables["remembered"], tables["latest_scan"])
    if sa.inspect(connection).has_table("procrastinate_jobs"):
        columns = sa.Column("task_name", sa.String), sa.Column("args", sa.JSON)
        number = sa.Column("id", sa.BigInteger, primary_key=True)
        tables["jobs"] = sa.Table("procrastinate_jobs", sa.MetaData(), number, *columns)
        _rewrite(tables["jobs"], _queued_reading)
    for address in set(_stored_sources()):  # also those that the configuration no longer has
        with suppress(ValueError):
            protect(address)
    cleaned = [_rewrite(table, lambda row: {name: _cleaned(row[name]) for name in row}) for table in tables.values()]
    if any(cleaned):
        op.execute("DELETE FROM file_fact")  # a cache, whose entries may quote addresses


def _rewrite(table: sa.Table, new_values: Callable[[sa.RowMapping], _Json]) -> bool:
    """Change one row at a time, since a year's reports are too large to hold at once. Tell whether any changed."""
    connection, keys, changed = op.get_bind(), list(table.primary_key), False
    for key in connection.execute(sa.select(*keys)).all():
        this = [column == value for column, value in zip(keys, key, strict=True)]
        row = connection.execute(table.select().where(*this)).mappings().one()
        if new := {name: value for name, value in new_values(row).items() if value != row[name]}:
            connection.execute(table.update().where(*this).values(new))
            changed = True
    return changed


def _finding(finding: _Json) -> _Json:
    return finding | {
        "level": finding.get("level") or ("libraries" if finding["check"] in _OF_LIBRARIES else "metadata"),
        "evidence": [line for line in finding["evidence"] if not line.startswith("A mute covers some of these cells")],
        "docs": finding["docs"] if "://" in (finding["docs"] or "") else None,
    }


def _packed_report(packed: bytes) -> bytes:
    report = json.loads(zlib.decompress(packed))
    findings = [_finding(finding) | {"muted": finding["mute_reason"]} for finding in report["findings"]]
    report = {"files": [], **report, "cells": list(map(_cell, report["cells"])), "findings": findings}
    return zlib.compress(json.dumps(report).encode())


def _cell(cell: _Json) -> _Json:
    both = {"cell": f"{cell['variant']}/{cell['platform']}/{cell['python']}", "checked": _checked(cell)}
    earlier = cell.get("earlier_good")
    return (
        cell | both | {"offers": [offer | both for offer in cell["offers"]], "earlier_good": earlier and earlier | both}
    )


def _checked(cell: _Json) -> list[str]:
    """Format 0003 did not list the levels, and read no macOS libraries."""
    if "checked" in cell or cell["verdict"] in ("unknown", "retired"):
        return list(cell.get("checked", ()))
    has_libraries = cell["binaries"] == "read" and not cell["platform"].startswith("macos")
    return ["metadata", "libraries"] if has_libraries else ["metadata"]


def _reshape_memory(memory: sa.Table, scans: sa.Table) -> None:
    """Remember the levels that ran, and give what each check keeps for cells a section of its own."""
    connection, section = op.get_bind(), memory.c.section
    for scan in connection.execute(scans.select()).all():
        for cell in json.loads(zlib.decompress(scan.report))["cells"]:
            if levels := [level for level in cell["checked"] if level != "metadata"]:
                entry = {"watch": scan.watch, "section": "ran", "key": cell["cell"], "started_at": scan.scanned_at}
                connection.execute(memory.insert(), entry | {"value": _compact(levels)})
    connection.execute(memory.update().where(section == "cover").values(section="cell.cover"))
    for row in connection.execute(memory.select().where(section == "check_state")).mappings().all():
        same = {name: row[name] for name in ("watch", "key", "started_at", "ended_at")}
        for name, value in json.loads(row["value"]).items():
            connection.execute(memory.insert(), same | {"section": f"cell.{name}", "value": _compact(value)})
    connection.execute(memory.delete().where(section == "check_state"))
    for row in connection.execute(memory.select().where(section == "first_seen")).mappings().all():
        fingerprint, seen = json.loads(row["value"])
        if "T" not in seen:  # format 0003 kept only the day
            value = _compact([fingerprint, f"{seen}T23:59:59+00:00"])
            connection.execute(memory.update().where(memory.c.id == row["id"]).values(value=value))


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _queued_reading(row: sa.RowMapping) -> _Json:
    """Have it name one typed request and its files."""
    if row["task_name"] != "read":
        return {}
    job = row["args"]["job"]
    files = [*job["subjects"], *job["others"]]
    if job.get("finds_losses"):
        files.reverse()
    return {"args": {"job": {"watch": job["watch"], "request": _request(job), "files": files}}}


def _request(job: _Json) -> _Json:
    if job.get("query"):
        return {"kind": "importing", "query": job["query"]}
    if job.get("finds_losses"):
        return {"kind": "losses"}
    if job["algorithm"]:
        return {"kind": "digest", "algorithm": job["algorithm"]}
    return {"kind": "binaries", "whole": len(job["subjects"]), "imported": job.get("imported", [])}


def _stored_sources() -> Iterator[str]:
    connection = op.get_bind()
    for table in ("latest_scan", "night_report"):
        for packed in connection.scalars(sa.text(f"SELECT report FROM {table}").execution_options(yield_per=10)):
            for cell in json.loads(zlib.decompress(packed))["cells"]:
                yield from _SOURCE.findall(cell.get("command") or "")
    for key in connection.scalars(sa.text("SELECT key FROM remembered WHERE key LIKE 'serves http%'")):
        yield key.removeprefix("serves ")  # no command names the default index


def _cleaned(value: object) -> object:
    if isinstance(value, bytes):
        text = zlib.decompress(value).decode()
        return value if (cleaned := with_stand_ins(text)) == text else zlib.compress(cleaned.encode())
    if isinstance(value, dict | list):
        return json.loads(with_stand_ins(json.dumps(value)))
    return with_stand_ins(value) if isinstance(value, str) else value
