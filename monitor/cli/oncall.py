"""`incidents`, `ack` and `mute`. They work on the database, so a running `serve` needs no restart."""

import getpass
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, WatchNames, parsed

if TYPE_CHECKING:
    from sqlmodel import Session

    from monitor.config.settings import Config

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does this.  [default: your login]")]

mute = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Keep a known fault out of alerts for a time.")


def incidents(
    config: ConfigPath = None,
    watch: WatchNames = None,
    include_closed: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """List the open incidents, newest first."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import known_watches, list_incidents
    from monitor.cli.output import oncall

    with _opened(config, now) as (session, settings, clock):
        names = [chosen.name for chosen in settings.select(watch)] if watch else known_watches(session, settings)
        mutes = mutes_in_force(session, settings, clock)
        found = list_incidents(session, watches=names, open_only=not include_closed, limit=None, mutes=mutes)
    listing = {"items": [incident.to_json() for incident in found], "total": len(found), "next": None}
    _print(format, listing, oncall.incidents(found, clock, format, include_closed=include_closed))


def ack(
    incident_id: Annotated[int, typer.Argument(metavar="ID", help="As `incidents` lists it.")],
    by: By = None,
    config: ConfigPath = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Say that someone has an incident. Its threads are told once, and its reminders stop."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import get_incident
    from monitor.alerts.tracking import acknowledge
    from monitor.cli.output import oncall

    with _opened(config, now, writing=True) as (session, settings, clock):
        is_new = acknowledge(session, incident_id, _login() if by is None else by, clock)
        incident = get_incident(session, incident_id, mutes_in_force(session, settings, clock))
    assert incident
    _print(format, incident.to_json(), oncall.acknowledged(incident, format, is_new=is_new))


@mute.command()
def add(
    check: Annotated[str, typer.Option(metavar="NAME", help="The check to mute.")],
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
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Add a mute. It holds at once, and always expires."""
    from monitor.alerts.mutes import add_mute, current_reports, parse_request
    from monitor.cli.output import oncall

    scope = {"check": check, "watch": watch, "package": package, "cells": cells or []}
    terms = {"for": duration, "until": until, "reason": reason, "by": _login() if by is None else by}
    request = parse_request(scope | terms, prefix="--")
    with _opened(config, now, writing=True) as (session, settings, clock):
        added = add_mute(session, settings, request, clock)
        reports = current_reports(session, settings, [known.name for known in settings.watch], clock)
    _print(format, added.to_json(), oncall.mute_added(added, reports, format))


@mute.command("list")
def list_(
    config: ConfigPath = None,
    include_ended: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """List the mutes in force, from the database and from the file."""
    from monitor.alerts.mutes import list_mutes
    from monitor.cli.output import oncall

    with _opened(config, now) as (session, settings, clock):
        found = list_mutes(session, settings, clock, include_ended=include_ended)
    _print(format, {"items": [view.to_json() for view in found]}, oncall.mutes(found, format))


@mute.command()
def remove(
    mute_id: Annotated[int, typer.Argument(metavar="ID", help="As `mute list` lists it.")],
    config: ConfigPath = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """End a mute. If its fault is still there, the next scans alert."""
    from monitor.alerts.mutes import remove_mute
    from monitor.cli.output import oncall

    with _opened(config, now, writing=True) as (session, _, clock):
        removed = remove_mute(session, mute_id, clock)
    _print(format, removed.to_json(), oncall.mutes([removed], format))


@contextmanager
def _opened(
    path: Path | None, now: str | None, *, writing: bool = False
) -> Iterator[tuple["Session", "Config", datetime]]:
    """Read the configuration and the clock, and begin a transaction."""
    from monitor.config.load import load_config
    from monitor.config.values import moment
    from monitor.history.database import Database

    config, clock = load_config(path), parsed("--now", moment, now) or datetime.now(UTC)
    with (
        Database(config.database.get_secret_value(), untouched=not writing) as database,
        database.write() if writing else database.read() as session,
    ):
        yield session, config, clock


def _login() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "the command line"


def _print(format: Format, data: dict[str, Any], lines: Iterable[str]) -> None:
    from monitor.cli.output import terminal

    terminal.show([json.dumps(data)] if format is Format.JSON else lines)
