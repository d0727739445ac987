"""What a reader can paste: the build to install and why, whose workaround a finding gives, and how to mute it."""

import shlex
from datetime import date, datetime

from checks.advice.recommendation import lacking_gpus
from checks.model.cell import Verdict
from checks.model.finding import Finding, Severity
from checks.model.report import WatchReport
from checks.model.status import CellStatus, Health
from checks.model.wording import count
from monitor.web.tally import Tally
from monitor.web.wording import MEANINGS, day


def offer_note(status: CellStatus, report: WatchReport, now: datetime) -> str:
    """Say which build is recommended for a cell; if not the newest, why not and what it lacks."""
    offer = status.recommended
    if status.health is Health.RETIRED:
        return f"{MEANINGS[Verdict.RETIRED]}."
    if status.nothing_is_good:
        return f"No listed build works here{_cause(status)}."
    if offer is None:
        return (
            f"No build can be recommended yet. {MEANINGS[status.label] if not status.is_good else 'Its checks wait'}."
        )
    build = f"the build of {day(offer.night, now)}" if offer.night else "a build"
    if status.is_earlier:
        return f"The last scan could not tell. This pins {build}, which an earlier scan found good."
    cell = status.report
    if offer.command == cell.command and status.is_muted:
        return f"This pins nothing, and gets {build}. Every listed build has the error that is muted."
    newest = max(filter(None, (cell.night, None if status.is_good else report.target)), default=date.min)
    if offer.night and offer.night < newest:
        behind = count((newest - offer.night).days, "night")
        held = f"Held back at {build}, {behind} behind that of {day(newest, now)}{_cause(status)}."
        return (
            f"{held} The older build lacks the changes made since. {lacking_gpus(offer, cell.offers[0]) or ''}".strip()
        )
    if not status.is_good:
        age = (report.due - (offer.night or report.due)).days
        behind = f", {count(age, 'night')} old" if age > 0 else ""
        return f"This pins {build}{behind}, the last known to be good{_cause(status)}."
    return f"This pins {build}" + (
        ". A later one is uploading." if cell.verdict is Verdict.PENDING else ", the newest."
    )


def _cause(status: CellStatus) -> str:
    errors = [finding for finding in (*status.findings, *status.suspected) if finding.severity is Severity.ERROR]
    more = f" (and {count(len(errors) - 1, 'more error')})" if errors[1:] else ""
    return f": {errors[0].summary.rstrip('.')}{more}" if errors else ""


def workaround_cell(finding: Finding, tally: Tally) -> str | None:
    """Name the cell that a finding's workaround installs. Findings stored before format 0005 do not say."""
    if finding.workaround_cell or not finding.workaround:
        return finding.workaround_cell
    command = finding.workaround.partition("  #")[0]
    statuses = filter(None, map(tally.by_name.get, finding.cells))
    offers = (offer for status in statuses for offer in status.report.offers)
    return next((offer.cell.name for offer in offers if offer.command == command), None)


def mute_command(finding: Finding, watch: str, tally: Tally) -> str:
    """Write the command that mutes a finding for a week. It names the cells, so a fault that spreads alerts again."""
    words = ["nightly-monitor", "mute", "add", "--watch", watch, "--check", finding.check]
    if finding.package:
        words += ["--package", finding.package]
    for glob in (*tally.globs(finding.cells), *finding.gaps):
        words += ["--cells", glob]
    return shlex.join([*words, "--for", "7d", "--reason", "Known, and being fixed"])
