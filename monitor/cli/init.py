"""`init`: write a first `monitor.toml`."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigPath, parsed
from monitor.errors import UsageError


def init(
    source: Annotated[
        str, typer.Argument(metavar="[PRESET|URL]", help="A preset, or an index or channel to guess from.")
    ] = "pytorch",
    config_path: ConfigPath = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a short, commented monitor.toml."""
    from monitor.config import template
    from monitor.config.load import DEFAULT_PATH

    path = config_path or DEFAULT_PATH
    if path.exists() and not force:
        raise UsageError(f"{path} exists; --force overwrites it, and --config names another file")
    content = _suggested(source) if "://" in source else template.for_preset(source)
    try:
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    typer.echo(
        f"Wrote {path}. Look it over, then run: nightly-monitor scan" + (f" --config {path}" if config_path else "")
    )


def _suggested(address: str) -> str:
    from monitor.config import template, values
    from monitor.config.settings import default_cache
    from monitor.fetch.cache import Cache
    from monitor.fetch.credentials import without_secrets
    from monitor.suggest import suggest_watch

    url = parsed("URL", values.url, address) or address
    if without_secrets(url) != url:
        typer.echo(
            "The credentials are left out of the file: put them in ~/.netrc, or in the address as ${NAME}.", err=True
        )
    return template.for_suggestion(*suggest_watch(url, Cache(default_cache())))
