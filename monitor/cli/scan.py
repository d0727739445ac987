"""`scan`: judge, store, alert, print."""

import gc
import json
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.cores import one_core
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, WatchNames, configuration, parsed
from monitor.errors import MonitorError, StorageError, UsageError

if TYPE_CHECKING:
    from checks.model.report import WatchReport

log = logging.getLogger(__name__)


def scan(
    presets: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET]...", help="Shipped watches, which need no configuration.")
    ] = None,
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    now: Now = None,
    no_alerts: Annotated[bool, typer.Option("--no-alerts", help="Store the scan, and tell no one.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be sent; store and send nothing.")
    ] = False,
    inspect: Annotated[
        bool, typer.Option("--inspect", help="Also check imports and libraries, in every cell.")
    ] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also install and import each cell, in a sandbox.")] = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Say what each install command gets, and why."""
    from monitor.cli.progress import progress_bars
    from monitor.config.values import moment
    from monitor.history.database import Database
    from monitor.scan import NotStored, Scanner

    config, clock = configuration(presets, config_path), parsed("--now", moment, now)
    turned_on = {key: ("*",) for key, flag in (("inspect", inspect), ("smoke", smoke)) if flag}
    watches = [selected.model_copy(update=turned_on) for selected in config.select(watch)]
    reports: list[WatchReport] = []
    alerts, failed = not (no_alerts or presets), False
    with Database(config.database.get_secret_value(), untouched=dry_run) as database:
        with progress_bars() as progress, Scanner(config, database, progress=progress) as scanner:
            for selected in watches:
                if reads_files := bool(selected.inspect or selected.smoke or selected.verify_hashes):
                    gc.enable()  # or every cell's libraries would stay in memory
                try:
                    with one_core() if selected.kind == "pip" and not reads_files else nullcontext():
                        reports += filter(None, [scanner.scan(selected, now=clock, keep=not dry_run, alerts=alerts)])
                except UsageError:
                    raise
                except MonitorError as error:
                    log.error("%s", error)
                    reports += [error.report] if isinstance(error, NotStored) else []
                    failed = True
        _print(reports, format)
        if dry_run and alerts:
            from monitor.alerts.preview import preview

            typer.echo(f"\n{preview(database, reports, config, whole_file=not watch)}", err=format is Format.JSON)
        elif alerts:
            from monitor.alerts.delivery import deliver
            from monitor.alerts.tracking import close_removed_watches

            try:
                if not watch:
                    with database.write() as session:
                        close_removed_watches(session, config, clock or datetime.now(UTC))
                for failure in deliver(database, config, clock or datetime.now(UTC)):
                    log.warning("%s", failure)
            except StorageError as error:
                log.error("alerts wait for the next scan: %s", error)
    raise typer.Exit(_status(reports) or (3 if failed else 0))


def _status(reports: "Sequence[WatchReport]") -> int:
    from checks.model.finding import UNREACHABLE

    findings = [finding for report in reports for finding in report.findings if finding.muted is None]
    if any(finding.is_error for finding in findings):
        return 1
    return 3 if any(finding.check == UNREACHABLE for finding in findings) else 0


def _print(reports: "Sequence[WatchReport]", format: Format) -> None:
    from checks.model.report import report_json
    from monitor.cli.output import scans, terminal

    if format is Format.JSON:
        terminal.show([json.dumps(report_json(reports))])
        return
    for number, report in enumerate(reports):
        terminal.show([""] * bool(number))
        terminal.show(scans.as_text(report) if format is Format.TEXT else scans.as_markdown(report))
