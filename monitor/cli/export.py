"""The `export` command."""

import gc
from datetime import timedelta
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
    # The default of `every` is the pace of `serve`. A job that exports may well run once a day.
    pace = None if any("every" in watch.model_fields_set for watch in settings.watch) else timedelta(days=1)
    with Database(settings.database.get_secret_value()) as database:
        written = export_site(Site(settings, database, scanned_every=pace), folder)
    typer.echo(f"Wrote {count(written, 'new or changed file')}; start at {folder / 'index.html'}")
