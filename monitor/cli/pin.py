"""`pin`: a scan that also keeps a project's pin file on the newest night that works for it."""

import gc
import signal
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.logs import tell
from monitor.cli.options import Branch, ConfigPath, Format, NoAlerts, Now, ReportFormat, Verbose, WatchNames
from monitor.cli.query import PythonVersion, VariantName, machine_of
from monitor.errors import UsageError


def pin(
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    now: Now = None,
    no_alerts: NoAlerts = False,
    variant: VariantName = None,
    python: PythonVersion = None,
    branch: Branch = None,
    hand_on: Annotated[Path | None, typer.Option(metavar="FILE", help="Only test; write the results here.")] = None,
    tested: Annotated[Path | None, typer.Option(metavar="FILE", help="Run no package; take these results.")] = None,
    pull_request: Annotated[
        bool, typer.Option("--pull-request", help="On GitHub Actions: open or update one with the moved pin.")
    ] = False,
    verbose: Verbose = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Keep a project on the newest night that works for it.

    That night is good in every cell and passes the watch's test, which runs here in no sandbox. --variant and --python
    choose its cell, and -v shows its output. If it fails, the night and the package at fault are found.
    """
    from monitor.branch.history import open_history
    from monitor.cli.actions import open_pull_request
    from monitor.cli.output.pins import Pinned, show_pins
    from monitor.cli.progress import progress_bars
    from monitor.cli.scanning import ScanRun
    from monitor.config.load import presets_or_file
    from monitor.diff import python_for
    from monitor.jobs.smoke_job import SmokeLedger
    from monitor.lookup import Query
    from monitor.pin import Pinning, PinResults, WatchResult, load_results, save_results
    from monitor.scan import Scanner

    if hand_on and (tested or pull_request):
        raise UsageError("--hand-on is for the job that tests; --tested and --pull-request are for the job that stores")
    if pull_request:
        from monitor.branch.pull_request import github_settings

        github_settings()
    config = presets_or_file(None, config_path)
    watches, results = config.to_pin(watch), load_results(tested) if tested else PinResults(format=1)
    smoke = SmokeLedger(results.smoke, is_closed=bool(tested))
    run = ScanRun(config, now, keep=not hand_on, alerts=not (no_alerts or hand_on), smoke=smoke)
    run.require_variables(watches)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    with open_history(config, branch, untouched=bool(hand_on)) as history:
        decisions, pinned, statuses = [], list[Pinned](), set[int]()
        with progress_bars() as progress, Scanner(config, history.database, progress=progress, smoke=smoke) as scanner:
            for chosen in watches:
                query = Query(config, chosen, machine_of(python or python_for(chosen)), variant, now, progress)
                result = results.watches.setdefault(chosen.name, WatchResult())
                decisions.append(Pinning(query, scanner, result, bool(tested), tell).decide())
        for chosen, decision in zip(watches, decisions, strict=True):
            is_last = not watch and chosen is watches[-1]
            reports, status = replace(run, amend=decision.remembered).scan(history, [chosen], whole_file=is_last)
            moved = None if hand_on else bool(reports) and decision.write(chosen.name)
            pinned += (Pinned(replace(report, pin=decision.pin), decision, moved) for report in reports)
            statuses |= {status, decision.status}
        if hand_on:
            save_results(results.model_copy(update={"smoke": smoke.results}), hand_on)
        show_pins(pinned, format)
        if run.alerts:
            history.deliver(now or datetime.now(UTC))
    if pull_request and len(pinned) == len(decisions) and all(decision.lines for decision in decisions):
        nights = {decision.file.path: decision.pin.night for decision in decisions if decision.pin.night}
        open_pull_request(nights, "\n\n".join(map(Pinned.markdown, pinned)))
    raise typer.Exit(0 if hand_on else 1 if 1 in statuses else max(statuses))
