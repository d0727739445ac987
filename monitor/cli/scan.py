"""`scan`: judge, store, alert, print."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.completion import presets
from monitor.cli.options import Branch, ConfigPath, Format, NoAlerts, Now, ReportFormat, Verbose, WatchNames
from monitor.errors import UsageError

_NAMES_HELP = "A preset, or a requirement such as jax==0.4.23. Only its metadata is read, unless you add --inspect."


def scan(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help=_NAMES_HELP, autocompletion=presets)] = None,
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    now: Now = None,
    no_alerts: NoAlerts = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the alerts; store and send nothing.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Read only metadata; store and send nothing.")] = False,
    inspect: Annotated[bool, typer.Option("--inspect", help="Read imports and libraries in every cell.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also install and import each cell, in a sandbox.")] = False,
    branch: Branch = None,
    format: ReportFormat = Format.TEXT,
    verbose: Verbose = False,
) -> None:
    """Say what each install command gets, and whether it works."""
    from monitor.branch.history import open_history
    from monitor.cli.output.scans import show_reports
    from monitor.cli.scanning import ScanRun
    from monitor.config.load import named_config, presets_or_file
    from monitor.scan import Depth

    if quick and (inspect or smoke):
        raise UsageError(f"--quick reads only metadata, so it cannot go with {'--inspect' if inspect else '--smoke'}")
    config = named_config(names) if names and not config_path else presets_or_file(names, config_path)
    watches, keep, alerts = config.select(watch), not (dry_run or quick), not (no_alerts or quick or names)
    run = ScanRun(config, now, keep, alerts, Depth(quick or bool(names and not inspect), inspect, smoke))
    run.require_variables(watches)
    with open_history(config, branch, untouched=not keep) as history:
        reports, status = run.scan(history, watches, whole_file=not watch)
        show_reports(reports, format)
        if alerts and dry_run:
            from monitor.alerts.preview import preview

            would_send = preview(history.database, reports, config, whole_file=not watch)
            typer.echo(f"\n{would_send}", err=format is Format.JSON)
        elif alerts:
            history.deliver(now or datetime.now(UTC))
    raise typer.Exit(status)
