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
    send: Annotated[bool, typer.Option("--send", help="Also file and close an issue, and post a message.")] = False,
) -> None:
    """Check each receiver's credentials and permissions, and say what is lacking.

    Exit status: 0 nothing stands in the way of alerts, 1 something does, 2 bad configuration or no receiver.
    """
    from monitor.alerts.probe import probe
    from monitor.config.alerts import GitHub, Slack
    from monitor.config.load import load_config

    receivers: dict[GitHub | Slack, list[str]] = {}
    for each in load_config(config).select(watch):
        for settings in (each.github, each.slack):
            if settings:
                receivers.setdefault(settings, []).append(each.name)
    if not receivers:
        raise UsageError("there is no one to alert: add a [github] or [slack] table")
    failed = False
    for settings, names in receivers.items():
        place = f"GitHub {settings.repo}" if isinstance(settings, GitHub) else f"Slack {settings.channel or 'webhook'}"
        typer.echo(printable(f"{place}, for {', '.join(names)}"))
        for outcome, text in probe(settings, send=send):
            typer.echo(printable(redact(f"  {outcome:6}  {text}")))
            failed |= outcome == "failed"
    raise typer.Exit(int(failed))
