"""History as text: a character for each cell and night, then the findings."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from checks.model.cell import Verdict, as_globs
from checks.model.report import WatchReport
from monitor.cli.output.scans import MARKS
from monitor.cli.output.terminal import paint, width, wrap
from monitor.history.extract import Extract
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan

_LETTERS = {
    Verdict.OK: "o",
    Verdict.PENDING: "p",
    Verdict.STALE: "S",
    Verdict.WRONG_VARIANT: "W",
    Verdict.FAILS: "F",
    Verdict.BROKEN: "B",
    Verdict.UNKNOWN: "?",
}
_BUILT, _NOT_BUILT = "#", "."


def nights_that_fit(report: WatchReport) -> int:
    return max(7, width() - max(map(len, report.by_name), default=0) - 2)


def as_text(extracts: Sequence[Extract]) -> Iterator[str]:
    for extract in extracts:
        yield paint(f"{extract.report.name}: last scanned {extract.report.scanned_at:%Y-%m-%d %H:%M} UTC", bold=True)
        yield from _nights(extract)
        yield ""
        yield paint("Findings" if extract.findings else "No findings", bold=True)
        for span in extract.findings:
            yield from _finding(extract, span)
        yield ""
    legend = [
        f"{_BUILT} built",
        f"{_NOT_BUILT} no build",
        *(f"{letter} {verdict}" for verdict, letter in _LETTERS.items()),
    ]
    yield from (
        paint(line, dim=True) for line in wrap("Nights: " + ", ".join(each.replace(" ", "\xa0") for each in legend))
    )


def _nights(extract: Extract) -> Iterator[str]:
    """In blocks as wide as the terminal, the last of which ends with the last night."""
    first = min((nights[0].night for nights in extract.cells.values() if nights), default=extract.last)
    days = [first + timedelta(offset) for offset in range((extract.last - first).days + 1)]
    margin, at_once = max((len(cell.name) for cell in extract.cells), default=0) + 2, nights_that_fit(extract.report)
    rows = {cell.name: {each.night: each for each in nights} for cell, nights in extract.cells.items()}
    for end in reversed(range(len(days), 0, -at_once)) if rows else ():
        block = days[max(0, end - at_once) : end]
        yield ""
        yield paint(f"{block[0]} to {block[-1]}".ljust(margin) + _ruler(block), dim=True).rstrip()
        for name, nights in rows.items():
            yield name.ljust(margin) + "".join(_mark(nights.get(day)) for day in block)


def _ruler(days: Sequence[date]) -> str:
    """Each Monday's date, starting above its column."""
    ruler = ""
    for column, day in enumerate(days):
        if day.weekday() == 0 and column + 6 <= len(days):
            ruler = ruler.ljust(column) + f"|{day:%m-%d}"
    return ruler


def _mark(night: Night | None) -> str:
    if night and night.verdict and (night.version or night.verdict != Verdict.OK):
        verdict = Verdict(night.verdict)
        return paint(_LETTERS[verdict], MARKS[verdict][1])
    return _BUILT if night and night.version else _NOT_BUILT


def _finding(extract: Extract, span: FindingSpan) -> Iterator[str]:
    finding = span.finding
    end = f"{span.ended_at:%Y-%m-%d %H:%M}" if span.ended_at else "still open"
    muted = ", muted" if finding["muted"] else ""
    yield from wrap(f"{span.started_at:%Y-%m-%d %H:%M} to {end}  {span.check} ({finding['severity']}{muted})", "  ")
    yield from wrap(finding["summary"], "    ")
    yield from wrap("  ".join([*as_globs(finding["cells"], extract.report.by_name), *finding["gaps"]]), "    Cells: ")
