"""`incidents`, `ack`, `mute` and `alerts test`. They work on the database, so a running `serve` needs no restart."""

import getpass
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from monitor.cli import completion
from monitor.cli.options import Branch, ConfigPath, Format, Now, ReportFormat, WatchNames, with_option_group
from monitor.errors import UsageError
from monitor.text import printable, redact

if TYPE_CHECKING:
    from sqlmodel import Session

    from monitor.config.settings import Config
    from monitor.history.database import Database

T = TypeVar("T")

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does this.  [default: your login]")]
All = Annotated[bool, typer.Option("--all", help="Also those that have ended.")]

mute = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Keep a known fault out of alerts for a time.")
alerts = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Try out the receivers of alerts.")


@dataclass(frozen=True)
class OnCallOptions:
    config_path: ConfigPath = None
    branch: Branch = None
    now: Now = None
    format: ReportFormat = Format.TEXT

    def transact(self, work: "Callable[[Session, Config, datetime], T]", *, writes: bool) -> T:
        """In a branch, work that writes is done again if another run pushed in the meantime."""
        from monitor.branch.history import open_history
        from monitor.config.load import load_config

        def in_session(database: "Database") -> T:
            with database.write() if writes else database.read() as session:
                return work(session, config, now)

        config, now = load_config(self.config_path), self.now or datetime.now(UTC)
        with open_history(config, self.branch, untouched=not writes) as history:
            return history.change(in_session) if writes else in_session(history.database)


@with_option_group
def incidents(options: OnCallOptions, watch: WatchNames = None, include_closed: All = False) -> None:
    """List the open incidents, newest first."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import known_watches, list_incidents
    from monitor.cli.output.oncall import show_incidents

    def work(session: "Session", config: "Config", now: datetime) -> None:
        names = [chosen.name for chosen in config.select(watch)] if watch else known_watches(session, config)
        mutes = mutes_in_force(session, config, now)
        found = list_incidents(session, watches=names, open_only=not include_closed, limit=None, mutes=mutes)
        show_incidents(found, now, options.format, include_closed)

    options.transact(work, writes=False)


@with_option_group
def ack(
    options: OnCallOptions,
    incident_id: Annotated[int, typer.Argument(metavar="ID", help="As `incidents` lists it.")],
    by: By = None,
) -> None:
    """Say that someone has an incident. Its threads are told once, and its reminders stop."""
    from monitor.alerts.mutes import mutes_in_force
    from monitor.alerts.queries import IncidentView, get_incident
    from monitor.alerts.tracking import acknowledge
    from monitor.cli.output.oncall import show_ack

    def work(session: "Session", config: "Config", now: datetime) -> tuple[IncidentView | None, bool]:
        is_new = acknowledge(session, incident_id, _name(by), now)
        return get_incident(session, incident_id, mutes_in_force(session, config, now)), is_new

    show_ack(*options.transact(work, writes=True), options.format)


@mute.command()
@with_option_group
def add(
    options: OnCallOptions,
    check: Annotated[str, typer.Option(metavar="NAME", help="The check to mute.", autocompletion=completion.checks)],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why; reports and pages show it.")],
    duration: Annotated[str | None, typer.Option("--for", metavar="TIME", help="How long, as 12h or 2d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="Or its last day, in UTC.")] = None,
    watch: Annotated[str | None, typer.Option(metavar="NAME", help="Only in this watch.")] = None,
    package: Annotated[str | None, typer.Option(metavar="GLOB", help="Only for this package.")] = None,
    cells: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="As cu124/*/*; may be repeated.")] = None,
    by: By = None,
) -> None:
    """Add a mute. It holds at once, and always expires."""
    from checks.model.report import WatchReport
    from monitor.alerts.mutes import MuteView, add_mute, current_reports, parse_request
    from monitor.cli.output.oncall import show_mute

    scope = {"check": check, "watch": watch, "package": package, "cells": cells or []}
    request = parse_request(scope | {"for": duration, "until": until, "reason": reason, "by": _name(by)}, prefix="--")

    def work(session: "Session", config: "Config", now: datetime) -> tuple[MuteView, list[WatchReport]]:
        added = add_mute(session, config, request, now)
        return added, current_reports(session, config, [known.name for known in config.watch], now)

    show_mute(*options.transact(work, writes=True), options.format)


@mute.command("list")
@with_option_group
def list_(options: OnCallOptions, include_ended: All = False) -> None:
    """List the mutes in force, from the database and from the file."""
    from monitor.alerts.mutes import list_mutes
    from monitor.cli.output.oncall import show_mutes

    show_mutes(options.transact(partial(list_mutes, include_ended=include_ended), writes=False), options.format)


@mute.command()
@with_option_group
def remove(
    options: OnCallOptions, mute_id: Annotated[int, typer.Argument(metavar="ID", help="As `mute list` lists it.")]
) -> None:
    """End a mute. If its fault is still there, the next scans alert."""
    from monitor.alerts.mutes import remove_mute
    from monitor.cli.output.oncall import show_mute

    removed = options.transact(lambda session, _, now: remove_mute(session, mute_id, now), writes=True)
    show_mute(removed, None, options.format)


@alerts.command()
def test(
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    send: Annotated[bool, typer.Option("--send", help="Also send a test to each receiver.")] = False,
) -> None:
    """Check each receiver's credentials and permissions, and say what is lacking.

    Exit status: 0 nothing stands in the way of alerts, 1 something does, 2 bad configuration or no receiver.
    """
    from monitor.config.load import load_config
    from monitor.receivers.interface import probe

    config, failed = load_config(config_path), False
    serving = {chosen.name: config.receivers(chosen) for chosen in config.select(watch)}
    if not any(serving.values()):
        raise UsageError("there is no one to alert: add a [github], [slack] or [[receiver]] table")
    for receiver in dict.fromkeys(chain(*serving.values())):
        names = (name for name in serving if receiver in serving[name])
        typer.echo(printable(f"{receiver.label}, for {', '.join(names)}"))
        for outcome, text in probe(receiver, send=send):
            typer.echo(printable(redact(f"  {outcome:6}  {text}")))
            failed |= outcome == "failed"
    raise typer.Exit(int(failed))


def _name(given: str | None) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser() if given is None else given
    return "the command line"
