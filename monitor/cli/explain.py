"""`explain`: what a check means, for someone who has the command and no checkout."""

from difflib import get_close_matches
from typing import Annotated

import typer

from monitor.cli import completion
from monitor.errors import UsageError
from monitor.manual import explanations


def explain(
    check: Annotated[
        str | None, typer.Argument(help="A check's name. With none, list them.", autocompletion=completion.checks)
    ] = None,
) -> None:
    """Say what a check finds, and how to fix it."""
    from rich.console import Console
    from rich.markdown import Markdown

    entries = explanations()
    if check is None:
        typer.echo("\n".join(entries))
    elif entry := entries.get(check.strip().lower()):
        Console().print(Markdown(f"**{check.strip().lower()}**\n\n{entry}"))
    else:
        [nearest] = get_close_matches(check, entries, n=1, cutoff=0)
        raise UsageError(f"no check is named {check!r}; the nearest is {nearest}")
