"""`alerts test`."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigPath, WatchNames
from monitor.errors import UsageError
from monitor.text import printable, redact

alerts = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Try out the receivers of alerts.")


@alerts.command()
def test(
    config: ConfigPath = None,
    watch: WatchNames = None,
    send: Annotated[bool, typer.Option("--send", help="Also send a test to each receiver.")] = False,
) -> None:
    """Check each receiver's credentials and permissions, and say what is lacking.

    Exit status: 0 nothing stands in the way of alerts, 1 something does, 2 bad configuration or no receiver.
    """
    from monitor.alerts.probe import probe
    from monitor.config.load import load_config
    from monitor.config.receivers import ReceiverSettings

    settings = load_config(config)
    served: dict[ReceiverSettings, list[str]] = {}
    for selected in settings.select(watch):
        for receiver in settings.receivers(selected):
            served.setdefault(receiver, []).append(selected.name)
    if not served:
        raise UsageError("there is no one to alert: add a [github], [slack] or [[receiver]] table")
    failed = False
    for receiver, names in served.items():
        typer.echo(printable(f"{receiver.label}, for {', '.join(names)}"))
        for outcome, text in probe(receiver, send=send):
            typer.echo(printable(redact(f"  {outcome:6}  {text}")))
            failed |= outcome == "failed"
    raise typer.Exit(int(failed))
