"""`scan`: judge, store, alert, print."""

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.branch import Branch
from monitor.cli.completion import presets
from monitor.cli.cores import one_core
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, WatchNames, configuration, parsed
from monitor.errors import MonitorError, StorageError, UsageError

if TYPE_CHECKING:
    from checks.model.memory import Memory
    from checks.model.report import WatchReport
    from monitor.branch.history import History
    from monitor.config.settings import Config
    from monitor.config.watch import Watch
    from monitor.history.database import Database
    from monitor.jobs.smoke_job import SmokeLedger
    from monitor.scan import Depth

log = logging.getLogger(__name__)


def scan(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="A preset, or a requirement on your default index, such as jax==0.4.23. It needs no configuration, "
            "and only its metadata is read unless you add --inspect.",
            autocompletion=presets,
        ),
    ] = None,
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    now: Now = None,
    no_alerts: Annotated[bool, typer.Option("--no-alerts", help="Store the scan, and tell no one.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be sent; store and send nothing.")
    ] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Read only metadata; store and send nothing.")] = False,
    inspect: Annotated[bool, typer.Option("--inspect", help="Read imports and libraries in every cell.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also install and import each cell, in a sandbox.")] = False,
    branch: Branch = None,
    format: ReportFormat = Format.TEXT,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List all that was not checked, and log more.")
    ] = False,
) -> None:
    """Say what each install command gets, and whether it works."""
    from monitor.branch.history import open_history
    from monitor.cli.output.scans import show_reports
    from monitor.config.projects import named_config
    from monitor.config.values import moment
    from monitor.scan import Depth

    if verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    if quick and (inspect or smoke):
        raise UsageError(f"--quick reads only metadata, so it cannot go with {'--inspect' if inspect else '--smoke'}")
    config = named_config(names) if names and not config_path else configuration(names, config_path)
    watches, clock = list(map(_named_apart, config.select(watch))), parsed("--now", moment, now)
    keep, alerts = not (dry_run or quick), not (no_alerts or quick or names)
    depth = Depth(quick or bool(names and not inspect), inspect, smoke)
    with open_history(config, branch, untouched=not keep) as history:
        reports, status = run_scans(
            history, config, watches, now=clock, keep=keep, alerts=alerts, whole_file=not watch, depth=depth
        )
        show_reports(reports, format)
        if alerts and dry_run:
            from monitor.alerts.preview import preview

            would_send = preview(history.database, reports, config, whole_file=not watch)
            typer.echo(f"\n{would_send}", err=format is Format.JSON)
        elif alerts:
            history.deliver(clock or datetime.now(UTC))
    raise typer.Exit(status)


def run_scans(
    history: "History",
    config: "Config",
    watches: "Sequence[Watch]",
    *,
    now: datetime | None,
    keep: bool = True,
    alerts: bool = True,
    whole_file: bool = False,
    depth: "Depth | None" = None,
    amend: "Callable[[Memory], Memory]" = lambda memory: memory,
    smoke: "SmokeLedger | None" = None,
) -> "tuple[list[WatchReport], int]":
    """Scan and store each watch, and return the reports with the exit status. The caller delivers the alerts.

    With `whole_file`, the incidents of watches that have left the configuration are closed.
    """
    from monitor.alerts.tracking import close_removed_watches
    from monitor.cli.progress import progress_bars
    from monitor.config.watch import RECEIVER_TABLES
    from monitor.scan import AS_CONFIGURED, NotStored, Scanner

    depth = depth or AS_CONFIGURED
    for watch in watches:
        for settings in (watch, *(config.receivers(watch) if alerts and keep else ())):
            settings.require_variables(*RECEIVER_TABLES)

    def scan_all(database: "Database") -> "tuple[list[WatchReport], int]":
        reports: list[WatchReport] = []
        failed = False
        with progress_bars() as progress, Scanner(config, database, progress=progress, smoke=smoke) as scanner:
            for watch in watches:
                try:
                    with _tuned_for(depth.applied(watch)):
                        report = scanner.scan(watch, now=now, keep=keep, alerts=alerts, depth=depth, amend=amend)
                    reports += [report] if report else []
                except UsageError:
                    raise
                except MonitorError as error:
                    log.error("%s", error)
                    reports += [error.report] if isinstance(error, NotStored) else []
                    failed = True
        if keep and alerts and whole_file:
            try:
                with database.write() as session:
                    close_removed_watches(session, config, now or datetime.now(UTC))
            except StorageError as error:
                log.error("alerts wait for the next scan: %s", error)
        return reports, exit_status(reports) or (3 if failed else 0)

    return history.change(scan_all) if keep else scan_all(history.database)


def _named_apart(watch: "Watch") -> "Watch":
    """Name `jax==0.4.23` in full, so that it shares no history with `jax`."""
    from monitor.config.projects import ProjectWatch

    return watch.model_copy(update={"name": watch.install[0]}) if isinstance(watch, ProjectWatch) else watch


def _tuned_for(watch: "Watch") -> AbstractContextManager[object]:
    if watch.inspect or watch.smoke or watch.verify_hashes:
        gc.enable()  # or every cell's libraries would stay in memory
        return nullcontext()
    return one_core() if watch.kind == "pip" else nullcontext()


def exit_status(reports: "Sequence[WatchReport]") -> int:
    from checks.context.check import Trait
    from checks.engine.registry import has_trait

    findings = [finding for report in reports for finding in report.findings if finding.muted is None]
    if any(finding.is_error for finding in findings):
        return 1
    return 3 if any(has_trait(finding.check, Trait.OUTAGE) for finding in findings) else 0
