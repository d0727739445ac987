"""`diff` and `bisect`, which compare the nights of one cell."""

import gc
import signal
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from monitor.cli import completion
from monitor.cli.logs import tell
from monitor.cli.options import Format, ReportFormat, Verbose, value_option, with_option_group
from monitor.cli.output.terminal import show_as
from monitor.cli.query import QueryOptions
from monitor.errors import UsageError

_NO_COMMAND = "give the command to run after --, as in: bisect pytorch -- python test.py"
_SUBJECT_HELP = "A shipped watch or any project; neither needs a configuration."

Subject = Annotated[
    str | None, typer.Argument(metavar="[PRESET|PROJECT]", help=_SUBJECT_HELP, autocompletion=completion.presets)
]
Full = Annotated[bool, typer.Option("--full", help="Print every package, file and symbol that changed.")]


@with_option_group
def diff(
    options: QueryOptions,
    old: Annotated[date, value_option("--from", "NIGHT", "day", "Such as 2025-06-08.")],
    subject: Subject = None,
    new: Annotated[date | None, value_option("--to", "NIGHT", "day", "[default: the newest night]")] = None,
    inspect: Annotated[bool, typer.Option("--inspect", help="Read the libraries, for GPUs and symbols.")] = False,
    full: Full = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Say what changed in an install between two nights."""
    from monitor.cli.output.diffs import diff_lines
    from monitor.diff import diff_nights

    with options.query([subject] if subject else [], any_python=True) as query:
        found = diff_nights(query, old, new, inspect)
    show_as(format, found.to_json(), diff_lines(found, format, full))
    raise typer.Exit(0 if found.is_complete else 3)


class CommandAfterDashes(TyperCommand):
    """Keeps all that follows `--` apart, or its first word would be taken for the optional preset."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        dashes = args.index("--") if "--" in args else len(args)
        ctx.meta["command"], ctx.allow_extra_args = args[dashes + 1 :], True
        return super().parse_args(ctx, args[:dashes])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@with_option_group
def bisect(
    context: typer.Context,
    options: QueryOptions,
    subject: Subject = None,
    good: Annotated[date | None, value_option("--good", "NIGHT", "day", "It passes.  [default: search back]")] = None,
    bad: Annotated[date | None, value_option("--bad", "NIGHT", "day", "It fails.  [default: the newest]")] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="REQUIREMENT", help="Also install this, such as pytest; may be repeated."),
    ] = None,
    timeout: Annotated[
        timedelta | None,
        value_option("--timeout", "TIME", "age_limit", "A longer run is bad.  [default: test_timeout, or none]"),
    ] = None,
    full: Full = False,
    verbose: Verbose = False,
    format: ReportFormat = Format.TEXT,
) -> None:
    """Find the night and the package that made a command fail.

    Each night that is tried is installed, and the command runs with it first on PATH, in no sandbox.
    Exit status 0 is good, 125 skips the night, and any other is bad. With no command, the watch's test runs;
    -v shows its output.
    """
    from checks.bisection import NotAsStated
    from monitor.bisect import bisect_nights
    from monitor.cli.output.diffs import bisection_lines
    from monitor.project.runner import Command

    if context.args:
        raise UsageError(_NO_COMMAND)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    try:
        with options.query([subject] if subject else [], any_python=True) as query:
            if not ((words := context.meta["command"]) or query.watch.test):
                raise UsageError(f"{_NO_COMMAND}; or give the watch a test")
            command = Command(words) if words else Command.of_test(query.watch)
            found = bisect_nights(query, good, bad, replace(command, limit=timeout or command.limit), tools or (), tell)
    except NotAsStated as error:
        tell(f"Nothing to search: {error}.")
        raise typer.Exit(1) from None
    show_as(format, found.to_json(), bisection_lines(found, format, full))
