"""Reports, findings and checks' state in the shapes of their types, whichever earlier format wrote them."""

import json
import zlib
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_Json = dict[str, Any]

# Format 0003 stored findings without their level.
_OF_LIBRARIES = (
    "nccl-mismatch", "gpu-dropped", "no-gpu-code", "missing-library", "file-clash", "missing-symbol", "platform-floor",
)  # fmt: skip
_REMEMBERED = sa.table(
    "remembered",
    *map(sa.column, ("id", "watch", "section", "key", "value")),
    *(sa.column(name, sa.DateTime(timezone=True)) for name in ("started_at", "ended_at")),
)


def upgrade() -> None:
    _remember_levels_that_ran()
    _rewrite("latest_scan", ["watch"], sa.column("report", sa.LargeBinary), _packed_report)
    _rewrite("night_report", ["watch", "night"], sa.column("report", sa.LargeBinary), _packed_report)
    _rewrite("finding_span", ["id"], sa.column("finding", sa.JSON), _finding)
    _rewrite("incident", ["id"], sa.column("findings", sa.JSON), lambda findings: list(map(_finding, findings)))
    _split_states_of_cells()
    _add_times_first_seen()


def _rewrite(name: str, keys: list[str], column: sa.ColumnClause[Any], change: Callable[[Any], Any]) -> None:
    """Change one row at a time, since a year's reports are too large to hold at once."""
    connection, table = op.get_bind(), sa.table(name, *map(sa.column, keys), column)
    for row in connection.execute(sa.select(*(table.c[key] for key in keys))).all():
        this = [table.c[key] == value for key, value in zip(keys, row, strict=True)]
        changed = change(connection.scalar(sa.select(column).where(*this)))
        connection.execute(sa.update(table).where(*this).values({column.name: changed}))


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
    both = {"cell": _name(cell), "checked": _checked(cell)}
    earlier = cell.get("earlier_good")
    return (
        cell | both | {"offers": [offer | both for offer in cell["offers"]], "earlier_good": earlier and earlier | both}
    )


def _name(cell: _Json) -> str:
    return f"{cell['variant']}/{cell['platform']}/{cell['python']}"


def _checked(cell: _Json) -> list[str]:
    """Format 0003 did not list the levels, and read no macOS libraries."""
    if "checked" in cell or cell["verdict"] in ("unknown", "retired"):
        return list(cell.get("checked", ()))
    has_libraries = cell["binaries"] == "read" and not cell["platform"].startswith("macos")
    return ["metadata", "libraries"] if has_libraries else ["metadata"]


def _remember_levels_that_ran() -> None:
    connection = op.get_bind()
    time, packed = sa.column("scanned_at", sa.DateTime(timezone=True)), sa.column("report", sa.LargeBinary)
    for watch, started_at, report in connection.execute(
        sa.select(sa.table("latest_scan", sa.column("watch"), time, packed))
    ).all():
        for cell in json.loads(zlib.decompress(report))["cells"]:
            if levels := [level for level in _checked(cell) if level != "metadata"]:
                row = {"watch": watch, "section": "ran", "key": _name(cell), "started_at": started_at}
                connection.execute(sa.insert(_REMEMBERED).values(row | {"value": _compact(levels)}))


def _split_states_of_cells() -> None:
    """Give what each check keeps for cells a section of its own."""
    connection, section = op.get_bind(), _REMEMBERED.c.section
    connection.execute(sa.update(_REMEMBERED).where(section == "cover").values(section="cell.cover"))
    for row in connection.execute(sa.select(_REMEMBERED).where(section == "check_state")).mappings().all():
        same = {name: row[name] for name in ("watch", "key", "started_at", "ended_at")}
        for name, value in json.loads(row["value"]).items():
            connection.execute(sa.insert(_REMEMBERED), same | {"section": f"cell.{name}", "value": _compact(value)})
    connection.execute(sa.delete(_REMEMBERED).where(section == "check_state"))


def _add_times_first_seen() -> None:
    """Format 0003 kept only the day on which an undated file was first seen."""
    connection, columns = op.get_bind(), _REMEMBERED.c
    for number, value in connection.execute(
        sa.select(columns.id, columns.value).where(columns.section == "first_seen")
    ).all():
        fingerprint, seen = json.loads(value)
        if "T" not in seen:
            value = _compact([fingerprint, f"{seen}T23:59:59+00:00"])
            connection.execute(sa.update(_REMEMBERED).where(columns.id == number).values(value=value))


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
