"""Mutes from the configuration file and from the database, and their effect on what is stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from sqlmodel import Session, col, select

from checks.model.policy import Mute
from checks.model.report import WatchReport
from checks.model.status import apply_mutes, mute_finding
from monitor.config import values
from monitor.config.settings import Config
from monitor.config.values import CellGlobs, Table, optional
from monitor.errors import NotFoundError, UsageError, explained
from monitor.history.queries import latest_reports
from monitor.history.tables import LARGEST_ID, MuteRow
from monitor.incident import Incident, IncidentState, with_timestamps
from monitor.text import printable, redact

LONGEST_MUTE = timedelta(days=36500)


def _one_line(value: Any, most: int) -> str:
    line = printable(redact(" ".join(values.text(value).split())))
    if not 0 < len(line) <= most:
        raise ValueError(f"must be 1 to {most} characters")
    return line


def person_name(value: Any) -> str:
    with explained(ValueError, UsageError, "by"):
        return _one_line(value, 100)


class MuteRequest(Table):
    check: Annotated[str, BeforeValidator(values.check)]
    watch: Annotated[str | None, optional(values.text)] = None
    package: Annotated[str | None, optional(lambda value: _one_line(value, 200).lower())] = None
    cells: Annotated[CellGlobs, Field(max_length=100)] = ()
    duration: Annotated[timedelta | None, optional(values.duration), Field(alias="for")] = None
    until: Annotated[date | None, optional(values.day)] = None  # the last day, in UTC
    reason: Annotated[str, BeforeValidator(lambda value: _one_line(value, 500))]
    by: str = "the API"

    @model_validator(mode="after")
    def _expires(self) -> Self:
        if (self.duration is None) == (self.until is None):
            raise ValueError("a mute must expire: give either for (as 2d) or until (as 2025-06-30)")
        return self


def parse_request(fields: Mapping[str, Any], prefix: str = "") -> MuteRequest:
    """Read a mute. Raises UsageError that names each field at fault, after `prefix`."""
    try:
        return MuteRequest.model_validate(fields)
    except ValidationError as error:
        faults = [
            (f"{prefix}{str(fault['loc'][0])[:40]}: " if fault["loc"] else "") + values.plain_message(fault)
            for fault in error.errors()
        ]
        raise UsageError("; ".join(faults[:5])) from None


@dataclass(frozen=True)
class MuteView(Mute):
    """A mute of either source. Only those in the database have an id, an author and times."""

    id: int | None = None
    active: bool = True
    by: str | None = None
    created_at: datetime | None = None
    expires_at: datetime | None = None
    removed_at: datetime | None = None

    def to_json(self) -> dict[str, Any]:
        source = "file" if self.id is None else "database"
        return with_timestamps(asdict(self)) | {"source": source, "until": self.until and self.until.isoformat()}


def add_mute(session: Session, config: Config, request: MuteRequest, now: datetime) -> MuteView:
    """Store a mute. Raises UsageError for a watch that does not exist, or an end that is not ahead."""
    length = request.duration or timedelta()
    if request.until:
        length = datetime.combine(request.until, time(), UTC) - now + timedelta(days=1)
    if not timedelta() < length <= LONGEST_MUTE:
        problem = "would be over already" if length <= timedelta() else "would last over 100 years"
        raise UsageError(f"{'until' if request.until else 'for'}: the mute {problem}")
    row = MuteRow(
        check=request.check,
        watch=config.select([request.watch])[0].name if request.watch else None,
        package=request.package,
        cells=list(map(printable, request.cells)),
        reason=request.reason,
        created_by=person_name(request.by),
        created_at=now,
        expires_at=now + length,
    )
    session.add(row)
    session.flush()
    return _view(row, now)


def remove_mute(session: Session, mute_id: int, now: datetime) -> MuteView:
    """End a mute in the database. Removing it again changes nothing."""
    row = session.get(MuteRow, mute_id) if 0 < mute_id <= LARGEST_ID else None
    if row is None:
        raise NotFoundError(f"there is no mute {mute_id}")
    row.removed_at = row.removed_at or now
    return _view(row, now)


def list_mutes(session: Session, config: Config, now: datetime, *, include_ended: bool = False) -> list[MuteView]:
    """List the database's mutes, newest first, then the file's."""
    query = select(MuteRow).order_by(col(MuteRow.id).desc())
    if not include_ended:
        query = query.where(MuteRow.expires_at > now, col(MuteRow.removed_at).is_(None))
    filed = (MuteView(**vars(mute), active=now.date() <= (mute.until or date.max)) for mute in config.mutes)
    stored = (_view(row, now) for row in session.exec(query))
    return [*stored, *(mute for mute in filed if mute.active or include_ended)]


def mutes_in_force(session: Session, config: Config, now: datetime, *, replay: bool = False) -> tuple[Mute, ...]:
    """List the mutes of both sources that hold at `now`.

    Only a `replay` of the past looks at when a mute was added or removed, so that the clocks of two machines need not
    agree for either to take effect at once.
    """
    held: Any = col(MuteRow.removed_at).is_(None)
    if replay:
        held = (col(MuteRow.created_at) <= now) & (held | (col(MuteRow.removed_at) > now))
    rows = session.exec(select(MuteRow).where(MuteRow.expires_at > now, held).order_by(col(MuteRow.id)))
    stored = (_view(row, now) for row in rows)
    return (*(mute for mute in config.mutes if mute.until is None or now.date() <= mute.until), *stored)


def current_reports(session: Session, config: Config, watches: Iterable[str], now: datetime) -> list[WatchReport]:
    """Read the watches' latest reports, with the mutes of `now` in place of those that their scans saw."""
    mutes = mutes_in_force(session, config, now)
    return [apply_mutes(report, mutes, now.date()) for report in latest_reports(session, watches)]


def with_mutes(incident: Incident, mutes: Sequence[Mute]) -> Incident:
    """Apply the mutes that are in force to a stored incident, which no scan may have done yet."""
    findings = tuple(mute_finding(incident.watch, finding, mutes, date.min) for finding in incident.findings)
    incident = replace(incident, findings=findings)
    if incident.closed_at or not findings:
        return incident
    return replace(incident, state=IncidentState.MUTED if is_muted(incident) else IncidentState.OPEN)


def is_muted(incident: Incident) -> bool:
    """Tell whether mutes cover all of an incident's findings, even if it has closed."""
    return bool(incident.findings) and all(finding.muted is not None for finding in incident.findings)


def _view(row: MuteRow, now: datetime) -> MuteView:
    same = {name: getattr(row, name) for name in MuteRow.model_fields.keys() - {"cells", "created_by"}}
    active = row.removed_at is None and now < row.expires_at
    return MuteView(**same, cells=tuple(row.cells), by=row.created_by, active=active)
