"""`gate`: judge files before they are uploaded."""

import gc
import json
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
) -> None:
    """Judge files before upload, as if they were on the watch's own source."""
    from checks.model.finding import UNREACHABLE
    from checks.model.report import report_json
    from checks.model.wording import listing
    from monitor.cli.output import scans, terminal
    from monitor.cli.progress import progress_bars
    from monitor.config import values
    from monitor.gate import GateOptions, gate, stops_upload

    gc.enable()
    config = configuration([preset] if preset else None, config_path)
    chosen = options.one_watch(config, watch)
    wanted, clock = parsed("--variant", values.variant, variant), parsed("--now", values.moment, now)
    with progress_bars() as progress:
        report = gate(config, chosen, paths, GateOptions(complete, smoke, wanted, clock, progress))
    if stopping := listing(dict.fromkeys(finding.check for finding in report.findings if stops_upload(finding))):
        status, colour, decision = 1, "red", f"Do not upload: {stopping}"
    elif any(finding.check == UNREACHABLE for finding in report.findings):
        status, colour, decision = 3, "magenta", "Cannot tell whether to upload: a source did not answer"
    else:
        status, colour, decision = 0, "green", "Nothing stops the upload"
    if format is Format.JSON:
        terminal.show([json.dumps(report_json([report]))])
    elif format is Format.TEXT:
        terminal.show([*scans.as_text(report), "", terminal.paint(f"{decision}.", colour, bold=True)])
    else:
        terminal.show([f"# {decision}", "", *scans.as_markdown(report)])
    raise typer.Exit(status)
