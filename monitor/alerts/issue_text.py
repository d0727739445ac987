"""An incident as the bug report that a maintainer would wish for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from checks.model.cell import Verdict
from checks.model.finding import Finding
from checks.model.wording import count, listing
from monitor.alerts import marker, wording
from monitor.alerts.model import Incident
from monitor.alerts.tables import Message
from monitor.alerts.wording import clip
from monitor.config.settings import Config
from monitor.text import code_block, code_span

LONGEST_TITLE = 200  # GitHub takes 256 characters
LONGEST_BODY = 60_000  # in bytes; GitHub takes 65,536 characters
_TABLE_BYTES = 15_000
_EVIDENCE_LINES = 30
_UNGROUPED_CELLS = 12
_SILENT_VERDICTS = {
    Verdict.STALE: "Where it is stale, users see no error: the command succeeds, but not with the due build.",
    Verdict.WRONG_VARIANT: "Where it is wrong-variant, users see no error: the command installs another variant.",
}
_HEAD = re.compile(marker.PATTERN.pattern + r"\s*(?:\*\*Status:\*\*[^\r\n]*)?", re.MULTILINE)


class IssueText(NamedTuple):
    title: str
    body: str


def issue(incidents: Mapping[int, Incident], config: Config, current_body: str = "") -> IssueText:
    """One incident's issue, or the summary of several; they are given by id."""
    (incident_id, incident), *others = incidents.items()
    if others:
        checks = listing(dict.fromkeys(each.check for each in incidents.values()), 5)
        title = f"[{incident.watch}] {len(incidents)} more incidents: {checks}"
        lasting = sum(not each.closed_at for each in incidents.values())
        status = f"{lasting} of {len(incidents)} incidents open"
    else:
        title, status = wording.headline(incident), wording.status(incident)
    title = clip(title, LONGEST_TITLE)
    head = f"{marker.write(marker.Marker(title, list(incidents.values())))}\n\n**Status:** {status}."
    if not (others or incident.findings) and _HEAD.search(current_body):
        # Adopted after its cause had gone: the issue holds the only copy of the evidence.
        return IssueText(title, _HEAD.sub(lambda _: head, current_body, count=1))
    room = LONGEST_BODY - len(head)
    parts = _summary(incidents, config, room) if others else _report(incident_id, incident, config, room)
    return IssueText(title, "\n\n".join([head, *parts]))


def comment(message: Message, incident: Incident, *, shared: bool) -> str:
    """In a summary, which is `shared`, a note says which incident it is about."""
    subject = f"**{incident.check}:** " if shared else ""
    return f"{subject}{_prose(message.text)}\n\n{marker.note(message.key)}"


def _report(incident_id: int, incident: Incident, config: Config, room: int) -> list[str]:
    tail = [*_table(incident), "---", _footer(incident_id, incident, config)]
    said: set[str] = set()
    sections = (_section(incident, finding, said) for finding in incident.findings)
    shown = _fitting(sections, room - _size(tail) - 4000)
    if rest := [finding.package or finding.check for finding in incident.findings[len(shown) :]]:
        names = listing((code_span(clip(name, 60)) for name in rest), 15)
        shown.append(f"No room for {count(len(rest), 'more finding')}: {names}. `nightly-monitor scan` prints all.")
    return [*shown, *tail]


def _section(incident: Incident, finding: Finding, said: set[str]) -> str:
    """Advice that an earlier finding has `said` is not repeated."""
    since = f" Since {finding.since}." if finding.since else ""
    muted = " (muted)" if finding.muted is not None else ""
    parts = [
        f"### {code_span(clip(finding.package or finding.check, 200))}{muted}",
        f"**Cause:** {_prose(finding.summary.rstrip('.'))}.{since}",
    ]
    if lines := [clip(line, 400) for line in finding.evidence]:
        more = [f"… and {count(len(lines) - _EVIDENCE_LINES, 'more line')}"] if lines[_EVIDENCE_LINES:] else []
        parts.append(code_block(lines[:_EVIDENCE_LINES] + more))
    if finding.gaps:
        parts.append(f"**Not built at all:** {listing(map(code_span, finding.gaps), 12)}")
    advice = [f"**Fix:** {_prose(finding.fix)}"] if finding.fix else []
    if example := wording.reproduction(incident, finding):
        advice.append(f"**Reproduce** on {code_span(example[0])}:\n\n{_command(example[1])}")
    if finding.workaround:
        advice.append(f"**Workaround** for users, until this is fixed:\n\n{_command(finding.workaround)}")
    parts += [each for each in advice if each not in said]
    said.update(advice)
    return "\n\n".join(parts)


def _table(incident: Incident) -> list[str]:
    if not incident.cells:
        return []
    alike = defaultdict(list)
    for cell in incident.cells:
        alike[cell.verdict, cell.gets, cell.last_good].append(cell.name)
    rows = [
        f"| {_entry(name)} | {verdict} | {_entry(gets) or 'nothing'} | {_entry(last_good) or 'none listed'} |"
        for (verdict, gets, last_good), names in alike.items()
        for name in (wording.by_platform(names) if len(incident.cells) > _UNGROUPED_CELLS else names)
    ]
    shown = _fitting(rows, _TABLE_BYTES)
    lines = ["| Cell | Verdict | The command gets | Last good build |", "| --- | --- | --- | --- |", *shown]
    more = [f"No room for {count(len(rows) - len(shown), 'more row')}."] if rows[len(shown) :] else []
    verdicts = {cell.verdict for cell in incident.cells}
    legend = [meaning for verdict, meaning in _SILENT_VERDICTS.items() if verdict in verdicts]
    return [f"### {count(len(incident.cells), 'affected cell')}", "\n".join(lines), *more, *legend]


def _summary(incidents: Mapping[int, Incident], config: Config, room: int) -> list[str]:
    parts = ["One scan found more than `max_new_issues` allows, so these incidents share an issue."]
    for incident_id, incident in incidents.items():
        heading = f"## {incident.check}\n\n{wording.status(incident)}: {_prose(clip(incident.title, 300))}"
        said: set[str] = set()
        sections = (_section(incident, finding, said) for finding in incident.findings)
        cells = listing(map(code_span, wording.by_platform([cell.name for cell in incident.cells])))
        tail = [*([f"**Cells:** {cells}"] if cells else []), _links(incident_id, incident, config)]
        parts += [heading, *_fitting(sections, room // len(incidents) - _size([heading, *tail]) - 100), *tail]
    return _fitting(filter(None, parts), room)


def _footer(incident_id: int, incident: Incident, config: Config) -> str:
    links = _links(incident_id, incident, config)
    return (
        f"Found by the {code_span(incident.check)} check of nightly-monitor, which keeps this description current "
        "and closes the issue on recovery. If you close it, it stays closed while the incident lasts."
    ) + (links and f"\n\n{links}")


def _links(incident_id: int, incident: Incident, config: Config) -> str:
    return " · ".join(f"[{label}]({url})" for label, url in wording.links(incident_id, incident, config).items())


def _prose(text: str) -> str:
    return wording.prose(text, code_span)


def _command(command: str) -> str:
    return code_block([clip(command, 3000)], "sh")


def _entry(text: str) -> str:
    """A table is split at its bars before code spans are read."""
    return text and code_span(clip(text, 150).replace("|", "¦"))


def _size(parts: Iterable[str]) -> int:
    return sum(len(part.encode()) + 2 for part in parts)


def _fitting(parts: Iterable[str], room: int) -> list[str]:
    taken = []
    for part in parts:
        room -= _size([part])
        if room < 0:
            break
        taken.append(part)
    return taken
