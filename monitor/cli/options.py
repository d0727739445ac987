"""Options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from monitor.errors import UsageError

if TYPE_CHECKING:
    from monitor.config.settings import Config

T = TypeVar("T")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The configuration.  [default: monitor.toml]")
]
WatchNames = Annotated[
    list[str] | None, typer.Option("--watch", metavar="NAME", help="Only this watch; may be repeated.")
]
Now = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Set the clock (ISO 8601), and hide tracked files of later nights."),
]
ReportFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the report.")]


def parsed(flag: str, parse: Callable[[str], T], value: str | None) -> T | None:
    """An option's value as `parse` reads it; its ValueError becomes a UsageError that names the flag."""
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def configuration(presets: list[str] | None, path: Path | None) -> "Config":
    """The presets named, else the configuration file; with neither, an error that lists the presets."""
    from monitor.config.load import DEFAULT_PATH, load_config, preset_config
    from monitor.config.presets import describe_presets

    if presets and path:
        raise UsageError('give names or --config, not both; in a file, a [[watch]] takes preset = "NAME"')
    if presets:
        return preset_config(presets)
    if path is None and not DEFAULT_PATH.exists():
        raise UsageError(
            f"there is no {DEFAULT_PATH} here. Name a preset or a package, or run `nightly-monitor init`.\n\n"
            f"Presets:\n{describe_presets()}"
        )
    return load_config(path)
