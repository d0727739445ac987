"""`bisect`: the first night on which a command fails, and the package at fault."""

import gc
import json
import logging
import signal
from dataclasses import replace
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from monitor.cli import query as options
from monitor.cli.logs import safe
from monitor.cli.options import ConfigPath, Format, Now, ReportFormat, parsed
from monitor.errors import UsageError

NO_COMMAND = "give the command to run after --, as in: bisect pytorch -- python test.py"


class CommandAfterDashes(TyperCommand):
    """Keeps all that follows `--` apart, or its first word would be taken for the optional preset."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        dashes = args.index("--") if "--" in args else len(args)
        ctx.meta["command"], ctx.allow_extra_args = args[dashes + 1 :], True
        return super().parse_args(ctx, args[:dashes])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def bisect(
    context: typer.Context,
    subject: options.Subject = None,
    good: Annotated[
        str | None, typer.Option(metavar="NIGHT", help="A night on which it passes.  [default: search back]")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="NIGHT", help="A night on which it fails.  [default: the newest]")
    ] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="REQUIREMENT", help="Also install this, such as pytest; may be repeated."),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A run that takes longer is bad.  [default: test_timeout, or none]"),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Print every package and file of the diff.")] = False,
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
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the output of the test, and log more.")
    ] = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Find the first night on which a command fails, and the package at fault.

    Each night that is tried is installed, and the command runs with it first on PATH, in no sandbox.
    Exit status 0 is good, 125 skips the night, and any other is bad. With no command, the watch's test runs.
    """
    from checks.bisection.nights import NotAsStated
    from monitor.bisect import bisect_nights
    from monitor.cli.output.diffs import bisection_markdown, bisection_text
    from monitor.cli.output.terminal import show
    from monitor.cli.progress import progress_bars
    from monitor.config import values
    from monitor.diff import python_for
    from monitor.lookup import Query
    from monitor.project.runner import Command

    words, ends = context.meta["command"], (parsed("--good", values.day, good), parsed("--bad", values.day, bad))
    if context.args:
        raise UsageError(NO_COMMAND)
    config = options.configuration_of(subject, config_path, indexes, channels, pre)
    chosen, limit = options.one_watch(config, watch), parsed("--timeout", values.age_limit, timeout)
    if not (words or chosen.test):
        raise UsageError(f"{NO_COMMAND}; or give the watch a test")
    command = Command(words) if words else Command.of_test(chosen)
    command = replace(command, limit=limit or command.limit)
    machine = options.machine_of(platform, python or python_for(chosen), gpu, driver)
    wanted, clock = parsed("--variant", values.variant, variant), parsed("--now", values.moment, now)
    if verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    try:
        with progress_bars() as progress:
            query = Query(config, chosen, machine, wanted, clock, progress)
            found = bisect_nights(query, *ends, command, tools or (), tell)
    except NotAsStated as error:
        tell(f"Nothing to search: {error}.")
        raise typer.Exit(1) from None
    if format is Format.JSON:
        show([json.dumps(found.to_json())])
    else:
        show((bisection_text if format is Format.TEXT else bisection_markdown)(found, full))


def tell(step: str) -> None:
    typer.echo(safe(step), err=True)
