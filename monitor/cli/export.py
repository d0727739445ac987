"""The `export` command."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigPath, configuration


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an earlier export.")],
    presets: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET]...", help="Presets, in place of a configuration.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Write the dashboard as static files, from the stored scans."""
    from checks.model.wording import count
    from monitor.history.database import Database
    from monitor.web.export import export_site
    from monitor.web.site import Site

    gc.enable()
    settings = configuration(presets, config)
    with Database(settings.database.get_secret_value()) as database:
        written = export_site(Site(settings, database), folder)
    typer.echo(f"Wrote {count(written, 'file')}; start at {folder / 'index.html'}")
