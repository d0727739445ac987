"""How options are declared and completed, and those that several commands share."""

import inspect
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.cli.terminal import Format
from monitor.errors import parsed

Several = list[str] | None  # an option that may be repeated, or any number of arguments
Offer = Callable[[], list[str]]  # the words of a shell's completion, which typer narrows to what was typed


def option(usage: str, help: str, parser: str | None = None, offer: Offer | None = None, **limits: Any) -> Any:
    """Declare an option as `--help` shows it. `parser` names the function of `config.values` that reads its value."""
    flag, _, metavar = usage.partition(" ")

    def parse(text: str) -> object:
        from monitor.config import values

        return parsed(flag, getattr(values, str(parser)), text)

    reading: dict[str, Any] = {"parser": parse} if parser else {"case_sensitive": False}
    return typer.Option(flag, metavar=metavar or None, help=help, autocompletion=offer, **reading, **limits)


def argument(metavar: str | None, help: str, offer: Offer | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=help, autocompletion=offer)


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


def offer_presets() -> list[str]:
    from monitor.config.files import preset_names

    return preset_names()


def offer_checks() -> list[str]:
    from monitor.manual import explanations

    return list(explanations())


def offer_gpus() -> list[str]:
    """Offer cards and targets, each as one word that needs no quotes."""
    from checks.cuda.gpus import GPUS, find_gpu

    names = (re.sub("^(Instinct|Radeon) | series$", "", name) for gpu in GPUS for name in (*gpu.names, gpu.target))
    offered = []
    for word in (name.replace(" ", "-") for name in names):
        with suppress(ValueError):
            offered += [word] if find_gpu(word) else []
    return offered


_BRANCH_HELP = "Keep the history in this branch of the git remote `origin`, not in `database`."
_NOW_HELP = "Set the clock (ISO 8601), and hide tracked files of later nights."
ConfigPath = Annotated[Path | None, option("--config FILE", "The configuration.  [default: monitor.toml]")]
WatchName = Annotated[str | None, option("--watch NAME", "Which watch, if there are several.")]
WatchNames = Annotated[Several, option("--watch NAME", "Only this watch; may be repeated.")]
VariantName = Annotated[str | None, option("--variant V", "Only this variant, or glob of them.", "variant")]
PythonVersion = Annotated[str | None, option("--python V", "Such as 3.12 or 3.13t.", "python")]
Driver = Annotated[str | None, option("--driver V", "NVIDIA's driver, such as 550.54.")]
Now = Annotated[datetime | None, option("--now TIME", _NOW_HELP, "moment")]
Branch = Annotated[str | None, option("--branch NAME", _BRANCH_HELP)]
NoAlerts = Annotated[bool, option("--no-alerts", "Store the scan, and tell no one.")]
ReportFormat = Annotated[Format, option("--format", "How to print the report.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", callback=_log_more, help="Leave nothing out, and log more.")]
