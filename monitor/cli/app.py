"""Joins the commands, and turns errors into messages and exit statuses."""

import logging
import os
import sys
from typing import Annotated

import typer

from monitor import __version__
from monitor.cli.advise import advise
from monitor.cli.alerts import alerts
from monitor.cli.bisect import CommandAfterDashes, bisect
from monitor.cli.diff import diff
from monitor.cli.explain import explain
from monitor.cli.export import export
from monitor.cli.gate import gate
from monitor.cli.history import history
from monitor.cli.init import init
from monitor.cli.inspect import InspectCommand, inspect
from monitor.cli.logs import SafeFormatter, safe
from monitor.cli.oncall import ack, incidents, mute
from monitor.cli.pin import pin
from monitor.cli.scan import scan
from monitor.cli.serve import serve
from monitor.cli.worker import worker
from monitor.errors import MonitorError

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
# In the order of --help, which cuts a long summary short.
app.command()(init)
app.command()(scan)
app.command(short_help="Scan on schedule, alert, and serve the dashboard.")(serve)
app.command(short_help="Keep a project on the newest night that works for it.")(pin)
app.command(short_help="Judge files before they are uploaded.")(gate)
app.command(cls=InspectCommand, short_help="Say why an environment, or some files, would not import.")(inspect)
app.command(short_help="Name the newest build that works on a machine.")(advise)
app.command()(diff)
app.command(cls=CommandAfterDashes, short_help="Find the night and the package that made a command fail.")(bisect)
app.command()(explain)
app.command()(history)
app.command()(export)
app.command(short_help="Read binaries and run smoke tests for `serve`.")(worker)
app.command()(incidents)
app.command()(ack)
app.add_typer(mute, name="mute")
app.add_typer(alerts, name="alerts")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nightly-monitor {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["--help", "-h"]})
def common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log more, to standard error.")] = False,
) -> None:
    """Work out what each install command of a nightly channel would get, and whether it would load.

    Exit status: 0 no error found, 1 an error finding, 2 bad usage, 3 something could not be read.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter("%(levelname)s: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("monitor").setLevel(logging.DEBUG if verbose else logging.WARNING)


def run() -> int:
    try:
        app(prog_name="nightly-monitor")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except MonitorError as error:
        print(safe(f"error: {error}"), file=sys.stderr)
        return error.exit_status
    except Exception as error:
        if os.environ.get("NIGHTLY_MONITOR_DEBUG"):
            raise
        hint = "" if isinstance(error, OSError) else " (a bug; NIGHTLY_MONITOR_DEBUG=1 shows where)"
        print(safe(f"error: {type(error).__name__}: {error}{hint}"), file=sys.stderr)
        return 3
    return 0
