"""`history` and `export`, which show the stored scans."""

import gc
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli import options
from monitor.cli.options import argument, option
from monitor.cli.terminal import show_as
from monitor.errors import UsageError

Presets = Annotated[list[str] | None, argument("[PRESET]...", "Presets that were scanned.")]


def history(
    presets: Presets = None,
    config_path: options.ConfigPath = None,
    watch: options.WatchNames = None,
    cells: Annotated[list[str] | None, option("--cell GLOB", "As 'cu126/linux-*/*'.", "cell_glob")] = None,
    check: Annotated[str | None, option("--check NAME", "Only findings of this check.", "check")] = None,
    package: Annotated[str | None, option("--package NAME", "Only findings on this one.", "package")] = None,
    since: Annotated[date | None, option("--since DATE", "[default: what fits; in JSON, all]", "day")] = None,
    until: Annotated[date | None, option("--until DATE", "[default: the last scan's night]", "day")] = None,
    branch: options.Branch = None,
    format: Annotated[Literal["text", "json"], option("--format", "How to print it.")] = "text",
) -> None:
    """Show cells by night, and findings with their start and end."""
    from checks.model.report import SCHEMA
    from monitor.branch.history import open_history
    from monitor.cli.output import past
    from monitor.config.load import DEFAULT_PATH, presets_or_file
    from monitor.config.settings import Config
    from monitor.history import queries
    from monitor.history.calendar import Filters, Pace, extract, last_night

    if since and until and since > until:
        raise UsageError(f"--since: {since} is after --until {until}")
    filters, extracts = Filters(cells=tuple(cells or ()), check=check, package=package), []
    config = presets_or_file(presets, config_path) if presets or config_path or DEFAULT_PATH.exists() else Config()
    paces = {chosen.name: Pace.of(chosen) for chosen in config.select(watch)} if config.watch else {}
    with open_history(config, branch, untouched=True) as stored, stored.database.read() as session:
        for report in queries.latest_reports(session, list(paces) or watch or queries.watch_names(session)):
            end = min(until or date.max, last_night(report))
            start = date.min if format == "json" else end - timedelta(past.nights_that_fit(report) - 1)
            extracts.append(extract(session, report, paces.get(report.name, Pace()), since or start, end, filters))
    lines = past.as_text(extracts) if extracts else ["There is no history yet; `nightly-monitor scan` starts it."]
    show_as(format, {"schema": SCHEMA, "watches": [one.to_json() for one in extracts]}, lines)


def export(
    folder: Annotated[Path, argument("DIR", "A new or empty folder, or an earlier export.")],
    presets: Presets = None,
    config_path: options.ConfigPath = None,
) -> None:
    """Write the dashboard as static files, from the stored scans."""
    from checks.model.wording import count
    from monitor.config.load import presets_or_file
    from monitor.history.database import Database
    from monitor.web.export import export_site
    from monitor.web.site import Site

    gc.enable()
    config = presets_or_file(presets, config_path)
    # The default of `every` is the pace of `serve`. A job that exports may well run once a day.
    pace = None if any("every" in watch.model_fields_set for watch in config.watch) else timedelta(days=1)
    with Database(config.database.get_secret_value()) as database:
        written = export_site(Site(config, database, scanned_every=pace), folder)
    typer.echo(f"Wrote {count(written, 'new or changed file')}; start at {folder / 'index.html'}")
