"""A scan's report: counts, findings with their workarounds, the matrix, how deep it was checked, and the pin."""

import json
import logging
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, starmap, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from checks.changes.wording import TO_REPEAT
from checks.model.cell import Verdict, as_globs, python_order
from checks.model.finding import Finding, Level, Severity, Skip
from checks.model.report import WatchReport, report_json
from checks.model.status import CellStatus, Health, cell_statuses
from checks.model.wording import count, listing
from monitor.cli.terminal import Format, heading, note, paint, safe, show, spaced, width, wrap
from monitor.text import code_block, code_span, markdown_table, printable

if TYPE_CHECKING:
    from monitor.pin import PinDecision

# By a cell's label. Five letters at most, and capitals for what is wrong, so that the matrix reads without colour.
MARKS = {
    "ok": ("ok", "green"),
    "pending": ("pend", "cyan"),
    "stale": ("STALE", "yellow"),
    "wrong-variant": ("WRONG", "red"),
    "fails": ("FAILS", "red"),
    "broken": ("BROKE", "red"),
    "error": ("ERROR", "red"),
    "waiting": ("wait", "magenta"),
    "unknown": ("?", "magenta"),
    "retired": ("-", None),
}
_MEANINGS = {"error": "installs, and an error names it", "waiting": "has yet to pass a level, so it is not recommended"}
_COLUMN = 6

_Rows = dict[str, dict[str, CellStatus]]  # by variant and platform, then by Python
COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_NOUNS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
LONGEST_REASON = 110


class Pinned(NamedTuple):
    decision: "PinDecision"
    moved: bool | None  # None in the job that only tests

    def sentences(self) -> Iterator[str]:
        pin = self.decision.pin
        if pin.night:
            verb = {True: "moved to", False: "stays on", None: "would be on"}[self.moved]
            behind = f"; the newest is {pin.newest}" if pin.newest and pin.newest != pin.night else ""
            yield f"{pin.file} {verb} the night of {pin.night}{behind}."
        else:
            yield f"{pin.file} is left as it is."
        yield from map(safe, filter(None, [pin.why, self.decision.pruning]))

    def output(self) -> list[str]:
        lines = [f"  {line}" for line in self.decision.output]
        return ["The test's last lines:", *lines] if lines else []


def show_reports(reports: Sequence[WatchReport], format: Format, pins: Sequence[Pinned] = ()) -> None:
    """`pins` has one for each report, or none."""
    from monitor.cli.actions import tell_runner

    pairs = list(zip_longest(reports, pins))
    if format == "json":
        content = report_json(reports)
        for watch, (decision, moved) in zip(content["watches"], pins, strict=False):
            watch["pin"] |= {"moved": bool(moved), "pruning": decision.pruning, "output": decision.output}
        show([json.dumps(content)])
    else:
        show(spaced(_as_text(*pair) if format == "text" else [as_markdown(*pair)] for pair in pairs))
    tell_runner(reports, starmap(as_markdown, pairs))


def _grid(report: WatchReport) -> tuple[list[str], _Rows]:
    rows: _Rows = {}
    for status in cell_statuses(report).values():
        rows.setdefault(f"{status.cell.variant}/{status.cell.platform}", {})[status.cell.python] = status
    return sorted({python for row in rows.values() for python in row}, key=python_order), rows


def _counts(report: WatchReport, rows: _Rows) -> str:
    labels = Counter(status.label for row in rows.values() for status in row.values())
    words = {"error": "with an error"}
    if report.levels == {Level.METADATA}:
        words["ok"] = "installs" if labels["ok"] == 1 else "install"
    cells = ", ".join(f"{labels[label]} {words.get(label, label)}" for label in MARKS if labels[label])
    known = f", {len(report.unchecked)} known from earlier scans" if report.unchecked else ""
    totals = f"{finding_counts(report.findings) or 'no findings'}{known}; {count(len(report.cells), 'cell')}"
    return f"{totals}: {cells}" if cells else totals


def _circumstances(report: WatchReport) -> str:
    target = f"; target night {report.target}" if report.target else ""
    cost = f"{count(report.requests, 'request')}, {report.seconds:.1f} s"
    return f"As of {report.scanned_at:%Y-%m-%d %H:%M} UTC{target}; {cost}"


def _where(report: WatchReport, finding: Finding) -> list[str]:
    return [*as_globs(finding.cells, report.by_name), *finding.gaps]


def _as_text(report: WatchReport, pin: Pinned | None) -> Iterator[str]:
    pythons, rows = _grid(report)
    yield from heading(f"{report.name}: {_counts(report, rows)}")
    yield from note(_circumstances(report))
    for finding in report.findings:
        yield from ("", *finding_lines(finding, _where(report, finding)))
    for finding in report.unchecked:
        yield from ("", *wrap(_unchecked_line(finding, _where(report, finding)), "", "  "))
    margin = max(map(len, rows), default=0) + 2
    at_once = max(1, (width() + 1 - margin) // _COLUMN)
    for start in range(0, len(pythons), at_once):
        columns = pythons[start : start + at_once]
        yield ""
        yield paint(" " * margin + "".join(python.ljust(_COLUMN) for python in columns).rstrip(), bold=True)
        for name, row in rows.items():
            marks = (MARKS[row[python].label] if python in row else ("", None) for python in columns)
            painted = (paint(mark, colour) + " " * (_COLUMN - len(mark)) for mark, colour in marks)
            yield (name.ljust(margin) + "".join(painted)).rstrip()
    used = {status.label for row in rows.values() for status in row.values()}
    meanings = ((mark, _MEANINGS.get(label, label)) for label, (mark, _) in MARKS.items() if label in used)
    legend = ", ".join(f"{mark} = {meaning}" for mark, meaning in meanings if mark.lower() != meaning)
    for text in (legend, _depth_of_scan(report), *_skips_of_scan(report)):
        yield from note(text)
    if pin:
        yield from ("", *chain(*map(heading, pin.sentences())), *pin.output())


def as_markdown(report: WatchReport, pin: Pinned | None) -> str:
    pythons, rows = _grid(report)
    parts = [code_block([*pin.sentences(), *pin.output()])] if pin else []
    parts += [f"## {code_span(report.name)}: {_counts(report, rows)}", _circumstances(report)]
    for finding in report.findings:
        parts += finding_markdown(finding, _where(report, finding))
    if report.unchecked:
        parts.append(code_block([_unchecked_line(finding, _where(report, finding)) for finding in report.unchecked]))
    table = [[code_span(name), *(_entry(row.get(python)) for python in pythons)] for name, row in rows.items()]
    parts += ["### Matrix", markdown_table(["Cell", *pythons], table)] if rows else []
    skips = list(_skips_of_scan(report))
    parts += [_depth_of_scan(report), code_block(skips) if skips else ""]
    return "\n\n".join(filter(None, parts))


def _entry(status: CellStatus | None) -> str:
    return "" if status is None else f"**{status.label}**" if status.health is Health.BAD else status.label


def finding_counts(findings: Sequence[Finding]) -> str:
    """Such as `2 errors, 1 note`; empty for none."""
    severities = Counter(finding.severity for finding in findings if finding.muted is None)
    counts = [count(severities[severity], noun) for severity, noun in _NOUNS.items() if severities[severity]]
    muted = len(findings) - severities.total()
    return ", ".join([*counts, f"{muted} muted"] if muted else counts)


def finding_lines(finding: Finding, where: Sequence[str] = ()) -> Iterator[str]:
    label = "MUTED" if finding.muted is not None else finding.severity.upper()
    subject = finding.check + (f": {printable(finding.package)}" if finding.package else "")
    since = f"  since {_since(finding)}" if finding.since else ""
    colour = None if finding.muted is not None else COLOURS[finding.severity]
    yield f"{paint(label, colour, bold=True)} {paint(subject, bold=True)}{paint(since, dim=True)}"
    yield from wrap(finding.summary, "  ")
    if where:
        yield from wrap("  ".join(where), f"  Cells ({len(finding.cells)}): " if finding.cells else "  Where: ")
    if finding.muted is not None:
        yield from wrap(finding.muted, "  Reason: ")
        return
    for line in finding.evidence:
        yield from [f"  - {printable(line)}"] if line.startswith(TO_REPEAT) else wrap(line, "  - ")
    yield from wrap(finding.fix, "  Fix: ")
    if finding.workaround:
        yield f"  Workaround{_for_cell(finding, printable)}:"
        yield "    " + paint(printable(finding.workaround), "green")  # on one line, to paste
    yield paint(f"  More: {_explanation(finding)}", dim=True)


def _unchecked_line(finding: Finding, where: Sequence[str]) -> str:
    """Word an open finding that a scan could not look for."""
    since = f" since {finding.unchecked_since:%Y-%m-%d %H:%M} UTC" if finding.unchecked_since else ""
    label = "muted" if finding.muted is not None else finding.severity
    cells = f" ({', '.join(where)})" if where else ""
    return f"Known {label}, not checked{since}: {finding.check}: {finding.summary}{cells}"


def finding_markdown(finding: Finding, where: list[str]) -> Iterator[str]:
    """Text from an index is only ever inside code, where no markup or mention comes alive."""
    label = "Muted" if finding.muted is not None else finding.severity.capitalize()
    yield f"### {label}: {finding.check}" + (f" {code_span(finding.package)}" if finding.package else "")
    yield code_block([finding.summary, "", *(f"- {line}" for line in finding.evidence), "", f"Fix: {finding.fix}"])
    facts = [f"**Cells:** {', '.join(map(code_span, where))}"] if where else []
    facts += [f"**Since:** {_since(finding)}"] if finding.since else []
    facts += [f"**More:** {code_span(_explanation(finding))}"]
    yield " · ".join(facts)
    if finding.workaround:
        yield f"Workaround{_for_cell(finding, code_span)}:"
        yield code_block([finding.workaround], "sh")


def _explanation(finding: Finding) -> str:
    return finding.docs or f"nightly-monitor explain {finding.check}"


def _for_cell(finding: Finding, as_text: Callable[[str], str]) -> str:
    return f" for {as_text(finding.workaround_cell)}" if finding.workaround_cell and finding.cells[1:] else ""


def _since(finding: Finding) -> str:
    return f"{finding.since} or earlier" if finding.since_or_earlier else str(finding.since)


def _depth_of_scan(report: WatchReport) -> str:
    """Say in how many cells each level ran."""
    cells = [cell for cell in report.cells if cell.verdict is not Verdict.RETIRED]
    ran = Counter(level for cell in cells for level in cell.checked)
    if ran and report.levels == {Level.METADATA}:
        return "Checked: metadata only. A cell that installs may still fail to import; --inspect reads its files."
    parts = (level + f" in {count(ran[level], 'cell')}" * (ran[level] < len(cells)) for level in Level.in_order(ran))
    return f"Checked: {listing(parts) or 'nothing'}."


def _skips_of_scan(report: WatchReport) -> Iterator[str]:
    """Leave out what a cell's verdict explains already, unless all is asked for."""
    cells = [cell for cell in report.cells if _is_verbose() or cell.gets]
    skips = Counter(skip for cell in cells for skip in cell.skipped)
    never_ran = {skip for cell in cells for skip in cell.skipped if skip.level not in cell.checked}
    ordered = sorted(skips, key=lambda skip: (skip not in never_ran, -skips[skip]))
    return not_checked({skip: f", {count(skips[skip], 'cell')}" for skip in ordered})


def _is_verbose() -> bool:
    return logging.getLogger("monitor").isEnabledFor(logging.DEBUG)


def not_checked(skips: Mapping[Skip, str]) -> Iterator[str]:
    """Yield one line, with the first skip and the number of doubts; or a line for each. `skips` tells where each is."""
    if _is_verbose():
        for skip, where in skips.items():
            names = f": {', '.join(skip.doubts)}" if skip.doubts else ""
            yield f"Not checked ({skip.level}{where}): {skip.reason}{names}"
        return
    left_out = [skip for skip in skips if not skip.doubts]
    doubts = {name for skip in skips for name in skip.doubts}
    parts, has_more = [], bool(doubts or left_out[1:])
    for skip in left_out[:1]:
        reason = textwrap.shorten(skip.reason, LONGEST_REASON, placeholder=" …", break_on_hyphens=False)
        parts.append(f"{reason} ({skip.level}{skips[skip]})")
        has_more |= len(skip.reason) > LONGEST_REASON
    parts += [f"{count(len(left_out) - 1, 'other thing')}"] if left_out[1:] else []
    parts += [f"{count(len(doubts), 'name')} that only --smoke can confirm"] if doubts else []
    if parts:
        yield f"Not checked: {'; '.join(parts)}." + (" -v lists all." if has_more else "")
