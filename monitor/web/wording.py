"""Dates, durations and signs as the pages say them. All times are UTC."""

from datetime import UTC, date, datetime, timedelta

from checks.model.cell import ANY_PYTHON, Cell, Verdict
from checks.model.platform import parse_platform
from checks.model.report import EndReason
from checks.model.variant import DEFAULT

# Every sign that a cell can have, in the order of a legend. The last four are only for past nights.
MEANINGS: dict[str, str] = {
    Verdict.OK: "The command gets the build that it should",
    Verdict.PENDING: "The command is fine, and a later night is still uploading",
    Verdict.STALE: "The command succeeds, but not with the build that it should get",
    Verdict.WRONG_VARIANT: "The command succeeds, but with another variant",
    Verdict.FAILS: "The command fails",
    Verdict.BROKEN: "The command succeeds, but what it installs would not work",
    "error": "An open error names this cell",
    "waiting": "Another Python of this build has an error, and this one is still to be read",
    Verdict.UNKNOWN: "The command could not be judged, because a source did not answer",
    Verdict.RETIRED: "This cell is retired, and is not judged",
    "no-build": "Nothing was built for this cell on this night",
    "not-judged": "A build was listed, but no scan judged it",
    "not-read": "No scan could tell whether this night was built",
    "not-due": "No build was due",
}
GLOSSES = {
    Verdict.PENDING: "a later night is uploading",
    Verdict.STALE: "installs, but not the build it should",
    Verdict.WRONG_VARIANT: "installs another variant",
    Verdict.BROKEN: "installs, but would not work",
    "error": "an open error names it",
    "waiting": "to be read, since another Python has an error",
    Verdict.UNKNOWN: "a source did not answer",
    "no-build": "nothing was built on this night",
    "not-judged": "built, but no scan judged it",
    "not-read": "could not be judged",
}
ENDINGS = {
    EndReason.RECOVERED: "recovered",
    EndReason.RETIRED: "cells retired",
    EndReason.UNCHECKED: "no longer checked",
    EndReason.MUTED: "ended while muted",
    EndReason.WATCH_REMOVED: "watch renamed or removed",
    None: "ended",  # before reasons were stored
}

_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def platform_title(platform: str) -> str:
    system, machine = parse_platform(platform)
    return f"{_SYSTEMS[system]} {machine}"


def day(when: date, now: date) -> str:
    """Write `9 Jun`, with the year unless it is this one."""
    return f"{when.day} {when:%b}" + ("" if when.year == now.year else f" {when.year}")


def moment(when: datetime, now: datetime) -> str:
    when = when.astimezone(UTC)
    return f"{day(when, now)}, {when:%H:%M} UTC"


def duration(span: timedelta) -> str:
    """Write it in its two largest units: `3 d 4 h`, `45 min`."""
    seconds = max(0, int(span.total_seconds()))
    seconds -= seconds % 60 if seconds >= 600 else 0
    parts = [(seconds // 86400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "min"), (seconds % 60, "s")]
    first = next((place for place, (number, _) in enumerate(parts) if number), None)
    if first is None:
        return "0 s"
    return " ".join(f"{number} {unit}" for number, unit in parts[first : first + 2] if number)


def cadence(every: timedelta | str) -> str:
    return f"every {duration(every)}" if isinstance(every, timedelta) else f"at “{every}”"


def cell_title(cell: Cell | str) -> str:
    variant, platform, python = Cell.parse(cell) if isinstance(cell, str) else cell
    parts = [platform_title(platform), "any Python" if python == ANY_PYTHON else f"Python {python}"]
    return " · ".join(parts if variant == DEFAULT else [variant, *parts])
