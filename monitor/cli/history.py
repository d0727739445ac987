"""`history`: cells by night, and findings with their start and end."""

import json
from datetime import date, timedelta
from enum import StrEnum
from typing import Annotated

import typer

from monitor.cli.branch import Branch
from monitor.cli.options import ConfigPath, WatchNames, configuration, parsed


class HistoryFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def history(
    presets: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET]...", help="Presets that were scanned.")
    ] = None,
    config_path: ConfigPath = None,
    watch: WatchNames = None,
    cell: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these cells, as 'cu126/linux-*/*'.")
    ] = None,
    check: Annotated[str | None, typer.Option(metavar="NAME", help="Only findings of this check.")] = None,
    package: Annotated[str | None, typer.Option(metavar="NAME", help="Only findings on this package.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first night.  [default: what fits; in JSON, all]")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last night.  [default: that of the last scan]")
    ] = None,
    branch: Branch = None,
    format: Annotated[HistoryFormat, typer.Option(case_sensitive=False, help="How to print it.")] = HistoryFormat.TEXT,
) -> None:
    """Show cells by night, and findings with their start and end."""
    from packaging.utils import canonicalize_name

    from checks.model.report import SCHEMA
    from monitor.branch.history import open_history
    from monitor.cli.output import past, terminal
    from monitor.config import values
    from monitor.config.load import DEFAULT_PATH
    from monitor.config.settings import Config
    from monitor.errors import UsageError
    from monitor.history import queries
    from monitor.history.calendar import Pace, last_night
    from monitor.history.extract import Extract, Filters, extract

    first, last = parsed("--since", values.day, since), parsed("--until", values.day, until)
    if first and last and first > last:
        raise UsageError(f"--since: {first} is after --until {last}")
    filters = Filters(
        cells=tuple(filter(None, (parsed("--cell", values.cell_glob, glob) for glob in cell or ()))),
        check=parsed("--check", values.check, check),
        package=canonicalize_name(package.strip()) if package else None,
    )
    config = configuration(presets, config_path) if presets or config_path or DEFAULT_PATH.exists() else Config()
    paces = {chosen.name: Pace.of(chosen) for chosen in config.select(watch)} if config.watch else {}
    with open_history(config, branch, untouched=True) as stored, stored.database.read() as session:
        names = list(paces) or watch or queries.watch_names(session)
        extracts = []
        for report in queries.latest_reports(session, names):
            end = min(last or date.max, last_night(report))
            start = first or (
                date.min if format is HistoryFormat.JSON else end - timedelta(past.nights_that_fit(report) - 1)
            )
            extracts.append(extract(session, report, paces.get(report.name, Pace()), start, end, filters))
    if format is HistoryFormat.JSON:
        terminal.show([json.dumps({"schema": SCHEMA, "watches": list(map(Extract.to_json, extracts))})])
    else:
        terminal.show(
            past.as_text(extracts) if extracts else ["There is no history yet; `nightly-monitor scan` starts it."]
        )
