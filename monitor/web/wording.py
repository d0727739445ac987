"""Dates, durations and verdicts as the pages say them. All times are UTC."""

from datetime import UTC, date, datetime, timedelta

from checks.model.cell import Verdict
from checks.model.platform import parse_platform
from checks.model.report import CellReport, WatchReport
from checks.model.wording import count

MEANINGS = {
    Verdict.OK: "The command gets the build that it should",
    Verdict.PENDING: "The command is fine, and a later night is still uploading",
    Verdict.STALE: "The command succeeds, but not with the build that it should get",
    Verdict.WRONG_VARIANT: "The command succeeds, but with another variant",
    Verdict.FAILS: "The command fails",
    Verdict.BROKEN: "The command succeeds, but what it installs would not work",
    Verdict.UNKNOWN: "The command could not be judged, because a source did not answer",
    Verdict.RETIRED: "This cell is retired, and is not judged",
}

_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def platform_title(platform: str) -> str:
    system, machine = parse_platform(platform)
    return f"{_SYSTEMS[system]} {machine}"


def day(when: date, now: datetime) -> str:
    """`9 Jun`, with the year unless it is this one."""
    return f"{when.day} {when:%b}" + ("" if when.year == now.year else f" {when.year}")


def moment(when: datetime, now: datetime) -> str:
    when = when.astimezone(UTC)
    return f"{day(when, now)}, {when:%H:%M} UTC"


def duration(span: timedelta) -> str:
    """In its two largest units: `3 d 4 h`, `45 min`."""
    seconds = max(0, int(span.total_seconds()))
    seconds -= seconds % 60 if seconds >= 600 else 0
    parts = [(seconds // 86400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "min"), (seconds % 60, "s")]
    first = next((place for place, (number, _) in enumerate(parts) if number), None)
    if first is None:
        return "0 s"
    return " ".join(f"{number} {unit}" for number, unit in parts[first : first + 2] if number)


def cadence(every: timedelta | str) -> str:
    return f"every {duration(every)}" if isinstance(every, timedelta) else f"at “{every}”"


def offer_note(cell: CellReport, report: WatchReport, now: datetime) -> str:
    """What the cell's last good build is, set beside the night that it ought to have."""
    if not cell.last_good:
        return "No listed build installs and loads here." if cell.verdict.is_bad else f"{MEANINGS[cell.verdict]}."
    night = cell.last_good.night
    if night and night < report.due and cell.verdict.is_bad:
        return f"The last good build is of {day(night, now)}, {count((report.due - night).days, 'night')} behind."
    build = f"the build of {day(night, now)}" if night else "a build"
    return f"This pins {build}, " + ("the newest." if cell.verdict is Verdict.OK else "the last known to be good.")
