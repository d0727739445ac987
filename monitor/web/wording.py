"""What all pages say alike: signs, titles, findings' text, and the commands that a reader can paste."""

import re
import shlex
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from checks.advice.recommendation import remarks
from checks.model.cell import ANY_PYTHON, DEFAULT, Cell, Verdict, parse_platform
from checks.model.finding import Finding
from checks.model.report import WatchReport
from checks.model.status import CellStatus
from checks.model.wording import count
from monitor.config.values import plain_message
from monitor.history.calendar import Mark
from monitor.receivers.wording import length
from monitor.text import printable
from monitor.web.status import WatchStatus

_CODE = re.compile(r"`([^`]+)`")
_OF_TRACEBACK = re.compile(r" |\S+, line \d+, in ")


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


def prose(text: str) -> Markup:
    """Escape text, and set what stands in backticks as code. It quotes indexes, so nothing in it becomes a link."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(printable(text)))))


def evidence_shown(finding: Finding) -> list[str]:
    """Leave out the lines that only give an address which the page links."""
    return [line for line in finding.evidence if not line.endswith(tuple(link.url for link in finding.links))]


def passages(evidence: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Pair each line of evidence with the frames of a traceback, or the indented lines, under it."""
    found: list[tuple[str, list[str]]] = [("", [])]
    for line in (line for entry in evidence for line in entry.expandtabs().split("\n")):
        if _OF_TRACEBACK.match(line):
            found[-1][1].append(line)
        else:
            found.append((line, []))
    return found if found[0][1] else found[1:]


def offer_note(status: CellStatus, report: WatchReport) -> str:
    """Say which build is recommended for a cell, and what to know of it. Pages set the warning of pruning apart."""
    sentences = [remark for remark in remarks(status) if remark != status.pruning]
    if night := status.recommended and status.recommended.night:
        newest = max(filter(None, (night, status.report.night, None if status.is_good else report.target)))
        held = f"Held back at the build of {night}, {count((newest - night).days, 'night')} behind that of {newest}."
        pinned = f"This pins the build of {night}{', the newest' if status.is_good else ''}."
        sentences.insert(0, held if night < newest else pinned)
    return " ".join(sentences)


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
