"""Telling GitHub Actions about reports, when `action.yml` runs the command."""

import os
from collections.abc import Sequence
from pathlib import Path

from checks.model.report import WatchReport

FOLDER_VARIABLE = "NIGHTLY_MONITOR_RUNNER_FILES"


def tell_runner(reports: Sequence[WatchReport]) -> None:
    """Write the job's summary into the folder that the action has named."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        from monitor.cli.output import scans

        summary = "\n\n".join("\n".join(scans.as_markdown(report)) for report in reports)
        Path(folder, "summary.md").write_text(f"{summary}\n", encoding="utf-8")
