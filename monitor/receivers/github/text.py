"""An incident as the bug report that a maintainer would wish for."""

import re
from collections.abc import Iterable, Mapping

from checks.model.cell import Verdict
from checks.model.finding import Finding
from checks.model.groups import grouped
from checks.model.wording import count, listing
from monitor.incident import Incident
from monitor.receivers import wording
from monitor.receivers.github import marker
from monitor.receivers.interface import AlertBatch, Notification
from monitor.receivers.wording import clip, prose
from monitor.text import code_block, code_span

LONGEST_TITLE = 250  # GitHub takes 256 characters
LONGEST_BODY = 60_000  # in bytes; GitHub takes 65,536 characters
_TABLE_BYTES = 15_000
_EVIDENCE_LINES = 30  # at each end: a traceback or a test's output tells most in its last
_UNGROUPED_CELLS = 12
_SILENT_VERDICTS = {
    Verdict.STALE: "Where it is stale, users see no error: the command succeeds, but not with the due build.",
    Verdict.WRONG_VARIANT: "Where it is wrong-variant, users see no error: the command installs another variant.",
}
_HEAD = re.compile(marker.PATTERN.pattern + r"\s*(?:\*\*Status:\*\*[^\r\n]*)?", re.MULTILINE)


def issue(batch: AlertBatch, current_body: str = "") -> tuple[str, str]:
    """Write the title and body of one incident's issue, or of the summary of several."""
    incidents = batch.incidents
    (incident_id, incident), *others = incidents.items()
    if others:
        checks = listing(dict.fromkeys(member.check for member in incidents.values()), 5)
        title = f"[{incident.watch}] {len(incidents)} more incidents: {checks}"
        lasting = sum(not member.closed_at for member in incidents.values())
        status = f"{lasting} of {len(incidents)} incidents open"
    else:
        title, status = wording.headline(incident), wording.status(incident, prose)
    title = clip(title, LONGEST_TITLE)
    head = f"{marker.write(marker.Marker(title, list(incidents.values())))}\n\n**Status:** {status}."
    if not (others or incident.findings) and _HEAD.search(current_body):
        # Adopted after its cause had gone: the issue holds the only copy of the evidence.
        return title, _HEAD.sub(lambda _: head, current_body, count=1)
    room = LONGEST_BODY - len(head)
    parts = _summary(batch, room) if others else _report(incident, batch.links[incident_id], room)
    return title, "\n\n".join([head, *parts])


def comment(batch: AlertBatch, note: Notification) -> str:
    """Write a note. In a summary, it says which incident it is about."""
    subject = f"**{batch.incidents[note.incident_id].check}:** " if len(batch.incidents) > 1 else ""
    return f"{subject}{prose(note.text)}\n\n{marker.note(note.key)}"


def _report(incident: Incident, links: Mapping[str, str], room: int) -> list[str]:
    tail = [*_table(incident), "---", _footer(incident, links)]
    said: set[str] = set()
    sections = (_section(incident, finding, said) for finding in incident.findings)
    shown = _fitting(sections, room - _size(tail) - 4000)
    if rest := [finding.package or finding.check for finding in incident.findings[len(shown) :]]:
        names = listing((code_span(clip(name, 60)) for name in rest), 15)
        shown.append(f"No room for {count(len(rest), 'more finding')}: {names}. `nightly-monitor scan` prints all.")
    return [*shown, *tail]


def _section(incident: Incident, finding: Finding, said: set[str]) -> str:
    """Write one finding. Advice that an earlier finding has `said` is not repeated."""
    muted = " (muted)" if finding.muted is not None else ""
    parts = [
        f"### {code_span(clip(finding.package or finding.check, 200))}{muted}",
        f"**Cause:** {prose(finding.summary.rstrip('.'))}. {wording.since(finding)}".strip(),
    ]
    if lines := [clip(line, 600) for line in finding.evidence]:
        if between := len(lines[_EVIDENCE_LINES:-_EVIDENCE_LINES]):
            lines[_EVIDENCE_LINES:-_EVIDENCE_LINES] = [f"… {count(between, 'more line')} …"]
        parts.append(code_block(lines))
    if finding.gaps:
        parts.append(f"**Not built at all:** {listing(map(code_span, finding.gaps), 12)}")
    advice = [_links(links)] if (links := wording.finding_links([finding])) else []
    if finding.fix:
        advice.append(f"**Fix:** {prose(finding.fix)}")
    if example := next((cell for cell in incident.cells if cell.name in finding.cells[:1]), None):
        advice.append(f"**Reproduce** on {code_span(example.name)}:\n\n{_command(example.command)}")
    if finding.workaround:
        cell = f" on {code_span(finding.workaround_cell)}" if finding.workaround_cell else ""
        advice.append(f"**Workaround** for users{cell}, until this is fixed:\n\n{_command(finding.workaround)}")
    parts += [part for part in advice if part not in said]
    said.update(advice)
    return "\n\n".join(parts)


def _table(incident: Incident) -> list[str]:
    if not incident.cells:
        return []
    alike = grouped(((cell.verdict, cell.gets, cell.last_good), cell.name) for cell in incident.cells)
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


def _summary(batch: AlertBatch, room: int) -> list[str]:
    incidents = batch.incidents
    parts = ["One scan found more than `max_new_issues` allows, so these incidents share an issue."]
    for incident_id, incident in incidents.items():
        heading = f"## {incident.check}\n\n{wording.status(incident, prose)}: {prose(clip(incident.title, 300))}"
        said: set[str] = set()
        sections = (_section(incident, finding, said) for finding in incident.findings)
        cells = listing(map(code_span, wording.by_platform([cell.name for cell in incident.cells])))
        tail = [*([f"**Cells:** {cells}"] if cells else []), _links(batch.links[incident_id].items())]
        parts += [heading, *_fitting(sections, room // len(incidents) - _size([heading, *tail]) - 100), *tail]
    return _fitting(filter(None, parts), room)


def _footer(incident: Incident, links: Mapping[str, str]) -> str:
    return (
        f"Found by the {code_span(incident.check)} check of nightly-monitor, which keeps this description current "
        "and closes the issue on recovery. If you close it, it stays closed while the incident lasts.\n\n"
    ) + (_links(links.items()) or f"About this check: {code_span(f'nightly-monitor explain {incident.check}')}")


def _links(links: Iterable[tuple[str, str]]) -> str:
    return " · ".join(f"[{prose(label)}]({url})" for label, url in links)


def _command(command: str) -> str:
    return code_block([clip(command, 3000)], "sh")


def _entry(text: str) -> str:
    """Write one entry of a table, which is split at its bars before code spans are read."""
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
