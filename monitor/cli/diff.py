"""`diff`: what changed between two nights."""

import json
from typing import Annotated

import typer

from monitor.cli import query as options
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, parsed


def diff(
    old: Annotated[str, typer.Option("--from", metavar="NIGHT", help="Such as 2025-06-08.")],
    subject: options.Subject = None,
    new: Annotated[str | None, typer.Option("--to", metavar="NIGHT", help="[default: the newest night]")] = None,
    inspect: Annotated[bool, typer.Option("--inspect", help="Read the libraries, for GPUs and symbols.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Print every package, file and symbol.")] = False,
    config_path: ConfigPath = None,
    watch: options.WatchName = None,
    indexes: options.Indexes = None,
    channels: options.Channels = None,
    pre: options.Pre = False,
    variant: options.VariantName = None,
    platform: options.PlatformName = None,
    python: options.PythonVersion = None,
    gpu: options.GpuName = None,
    driver: options.Driver = None,
    now: Now = None,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Say what changed in an install between two nights."""
    from monitor.cli.output.diffs import diff_markdown, diff_text
    from monitor.cli.output.terminal import show
    from monitor.cli.progress import progress_bars
    from monitor.config import values
    from monitor.diff import diff_nights, python_for
    from monitor.lookup import Query

    first, last = parsed("--from", values.day, old), parsed("--to", values.day, new)
    assert first
    config = options.configuration_of(subject, config_path, indexes, channels, pre)
    chosen = options.one_watch(config, watch)
    machine = options.machine_of(platform, python or python_for(chosen), gpu, driver)
    wanted, clock = parsed("--variant", values.variant, variant), parsed("--now", values.moment, now)
    with progress_bars() as progress:
        found = diff_nights(Query(config, chosen, machine, wanted, clock, progress), first, last, inspect)
    if format is Format.JSON:
        show([json.dumps(found.to_json())])
    else:
        show((diff_text if format is Format.TEXT else diff_markdown)(found, full))
    raise typer.Exit(0 if found.is_complete else 3)
