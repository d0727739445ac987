"""`pin`: a scan that also keeps a project's pin file on the newest night that works for it."""

import gc
import logging
import signal
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import query as options
from monitor.cli.bisect import tell
from monitor.cli.branch import Branch
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, WatchNames, configuration, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from monitor.config.settings import Config
    from monitor.config.watch import Watch


def pin(
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    now: Now = None,
    no_alerts: Annotated[bool, typer.Option("--no-alerts", help="Store the scan, and tell no one.")] = False,
    variant: Annotated[str | None, typer.Option(metavar="V", help="Run the test in this variant.")] = None,
    python: Annotated[str | None, typer.Option(metavar="V", help="Run the test with this Python.")] = None,
    branch: Branch = None,
    hand_on: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only test, and write the results here for --tested.")
    ] = None,
    tested: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run no package's code; take the results from --hand-on.")
    ] = None,
    pull_request: Annotated[
        bool, typer.Option("--pull-request", help="On GitHub Actions: open or update one with the moved pin.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the output of the test, and log more.")
    ] = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Scan, and keep the pin file on the newest night that is good in every cell and passes the watch's test.

    The test runs on this machine, in no sandbox. If it fails, the night and the package at fault are found.
    """
    from monitor.branch.history import open_history
    from monitor.branch.pull_request import github_settings
    from monitor.cli.actions import open_pull_request
    from monitor.cli.output.pins import Pinned, pins_markdown, show_pins
    from monitor.cli.progress import progress_bars
    from monitor.cli.scan import run_scans
    from monitor.config import values
    from monitor.diff import python_for
    from monitor.jobs.smoke_job import SmokeLedger
    from monitor.lookup import Query
    from monitor.pin import Pinning
    from monitor.project.results import PinResults, WatchResult, load_results, save_results
    from monitor.scan import Scanner

    if hand_on and (tested or pull_request):
        raise UsageError("--hand-on is for the job that tests; --tested and --pull-request are for the job that stores")
    if pull_request:
        github_settings()
    config, clock = configuration(None, config_path), parsed("--now", values.moment, now)
    watches, alerts = _pinned_watches(config, watch), not (no_alerts or hand_on)
    for receiver in (receiver for chosen in watches if alerts for receiver in config.receivers(chosen)):
        receiver.require_variables()
    results = load_results(tested) if tested else PinResults(format=1)
    smoke = SmokeLedger(results.smoke, is_closed=bool(tested))
    if verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    with open_history(config, branch, untouched=bool(hand_on)) as history:
        decisions = []
        with progress_bars() as progress, Scanner(config, history.database, progress=progress, smoke=smoke) as scanner:
            for chosen in watches:
                machine = options.machine_of(None, python or python_for(chosen), None, None)
                query = Query(config, chosen, machine, parsed("--variant", values.variant, variant), clock, progress)
                result = results.watches.setdefault(chosen.name, WatchResult())
                decisions.append(Pinning(query, scanner, result, bool(tested), tell).decide())
        pinned, statuses = list[Pinned](), set[int]()
        for chosen, decision in zip(watches, decisions, strict=True):
            reports, status = run_scans(
                history,
                config,
                [chosen],
                now=clock,
                keep=not hand_on,
                alerts=alerts,
                amend=decision.remembered,
                smoke=smoke,
                whole_file=not watch and chosen is watches[-1],
            )
            moved = bool(reports) and not hand_on and decision.write(chosen.name)
            pinned += (
                Pinned(replace(report, pin=decision.pin), moved, decision.pruning, decision.output)
                for report in reports
            )
            statuses |= {status, decision.status}
        if hand_on:
            save_results(results.model_copy(update={"smoke": smoke.results}), hand_on)
        show_pins(pinned, format)
        if alerts:
            history.deliver(clock or datetime.now(UTC))
    if pull_request and len(pinned) == len(decisions) and all(decision.lines for decision in decisions):
        nights = {decision.file.path: decision.pin.night for decision in decisions if decision.pin.night}
        open_pull_request(nights, pins_markdown(pinned))
    raise typer.Exit(0 if hand_on else 1 if 1 in statuses else max(statuses))


def _pinned_watches(config: "Config", names: list[str] | None) -> "Sequence[Watch]":
    """Take the watches named; else those that have a project or a test; else all."""
    watches = config.select(names)
    watches = watches if names else tuple(watch for watch in watches if watch.project or watch.test) or watches
    if len({watch.pin_file.resolve() for watch in watches}) < len(watches):
        raise UsageError("pin_file: two watches would write one file; give each its own, or name one with --watch")
    return watches
