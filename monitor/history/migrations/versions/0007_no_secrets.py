"""Stand-ins in place of the secrets that earlier formats kept in sources' addresses."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from monitor.secrets import protect, with_stand_ins

revision = "0007"
down_revision = "0006"

_TABLES = (
    "latest_scan", "night_report", "finding_span", "remembered", "alert_watch", "incident", "incident_event",
    "alert_thread", "outbox",
)  # fmt: skip
_SOURCE = re.compile(r"""(?:--index-url|--extra-index-url|--find-links|-c) ["']?(https?://[^\s"']+)""")


def upgrade() -> None:
    connection = op.get_bind()
    for address in set(_stored_sources()):  # also those that the configuration no longer has
        with suppress(ValueError):
            protect(address)
    changed = [_clean(sa.Table(name, sa.MetaData(), autoload_with=connection)) for name in _TABLES]
    if sa.inspect(connection).has_table("procrastinate_jobs"):
        columns = sa.Column("id", sa.BigInteger, primary_key=True), sa.Column("args", sa.JSON)
        changed.append(_clean(sa.Table("procrastinate_jobs", sa.MetaData(), *columns)))
    if any(changed):
        op.execute("DELETE FROM file_fact")  # a cache, whose entries may quote addresses


def _stored_sources() -> Iterator[str]:
    connection = op.get_bind()
    for table in ("latest_scan", "night_report"):
        for packed in connection.scalars(sa.text(f"SELECT report FROM {table}").execution_options(yield_per=10)):
            for cell in json.loads(zlib.decompress(packed))["cells"]:
                yield from _SOURCE.findall(cell.get("command") or "")
    for key in connection.scalars(sa.text("SELECT key FROM remembered WHERE key LIKE 'serves http%'")):
        yield key.removeprefix("serves ")  # no command names the default index


def _clean(table: sa.Table) -> bool:
    """Clean one row at a time, since a year's reports are too large to hold at once. Tell whether any changed."""
    connection, keys, changed = op.get_bind(), list(table.primary_key), False
    columns = [column for column in table.c if isinstance(column.type, sa.String | sa.JSON | sa.LargeBinary)]
    for key in connection.execute(sa.select(*keys)).all():
        this = [column == value for column, value in zip(keys, key, strict=True)]
        row = connection.execute(sa.select(*columns).where(*this)).one()._mapping
        if new := {name: cleaned for name, value in row.items() if (cleaned := _cleaned(value)) != value}:
            connection.execute(sa.update(table).where(*this).values(new))
            changed = True
    return changed


def _cleaned(value: Any) -> Any:
    if isinstance(value, bytes):
        text = zlib.decompress(value).decode()
        return value if (cleaned := with_stand_ins(text)) == text else zlib.compress(cleaned.encode())
    if isinstance(value, str):
        return with_stand_ins(value)
    return json.loads(with_stand_ins(json.dumps(value)))
