"""What a reader can paste: the build to install and why, and the commands of the person on call."""

import shlex
from datetime import date

from checks.advice.recommendation import remarks
from checks.model.finding import Finding
from checks.model.report import WatchReport
from checks.model.status import CellStatus
from checks.model.wording import count
from monitor.web.status import WatchStatus


def offer_note(status: CellStatus, report: WatchReport) -> str:
    """Say which build is recommended for a cell, and what to know of it. Pages set the warning of pruning apart."""
    sentences = [remark for remark in remarks(status) if remark != status.pruning]
    return " ".join([*filter(None, [_which_build(status, report)]), *sentences])


def _which_build(status: CellStatus, report: WatchReport) -> str | None:
    offer, cell = status.recommended, status.report
    if offer is None or offer.night is None:
        return None
    newest = max(filter(None, (cell.night, None if status.is_good else report.target)), default=date.min)
    if offer.night < newest:
        behind = count((newest - offer.night).days, "night")
        return f"Held back at the build of {offer.night}, {behind} behind that of {newest}."
    return f"This pins the build of {offer.night}{', the newest' if status.is_good else ''}."


def mute_command(finding: Finding, status: WatchStatus, options: list[str]) -> str:
    """Write the command that mutes a finding for a week. It names the cells, so a fault that spreads alerts again."""
    words = ["mute", "add", *options, "--watch", status.name, "--check", finding.check]
    if finding.package:
        words += ["--package", finding.package]
    for glob in (*status.globs(finding.cells), *finding.gaps):
        words += ["--cells", glob]
    return command_line(*words, "--for", "7d", "--reason", "Known, and being fixed")


def command_line(*words: object) -> str:
    return shlex.join(["nightly-monitor", *map(str, words)])
