"""Joins the commands, and turns errors into messages and exit statuses."""

import logging
import os
import sys
from typing import Annotated

import typer
from typer.core import TyperCommand

from monitor import __version__
from monitor.cli.guides import explain, init
from monitor.cli.inspect import InspectCommand, inspect
from monitor.cli.queries import CommandAfterDashes, advise, bisect, diff
from monitor.cli.scans import gate, pin, scan
from monitor.cli.service import serve, worker
from monitor.cli.stored import ack, alerts, export, history, incidents, mute
from monitor.cli.terminal import SafeFormatter, tell
from monitor.errors import MonitorError

_PARSERS: dict[object, type[TyperCommand]] = {inspect: InspectCommand, bisect: CommandAfterDashes}


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nightly-monitor {__version__}")
        raise typer.Exit


def common(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log more, to standard error.")] = False,
) -> None:
    """Work out what each install command of a nightly channel would get, and whether it would load.

    Exit status: 0 no error found, 1 an error finding, 2 bad usage, 3 something could not be read.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter("%(levelname)s: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("monitor").setLevel(logging.DEBUG if verbose else logging.WARNING)


def make_app(*words: str) -> typer.Typer:
    """Typer builds the parser of every command that it is given, so give it only the one that `words` start with."""
    app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback(context_settings={"help_option_names": ["--help", "-h"]})(common)
    commands = init, scan, serve, pin, gate, inspect, advise, diff, bisect, explain, history, export, worker
    named = [command for command in commands if command.__name__ in words[:1]]
    for command in named or (*commands, incidents, ack):
        app.command(cls=_PARSERS.get(command))(command)
    if not named:
        app.add_typer(mute, name="mute")
        app.add_typer(alerts, name="alerts")
    return app


def run() -> int:
    try:
        make_app(*sys.argv[1:])(prog_name="nightly-monitor")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except MonitorError as error:
        tell(f"error: {error}")
        return error.exit_status
    except Exception as error:
        if os.environ.get("NIGHTLY_MONITOR_DEBUG"):
            raise
        hint = "" if isinstance(error, OSError) else " (a bug; NIGHTLY_MONITOR_DEBUG=1 shows where)"
        tell(f"error: {type(error).__name__}: {error}{hint}")
        return 3
    return 0
