"""`init`: write a first `monitor.toml`."""

import re
import sys
from typing import Annotated

import typer

from monitor.cli.options import ConfigPath, Now, parsed
from monitor.errors import UsageError

_SOURCE_HELP = (
    "A preset; a project on your default index, by its name or page; CHANNEL::PACKAGE for conda; "
    "or the address of an index, page of wheels or channel."
)


def init(
    source: Annotated[str, typer.Argument(metavar="[PRESET|PROJECT|URL]", help=_SOURCE_HELP)] = "pytorch",
    packages: Annotated[
        list[str] | None, typer.Option("--package", metavar="NAME", help="Watch this package; may be repeated.")
    ] = None,
    config_path: ConfigPath = None,
    now: Now = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a short, commented monitor.toml."""
    from monitor.config import template
    from monitor.config.load import DEFAULT_PATH
    from monitor.config.presets import preset_names

    path, source = config_path or DEFAULT_PATH, source.strip()
    if path.exists() and not force:
        raise UsageError(f"{path} exists; --force overwrites it, and --config names another file")
    if source.lower() not in preset_names():
        content = _suggested(source, [name.strip() for name in packages or ()], now)
    elif packages:
        raise UsageError(f"{source} is a preset, which names its own packages; change `install` in the file")
    else:
        content = template.for_preset(source)
    try:
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    typer.echo(
        f"Wrote {path}. Look it over, then run: nightly-monitor scan" + (f" --config {path}" if config_path else "")
    )


def _suggested(source: str, packages: list[str], now: str | None) -> str:
    from monitor.config import template, values
    from monitor.config.settings import default_cache
    from monitor.fetch.cache import Cache
    from monitor.fetch.credentials import without_secrets
    from monitor.suggest.source import TooManyProjects
    from monitor.suggest.watch import suggest_watch

    if "://" in source:
        source = parsed("URL", values.url, source) or source
    elif not re.fullmatch(r"\w[\w./-]*::\w[\w.-]*", source):
        _check_names([source])
    _check_names(packages)
    cache, clock = Cache(default_cache()), parsed("--now", values.moment, now)
    try:
        suggestion = suggest_watch(source, packages, cache, clock)
    except TooManyProjects as refusal:
        if not sys.stdin.isatty():
            raise
        return _suggested(source, [typer.prompt(refusal.question, prompt_suffix=" ", err=True).strip()], now)
    if without_secrets(source) != source:
        typer.echo(
            "The credentials are left out of the file: put them in ~/.netrc, or in the address as ${NAME}.", err=True
        )
    return template.for_suggestion(*suggestion)


def _check_names(names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            shown = "that" if "@" in name else repr(name)
            raise UsageError(f"{shown} is not a package's name; an address starts with https://")
