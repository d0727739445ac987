"""The option by which a command keeps the history in a git branch."""

from typing import Annotated

import typer

Branch = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Keep the history in this branch of the git remote `origin`, not in `database`."),
]
