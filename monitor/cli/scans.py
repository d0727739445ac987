"""`scan`, `pin` and `gate`, which judge a watch's cells and print its report."""

import gc
import signal
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.options import Several, argument, offer_presets, option
from monitor.cli.terminal import paint, progress_bars, safe, show, tell
from monitor.errors import UsageError
from monitor.text import code_span

_PULL_REQUEST_HELP = "On GitHub Actions: open or update one with the moved pin."
_NAMES_HELP = "A preset, or a requirement such as jax==0.4.23. Only its metadata is read, unless you add --inspect."


def scan(
    names: Annotated[Several, argument("NAME", _NAMES_HELP, offer_presets)] = None,
    config_path: options.ConfigPath = None,
    watch: options.WatchNames = None,
    now: options.Now = None,
    no_alerts: options.NoAlerts = False,
    dry_run: Annotated[bool, option("--dry-run", "Print the alerts; store and send nothing.")] = False,
    quick: Annotated[bool, option("--quick", "Read only metadata; store and send nothing.")] = False,
    inspect: Annotated[bool, option("--inspect", "Read imports and libraries in every cell.")] = False,
    smoke: Annotated[bool, option("--smoke", "Also install and import each cell, in a sandbox.")] = False,
    branch: options.Branch = None,
    format: options.ReportFormat = "text",
    verbose: options.Verbose = False,
) -> None:
    """Say what each install command gets, and whether it works."""
    from monitor.cli.output.reports import show_reports
    from monitor.cli.scanning import ScanRun
    from monitor.config.load import named_config, presets_or_file
    from monitor.scan import Depth

    if quick and (inspect or smoke):
        raise UsageError(f"--quick reads only metadata, so it cannot go with {'--inspect' if inspect else '--smoke'}")
    config = named_config(names) if names and not config_path else presets_or_file(names, config_path)
    watches, keep, alerts = config.select(watch), not (dry_run or quick), not (no_alerts or quick or names)
    run = ScanRun(config, now, keep, alerts, Depth(quick or bool(names and not inspect), inspect, smoke))
    with run.history(watches, branch) as history:
        reports, status = run.scan(history, watches, whole_file=not watch)
        show_reports(reports, format)
        if alerts and dry_run:
            from monitor.alerts.preview import preview

            would_send = preview(history.database, reports, config, whole_file=not watch)
            typer.echo(f"\n{would_send}", err=format == "json")
    raise typer.Exit(status)


def pin(
    config_path: options.ConfigPath = None,
    watch: options.WatchNames = None,
    now: options.Now = None,
    no_alerts: options.NoAlerts = False,
    variant: options.VariantName = None,
    python: options.PythonVersion = None,
    branch: options.Branch = None,
    hand_on: Annotated[Path | None, option("--hand-on FILE", "Only test; write the results here.")] = None,
    tested: Annotated[Path | None, option("--tested FILE", "Run no package; take these results.")] = None,
    pull_request: Annotated[bool, option("--pull-request", _PULL_REQUEST_HELP)] = False,
    verbose: options.Verbose = False,
    format: options.ReportFormat = "text",
) -> None:
    """Keep a project on the newest night that works for it.

    That night is good in every cell and passes the watch's test, which runs here in no sandbox. --variant and --python
    choose its cell, and -v shows its output. If it fails, the night and the package at fault are found.
    """
    from monitor.cli.actions import open_pull_request
    from monitor.cli.output.reports import Pinned, as_markdown, show_reports
    from monitor.cli.scanning import ScanRun
    from monitor.config.load import presets_or_file
    from monitor.diff import python_for
    from monitor.jobs.smoke_tests import SmokeLedger
    from monitor.lookup import Query
    from monitor.machine import machine_of
    from monitor.pin import Pinning, PinResults, WatchResult
    from monitor.scan import Scanner

    if hand_on and (tested or pull_request):
        raise UsageError("--hand-on is for the job that tests; --tested and --pull-request are for the job that stores")
    if pull_request:
        from monitor.branch.pull_request import github_settings

        github_settings()
    config = presets_or_file(None, config_path)
    watches, results = config.to_pin(watch), PinResults.load(tested) if tested else PinResults(format=1)
    smoke = SmokeLedger(results.smoke, is_closed=bool(tested))
    run = ScanRun(config, now, keep=not hand_on, alerts=not (no_alerts or hand_on), smoke=smoke)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    with run.history(watches, branch) as history:
        decisions, reports, pins, statuses = [], [], [], set[int]()
        with progress_bars() as progress, Scanner(config, history.database, progress=progress, smoke=smoke) as scanner:
            for chosen in watches:
                query = Query(config, chosen, machine_of(python or python_for(chosen)), variant, now, progress)
                result = results.watches.setdefault(chosen.name, WatchResult())
                decisions.append(Pinning(query, scanner, result, bool(tested), tell).decide())
        for chosen, decision in zip(watches, decisions, strict=True):
            is_last = not watch and chosen is watches[-1]
            made, status = replace(run, amend=decision.remembered).scan(history, [chosen], whole_file=is_last)
            for report in made:
                reports.append(replace(report, pin=decision.pin))
                pins.append(Pinned(decision, None if hand_on else decision.write(chosen.name)))
            statuses |= {status, decision.status}
        if hand_on:
            results.model_copy(update={"smoke": smoke.results}).save(hand_on)
        show_reports(reports, format, pins)
    if pull_request and len(reports) == len(decisions) and all(decision.lines for decision in decisions):
        nights = {decision.file.path: decision.pin.night for decision in decisions if decision.pin.night}
        open_pull_request(nights, "\n\n".join(map(as_markdown, reports, pins)))
    raise typer.Exit(0 if hand_on else 1 if 1 in statuses else max(statuses))


def gate(
    paths: Annotated[list[Path], argument("PATH...", "Wheels, conda packages, or folders of them.")],
    preset: Annotated[str | None, option("--preset NAME", "A shipped watch, in place of a file.")] = None,
    complete: Annotated[bool, option("--complete", "Ask for a file for every cell of the watch.")] = False,
    smoke: Annotated[bool, option("--smoke", "Also install and import them, in a sandbox.")] = False,
    config_path: options.ConfigPath = None,
    watch: options.WatchName = None,
    variant: options.VariantName = None,
    now: options.Now = None,
    format: options.ReportFormat = "text",
    verbose: options.Verbose = False,
) -> None:
    """Judge files before they are uploaded. They count as on the watch's own source."""
    from checks.model.wording import listing
    from monitor.cli.output.reports import show_reports
    from monitor.config.load import presets_or_file
    from monitor.gate import Gate

    gc.enable()
    config = presets_or_file([preset] if preset else None, config_path)
    with progress_bars() as progress:
        decision = Gate(config, config.only(watch), complete, smoke, variant, now, progress).decide(paths)
    if decision.stopped_by:
        status, colour, words = 1, "red", f"Do not upload: {listing(decision.stopped_by)}"
    elif decision.doubt:
        doubt = (code_span if format == "markdown" else str)(safe(decision.doubt))
        status, colour, words = 3, "magenta", f"Cannot tell whether to upload: {doubt}"
    else:
        status, colour, words = 0, "green", "Nothing stops the upload"
    if format == "markdown":
        show([f"# {words}", ""])
    show_reports([decision.report], format)
    if format == "text":
        show(["", paint(f"{words}.", colour, bold=True)])
    elif format == "json" and status == 3:
        tell(f"{words}.")
    raise typer.Exit(status)
