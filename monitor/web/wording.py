"""States, cells, durations and bad parameters as all pages say them."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from checks.model.cell import ANY_PYTHON, DEFAULT, Cell, Verdict, parse_platform
from monitor.config.values import plain_message
from monitor.history.calendar import Mark
from monitor.receivers.wording import length
from monitor.text import printable


class Sign(NamedTuple):
    word: str
    meaning: str


# Every sign that a cell can have, in the order of a legend. The last four are only on a night's page.
SIGNS: dict[str, Sign] = {
    Verdict.OK: Sign("good", "gets the build that it should"),
    Verdict.PENDING: Sign("good (pending)", "a later night is uploading"),
    Verdict.STALE: Sign("bad (stale)", "installs, but not the build that it should"),
    Verdict.WRONG_VARIANT: Sign("bad (wrong-variant)", "installs another variant"),
    Verdict.FAILS: Sign("bad (fails)", "the command fails"),
    Verdict.BROKEN: Sign("bad (broken)", "installs, but would not work"),
    "error": Sign("bad", "installs, but the build has this fault"),
    "waiting": Sign("unknown (waiting)", "its checks have yet to pass"),
    Verdict.UNKNOWN: Sign("unknown", "could not be judged"),
    Verdict.RETIRED: Sign("retired", "no longer judged"),
    "mended": Sign(Mark.MENDED, "mended later that night"),
    "not-built": Sign(Mark.MISSING, "gets an earlier build"),
    "not-judged": Sign(Mark.BUILT, "built, but no scan saw it as the newest"),
    "not-due": Sign(Mark.QUIET, "no build was expected yet"),
}

_PLAINER = {"date": "must be a day, such as 2025-06-10", "int": "must be a whole number"}  # by the start of the type
_SYSTEMS = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def platform_title(platform: str) -> str:
    system, machine = parse_platform(platform)
    return f"{_SYSTEMS[system]} {machine}"


def cadence(every: timedelta | str) -> str:
    return f"every {length(every)}" if isinstance(every, timedelta) else f"at “{every}”"


def cell_title(cell: Cell | str) -> str:
    variant, platform, python = Cell.parse(cell) if isinstance(cell, str) else cell
    parts = [platform_title(platform), "any Python" if python == ANY_PYTHON else f"Python {python}"]
    return " · ".join(parts if variant == DEFAULT else [variant, *parts])


def bad_parameters(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Reword pydantic's errors, each under its parameter's name."""
    return {
        str(error["loc"][-1]): _PLAINER.get(error.get("type", "").partition("_")[0]) or printable(plain_message(error))
        for error in errors
    }
