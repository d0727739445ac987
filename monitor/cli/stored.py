"""The commands that show or change what is stored, and `alerts test`. A running `serve` needs no restart for them."""

import gc
import getpass
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli import options
from monitor.cli.options import Several, argument, offer_checks, option, with_option_group
from monitor.cli.terminal import show_as
from monitor.errors import UsageError
from monitor.text import printable, redact

Presets = Annotated[Several, argument("[PRESET]...", "Presets that were scanned.")]
if TYPE_CHECKING:
    from monitor.cli.desk import Answer, Desk
    from monitor.history.database import Database

By = Annotated[str | None, option("--by NAME", "Who does this.  [default: your login]")]
All = Annotated[bool, option("--all", "Also those that have ended.")]

mute = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Keep a known fault out of alerts for a time.")
alerts = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Try out the receivers of alerts.")


def history(
    presets: Presets = None,
    config_path: options.ConfigPath = None,
    watch: options.WatchNames = None,
    cells: Annotated[Several, option("--cell GLOB", "As 'cu126/linux-*/*'.", "cell_glob")] = None,
    check: Annotated[str | None, option("--check NAME", "Only findings of this check.", "check")] = None,
    package: Annotated[str | None, option("--package NAME", "Only findings on this one.", "package")] = None,
    since: Annotated[date | None, option("--since DATE", "[default: what fits; in JSON, all]", "day")] = None,
    until: Annotated[date | None, option("--until DATE", "[default: the last scan's night]", "day")] = None,
    branch: options.Branch = None,
    format: Annotated[Literal["text", "json"], option("--format", "How to print it.")] = "text",
) -> None:
    """Show cells by night, and findings with their start and end."""
    from checks.model.report import SCHEMA
    from monitor.branch.history import open_history
    from monitor.cli.output import past
    from monitor.config.load import DEFAULT_PATH, presets_or_file
    from monitor.config.settings import Config
    from monitor.history import queries
    from monitor.history.calendar import Calendar, Extract, is_nightly, last_night

    if since and until and since > until:
        raise UsageError(f"--since: {since} is after --until {until}")
    extracts = []
    config = presets_or_file(presets, config_path) if presets or config_path or DEFAULT_PATH.exists() else Config()
    nightly = {chosen.name: is_nightly(chosen) for chosen in config.select(watch)} if config.watch else {}
    with open_history(config, branch, untouched=True) as stored, stored.database.read() as session:
        for report in queries.latest_reports(session, list(nightly) or watch or queries.watch_names(session)):
            end = min(until or date.max, last_night(report))
            start = date.min if format == "json" else end - timedelta(past.nights_that_fit(report) - 1)
            period = since or start, end
            calendar = Calendar.read(session, report, nightly.get(report.name, True), *period)
            extracts.append(Extract.read(session, calendar, period, cells or (), check=check, package=package))
    lines = past.as_text(extracts) if extracts else ["There is no history yet; `nightly-monitor scan` starts it."]
    show_as(format, {"schema": SCHEMA, "watches": [one.to_json() for one in extracts]}, lines)


def export(
    folder: Annotated[Path, argument("DIR", "A new or empty folder, or an earlier export.")],
    presets: Presets = None,
    config_path: options.ConfigPath = None,
) -> None:
    """Write the dashboard as static files, from the stored scans."""
    from checks.model.wording import count
    from monitor.config.load import presets_or_file
    from monitor.history.database import Database
    from monitor.web.export import export_site
    from monitor.web.site import Site

    gc.enable()
    config = presets_or_file(presets, config_path)
    # The default of `every` is the pace of `serve`. A job that exports may well run once a day.
    pace = None if any("every" in watch.model_fields_set for watch in config.watch) else timedelta(days=1)
    with Database(config.database.get_secret_value()) as database:
        written = export_site(Site(config, database, scanned_every=pace), folder)
    typer.echo(f"Wrote {count(written, 'new or changed file')}; start at {folder / 'index.html'}")


@dataclass(frozen=True)
class OnCallOptions:
    config_path: options.ConfigPath = None
    branch: options.Branch = None
    now: options.Now = None
    format: options.ReportFormat = "text"

    def run(self, work: "Callable[[Desk], Answer]", *, writes: bool) -> None:
        """In a branch, work that writes is done again if another run pushed in the meantime."""
        from monitor.branch.history import open_history
        from monitor.cli.desk import Desk
        from monitor.config.load import load_config

        def in_session(database: "Database") -> "Answer":
            with database.write() if writes else database.read() as session:
                return work(Desk(session, config, now, self.format))

        config, now = load_config(self.config_path), self.now or datetime.now(UTC)
        with open_history(config, self.branch, untouched=not writes) as history:
            show_as(self.format, *(history.change(in_session) if writes else in_session(history.database)))


@with_option_group
def incidents(asked: OnCallOptions, watch: options.WatchNames = None, include_closed: All = False) -> None:
    """List the open incidents, newest first."""
    asked.run(lambda desk: desk.incidents(watch, include_closed), writes=False)


@with_option_group
def ack(
    asked: OnCallOptions, incident_id: Annotated[int, argument("ID", "As `incidents` lists it.")], by: By = None
) -> None:
    """Say that someone has an incident. Its threads are told once, and its reminders stop."""
    asked.run(lambda desk: desk.ack(incident_id, _name(by)), writes=True)


@mute.command()
@with_option_group
def add(
    asked: OnCallOptions,
    check: Annotated[str, option("--check NAME", "The check to mute.", offer=offer_checks)],
    reason: Annotated[str, option("--reason TEXT", "Why; reports and pages show it.")],
    duration: Annotated[str | None, option("--for TIME", "How long, as 12h or 2d.")] = None,
    until: Annotated[str | None, option("--until DAY", "Or its last day, in UTC.")] = None,
    watch: Annotated[str | None, option("--watch NAME", "Only in this watch.")] = None,
    package: Annotated[str | None, option("--package GLOB", "Only for this package.")] = None,
    cells: Annotated[Several, option("--cells GLOB", "As cu124/*/*; may be repeated.")] = None,
    by: By = None,
) -> None:
    """Add a mute. It holds at once, and always expires."""
    from monitor.alerts.mutes import parse_request

    scope = {"check": check, "watch": watch, "package": package, "cells": cells or []}
    request = parse_request(scope | {"for": duration, "until": until, "reason": reason, "by": _name(by)}, prefix="--")
    asked.run(lambda desk: desk.add_mute(request), writes=True)


@mute.command("list")
@with_option_group
def list_(asked: OnCallOptions, include_ended: All = False) -> None:
    """List the mutes in force, from the database and from the file."""
    asked.run(lambda desk: desk.list_mutes(include_ended), writes=False)


@mute.command()
@with_option_group
def remove(asked: OnCallOptions, mute_id: Annotated[int, argument("ID", "As `mute list` lists it.")]) -> None:
    """End a mute. If its fault is still there, the next scans alert."""
    asked.run(lambda desk: desk.remove_mute(mute_id), writes=True)


@alerts.command()
def test(
    config_path: options.ConfigPath = None,
    watch: options.WatchNames = None,
    send: Annotated[bool, option("--send", "Also send a test to each receiver.")] = False,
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
