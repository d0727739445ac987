"""A scan's report: counts, then findings with their workarounds, then the matrix and how deep it was checked."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from checks.model.cell import as_globs, python_order
from checks.model.finding import Finding
from checks.model.report import WatchReport, report_json
from checks.model.status import CellStatus, Health, cell_statuses
from checks.model.wording import count
from monitor.cli.actions import tell_runner
from monitor.cli.options import Format
from monitor.cli.output.depth import depth_of_scan, is_metadata_only, skips_of_scan
from monitor.cli.output.findings import finding_counts, finding_lines, finding_markdown, unchecked_line
from monitor.cli.output.terminal import heading, note, paint, show, spaced, width, wrap
from monitor.text import code_block, code_span, markdown_table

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


def show_reports(reports: Sequence[WatchReport], format: Format) -> None:
    if format is Format.JSON:
        show([json.dumps(report_json(reports))])
    else:
        show(spaced(as_text(report) if format is Format.TEXT else [as_markdown(report)] for report in reports))
    tell_runner(reports, map(as_markdown, reports))


def _grid(report: WatchReport) -> tuple[list[str], _Rows]:
    rows: _Rows = {}
    for status in cell_statuses(report).values():
        rows.setdefault(f"{status.cell.variant}/{status.cell.platform}", {})[status.cell.python] = status
    return sorted({python for row in rows.values() for python in row}, key=python_order), rows


def _counts(report: WatchReport, rows: _Rows) -> str:
    labels = Counter(status.label for row in rows.values() for status in row.values())
    words = {"error": "with an error"}
    if is_metadata_only(report):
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


def as_text(report: WatchReport) -> Iterator[str]:
    pythons, rows = _grid(report)
    yield from heading(f"{report.name}: {_counts(report, rows)}")
    yield from note(_circumstances(report))
    for finding in report.findings:
        yield from ("", *finding_lines(finding, _where(report, finding)))
    for finding in report.unchecked:
        yield from ("", *wrap(unchecked_line(finding, _where(report, finding)), "", "  "))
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
    for text in (legend, depth_of_scan(report), *skips_of_scan(report)):
        yield from note(text)


def as_markdown(report: WatchReport) -> str:
    pythons, rows = _grid(report)
    parts = [f"## {code_span(report.name)}: {_counts(report, rows)}", _circumstances(report)]
    for finding in report.findings:
        parts += finding_markdown(finding, _where(report, finding))
    if report.unchecked:
        parts.append(code_block([unchecked_line(finding, _where(report, finding)) for finding in report.unchecked]))
    table = [[code_span(name), *(_entry(row.get(python)) for python in pythons)] for name, row in rows.items()]
    parts += ["### Matrix", markdown_table(["Cell", *pythons], table)] if rows else []
    skips = list(skips_of_scan(report))
    parts += [depth_of_scan(report), code_block(skips) if skips else ""]
    return "\n\n".join(filter(None, parts))


def _entry(status: CellStatus | None) -> str:
    return "" if status is None else f"**{status.label}**" if status.health is Health.BAD else status.label
