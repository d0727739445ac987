"""`gate`: judge files before they are uploaded."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.logs import safe, tell
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, Verbose
from monitor.cli.output.terminal import paint, show
from monitor.cli.query import VariantName, WatchName
from monitor.text import code_span


def gate(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Wheels, conda packages, or folders of them.")],
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="A shipped watch, in place of a file.")] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Ask for a file for every cell of the watch.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also install and import them, in a sandbox.")] = False,
    config_path: ConfigPath = None,
    watch: WatchName = None,
    variant: VariantName = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
    verbose: Verbose = False,
) -> None:
    """Judge files before they are uploaded. They count as on the watch's own source."""
    from checks.model.wording import listing
    from monitor.cli.output.scans import show_reports
    from monitor.cli.progress import progress_bars
    from monitor.config.load import presets_or_file
    from monitor.gate import GateOptions, gate

    gc.enable()
    config = presets_or_file([preset] if preset else None, config_path)
    with progress_bars() as progress:
        decision = gate(config, config.only(watch), paths, GateOptions(complete, smoke, variant, now, progress))
    if decision.stopped_by:
        status, colour, words = 1, "red", f"Do not upload: {listing(decision.stopped_by)}"
    elif decision.doubt:
        doubt = (code_span if format is Format.MARKDOWN else str)(safe(decision.doubt))
        status, colour, words = 3, "magenta", f"Cannot tell whether to upload: {doubt}"
    else:
        status, colour, words = 0, "green", "Nothing stops the upload"
    if format is Format.MARKDOWN:
        show([f"# {words}", ""])
    show_reports([decision.report], format)
    if format is Format.TEXT:
        show(["", paint(f"{words}.", colour, bold=True)])
    elif format is Format.JSON and status == 3:
        tell(f"{words}.")
    raise typer.Exit(status)
