"""Options that several commands share."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import datetime
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.errors import parsed


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def value_option(flag: str, metavar: str, parser: str, help: str) -> Any:
    """Declare an option that is typed as in the configuration. `parser` names a function of `config.values`."""

    def parse(text: str) -> object:
        from monitor.config import values

        return parsed(flag, getattr(values, parser), text)

    return typer.Option(flag, metavar=metavar, parser=parse, help=help)


def with_option_group(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter, in place of which typer sees its fields."""
    own = inspect.signature(command).parameters.values()
    [group] = (parameter for parameter in own if is_dataclass(parameter.annotation))
    fields = inspect.signature(group.annotation).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        given[group.name] = group.annotation(**{name: given.pop(name) for name in fields})
        command(**given)

    flat = [*(parameter for parameter in own if parameter is not group), *fields.values()]
    run.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat])  # type: ignore[attr-defined]
    return run


def _log_more(is_verbose: bool) -> bool:
    if is_verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    return is_verbose


ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The configuration.  [default: monitor.toml]")
]
WatchNames = Annotated[
    list[str] | None, typer.Option("--watch", metavar="NAME", help="Only this watch; may be repeated.")
]
Now = Annotated[
    datetime | None,
    value_option("--now", "TIME", "moment", "Set the clock (ISO 8601), and hide tracked files of later nights."),
]
Branch = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Keep the history in this branch of the git remote `origin`, not in `database`."),
]
NoAlerts = Annotated[bool, typer.Option("--no-alerts", help="Store the scan, and tell no one.")]
ReportFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the report.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", callback=_log_more, help="Leave nothing out, and log more.")]
