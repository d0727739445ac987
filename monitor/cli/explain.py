"""`explain`: what a check means, for someone who has the command and no checkout."""

from difflib import get_close_matches
from typing import Annotated

import typer

from monitor.cli import completion
from monitor.errors import UsageError
from monitor.manual import explanations


def explain(
    check: Annotated[str, typer.Argument(help="With none, list them.", autocompletion=completion.checks)] = "",
) -> None:
    """Say what a check finds, and how to fix it."""
    from rich.console import Console
    from rich.markdown import Markdown

    entries, name = explanations(), check.strip().lower()
    if not name:
        typer.echo("\n".join(entries))
    elif name in entries:
        Console().print(Markdown(f"**{name}**\n\n{entries[name]}"))
    else:
        [nearest] = get_close_matches(name, entries, n=1, cutoff=0)
        raise UsageError(f"no check is named {check!r}; the nearest is {nearest}")
