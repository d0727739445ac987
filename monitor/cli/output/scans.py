"""A scan's report: counts, then findings with their workarounds, then the matrix."""

from collections import Counter
from collections.abc import Iterator

from checks.model.cell import Verdict, as_globs, python_order
from checks.model.finding import Finding
from checks.model.report import WatchReport
from checks.model.wording import count
from monitor.cli.output.findings import finding_counts, finding_lines, finding_markdown
from monitor.cli.output.terminal import paint, width, wrap
from monitor.text import code_span

# Five letters at most, and capitals for what is wrong, so that the matrix reads without colour.
MARKS = {
    Verdict.OK: ("ok", "green"),
    Verdict.PENDING: ("pend", "cyan"),
    Verdict.STALE: ("STALE", "yellow"),
    Verdict.WRONG_VARIANT: ("WRONG", "red"),
    Verdict.FAILS: ("FAILS", "red"),
    Verdict.BROKEN: ("BROKE", "red"),
    Verdict.UNKNOWN: ("?", "magenta"),
    Verdict.RETIRED: ("-", None),
}
_COLUMN = 6


def _counts(report: WatchReport) -> str:
    verdicts = Counter(each.verdict for each in report.cells)
    cells = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])
    totals = f"{finding_counts(report.findings) or 'no findings'}; {count(len(report.cells), 'cell')}"
    return f"{totals}: {cells}" if cells else totals


def _circumstances(report: WatchReport) -> str:
    target = f"; target night {report.target}" if report.target else ""
    cost = f"{count(report.requests, 'request')}, {report.seconds:.1f} s"
    return f"As of {report.scanned_at:%Y-%m-%d %H:%M} UTC{target}; {cost}"


def _where(report: WatchReport, finding: Finding) -> list[str]:
    return [*as_globs(finding.cells, report.by_name), *finding.gaps]


def _grid(report: WatchReport) -> tuple[list[str], dict[str, dict[str, Verdict]]]:
    rows: dict[str, dict[str, Verdict]] = {}
    for each in report.cells:
        rows.setdefault(f"{each.cell.variant}/{each.cell.platform}", {})[each.cell.python] = each.verdict
    return sorted({each.cell.python for each in report.cells}, key=python_order), rows


def as_text(report: WatchReport) -> Iterator[str]:
    yield from (paint(line, bold=True) for line in wrap(f"{report.name}: {_counts(report)}", "", "  "))
    yield from (paint(line, dim=True) for line in wrap(_circumstances(report)))
    for finding in report.findings:
        yield ""
        yield from finding_lines(finding, _where(report, finding))
    pythons, rows = _grid(report)
    margin = max(map(len, rows), default=0) + 2
    at_once = max(1, (width() + 1 - margin) // _COLUMN)
    for start in range(0, len(pythons), at_once):
        columns = pythons[start : start + at_once]
        yield ""
        yield paint(" " * margin + "".join(python.ljust(_COLUMN) for python in columns).rstrip(), bold=True)
        for label, verdicts in rows.items():
            marks = (MARKS[verdicts[python]] if python in verdicts else ("", None) for python in columns)
            yield (
                label.ljust(margin)
                + "".join(paint(mark, colour) + " " * (_COLUMN - len(mark)) for mark, colour in marks)
            ).rstrip()
    used = {each.verdict for each in report.cells}
    legend = [
        f"{mark} = {verdict}" for verdict, (mark, _) in MARKS.items() if verdict in used and mark.lower() != verdict
    ]
    yield from (paint(line, dim=True) for line in wrap(", ".join(legend)))


def as_markdown(report: WatchReport) -> Iterator[str]:
    parts = [f"## {code_span(report.name)}: {_counts(report)}", _circumstances(report)]
    for finding in report.findings:
        parts += finding_markdown(finding, _where(report, finding))
    pythons, rows = _grid(report)
    table = [["Cell", *pythons], ["---"] * (len(pythons) + 1)]
    for label, verdicts in rows.items():
        found = map(verdicts.get, pythons)
        table.append([code_span(label), *(f"**{each}**" if each and each.is_bad else each or "" for each in found)])
    if rows:
        parts += ["### Matrix", "\n".join(f"| {' | '.join(row)} |" for row in table)]
    yield "\n\n".join(filter(None, parts))
