"""`incidents`, `ack` and `mute`. They work on the database, so a running `serve` needs no restart."""

import getpass
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from monitor.cli import completion
from monitor.cli.branch import Branch
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, WatchNames, parsed

if TYPE_CHECKING:
    from sqlmodel import Session

    from checks.model.report import WatchReport
    from monitor.alerts.mutes import MuteView
    from monitor.alerts.queries import IncidentView
    from monitor.config.settings import Config
    from monitor.history.database import Database

_Answer = TypeVar("_Answer")

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does this.  [default: your login]")]

mute = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Keep a known fault out of alerts for a time.")


def incidents(
    config: ConfigPath = None,
    watch: WatchNames = None,
    include_closed: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
    branch: Branch = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """List the open incidents, newest first."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import known_watches, list_incidents
    from monitor.cli.output import oncall

    with _reading(config, branch, now) as (session, settings, clock):
        names = [chosen.name for chosen in settings.select(watch)] if watch else known_watches(session, settings)
        mutes = mutes_in_force(session, settings, clock)
        found = list_incidents(session, watches=names, open_only=not include_closed, limit=None, mutes=mutes)
    listing = {"items": [incident.to_json() for incident in found], "total": len(found), "next": None}
    _print(format, listing, oncall.incidents(found, clock, format, include_closed=include_closed))


def ack(
    incident_id: Annotated[int, typer.Argument(metavar="ID", help="As `incidents` lists it.")],
    by: By = None,
    config: ConfigPath = None,
    branch: Branch = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Say that someone has an incident. Its threads are told once, and its reminders stop."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import get_incident
    from monitor.alerts.tracking import acknowledge
    from monitor.cli.output import oncall

    def work(session: "Session", settings: "Config", clock: datetime) -> "tuple[bool, IncidentView | None]":
        is_new = acknowledge(session, incident_id, _login() if by is None else by, clock)
        return is_new, get_incident(session, incident_id, mutes_in_force(session, settings, clock))

    is_new, incident = _change(config, branch, now, work)
    assert incident
    _print(format, incident.to_json(), oncall.acknowledged(incident, format, is_new=is_new))


@mute.command()
def add(
    check: Annotated[str, typer.Option(metavar="NAME", help="The check to mute.", autocompletion=completion.checks)],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why; reports and pages show it.")],
    duration: Annotated[str | None, typer.Option("--for", metavar="TIME", help="How long, as 12h or 2d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="Or its last day, in UTC.")] = None,
    watch: Annotated[str | None, typer.Option(metavar="NAME", help="Only in this watch.")] = None,
    package: Annotated[str | None, typer.Option(metavar="GLOB", help="Only for this package.")] = None,
    cells: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only in these cells, as cu124/*/*; may be repeated.")
    ] = None,
    by: By = None,
    config: ConfigPath = None,
    branch: Branch = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Add a mute. It holds at once, and always expires."""
    from monitor.alerts.mutes import add_mute, current_reports, parse_request
    from monitor.cli.output import oncall

    scope = {"check": check, "watch": watch, "package": package, "cells": cells or []}
    terms = {"for": duration, "until": until, "reason": reason, "by": _login() if by is None else by}
    request = parse_request(scope | terms, prefix="--")

    def work(session: "Session", settings: "Config", clock: datetime) -> "tuple[MuteView, list[WatchReport]]":
        added = add_mute(session, settings, request, clock)
        return added, current_reports(session, settings, [known.name for known in settings.watch], clock)

    added, reports = _change(config, branch, now, work)
    _print(format, added.to_json(), oncall.mute_added(added, reports, format))


@mute.command("list")
def list_(
    config: ConfigPath = None,
    include_ended: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
    branch: Branch = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """List the mutes in force, from the database and from the file."""
    from monitor.alerts.mutes import list_mutes
    from monitor.cli.output import oncall

    with _reading(config, branch, now) as (session, settings, clock):
        found = list_mutes(session, settings, clock, include_ended=include_ended)
    _print(format, {"items": [view.to_json() for view in found]}, oncall.mutes(found, format))


@mute.command()
def remove(
    mute_id: Annotated[int, typer.Argument(metavar="ID", help="As `mute list` lists it.")],
    config: ConfigPath = None,
    branch: Branch = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """End a mute. If its fault is still there, the next scans alert."""
    from monitor.alerts.mutes import remove_mute
    from monitor.cli.output import oncall

    removed = _change(config, branch, now, lambda session, _, clock: remove_mute(session, mute_id, clock))
    _print(format, removed.to_json(), oncall.mutes([removed], format))


@contextmanager
def _reading(path: Path | None, branch: str | None, now: str | None) -> Iterator[tuple["Session", "Config", datetime]]:
    from monitor.branch.history import open_history

    config, clock = _config_and_clock(path, now)
    with open_history(config, branch, untouched=True) as history, history.database.read() as session:
        yield session, config, clock


def _change(
    path: Path | None, branch: str | None, now: str | None, work: "Callable[[Session, Config, datetime], _Answer]"
) -> _Answer:
    from monitor.branch.history import open_history

    def in_transaction(database: "Database") -> _Answer:
        with database.write() as session:
            return work(session, config, clock)

    config, clock = _config_and_clock(path, now)
    with open_history(config, branch) as history:
        return history.change(in_transaction)


def _config_and_clock(path: Path | None, now: str | None) -> tuple["Config", datetime]:
    from monitor.config.load import load_config
    from monitor.config.values import moment

    return load_config(path), parsed("--now", moment, now) or datetime.now(UTC)


def _login() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "the command line"


def _print(format: Format, data: dict[str, Any], lines: Iterable[str]) -> None:
    from monitor.cli.output import terminal

    terminal.show([json.dumps(data)] if format is Format.JSON else lines)
