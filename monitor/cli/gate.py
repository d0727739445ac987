"""`gate`: judge files before they are uploaded."""

import gc
import logging
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import query as options
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, configuration, parsed


def gate(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Wheels, conda packages, or folders of them.")],
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="A shipped watch, which needs no configuration.")
    ] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Ask for a file for every cell of the watch.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also install and import them, in a sandbox.")] = False,
    config_path: ConfigPath = None,
    watch: options.WatchName = None,
    variant: options.VariantName = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List all that was not checked, and log more.")
    ] = False,
) -> None:
    """Judge files before upload, as if they were on the watch's own source."""
    from checks.model.wording import listing
    from monitor.cli.logs import safe
    from monitor.cli.output import scans, terminal
    from monitor.cli.progress import progress_bars
    from monitor.config import values
    from monitor.gate import GateOptions, gate
    from monitor.text import code_span

    gc.enable()
    if verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    config = configuration([preset] if preset else None, config_path)
    chosen = options.one_watch(config, watch)
    wanted, clock = parsed("--variant", values.variant, variant), parsed("--now", values.moment, now)
    with progress_bars() as progress:
        decision = gate(config, chosen, paths, GateOptions(complete, smoke, wanted, clock, progress))
    if decision.stopped_by:
        status, colour, words = 1, "red", f"Do not upload: {listing(decision.stopped_by)}"
    elif decision.doubt:
        doubt = (code_span if format is Format.MARKDOWN else str)(safe(decision.doubt))
        status, colour, words = 3, "magenta", f"Cannot tell whether to upload: {doubt}"
    else:
        status, colour, words = 0, "green", "Nothing stops the upload"
    if format is Format.MARKDOWN:
        terminal.show([f"# {words}", ""])
    scans.show_reports([decision.report], format)
    if format is Format.TEXT:
        terminal.show(["", terminal.paint(f"{words}.", colour, bold=True)])
    elif format is Format.JSON and status == 3:
        typer.echo(f"{words}.", err=True)
    raise typer.Exit(status)
