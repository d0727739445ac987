"""History as text: a character for each cell and night, then the findings."""

from collections.abc import Iterator, Sequence
from datetime import date

from checks.model.cell import Verdict, as_globs
from checks.model.report import EndReason, WatchReport
from monitor.cli.output.reports import MARKS
from monitor.cli.terminal import note, paint, width, wrap
from monitor.history.calendar import Extract, Mark
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan

_LETTERS: dict[Verdict, str] = {verdict: MARKS[verdict][0][0] for verdict in Verdict if verdict is not Verdict.RETIRED}
_BUILT, _NOT_BUILT, _ERROR, _MENDED = "#", ".", "E", "m"


def nights_that_fit(report: WatchReport) -> int:
    return max(7, width() - max(map(len, report.by_name), default=0) - 2)


def as_text(extracts: Sequence[Extract]) -> Iterator[str]:
    for extract in extracts:
        yield paint(f"{extract.report.name}: last scanned {extract.report.scanned_at:%Y-%m-%d %H:%M} UTC", bold=True)
        yield from _nights(extract)
        yield from ("", paint("Findings" if extract.findings else "No findings", bold=True))
        for span in extract.findings:
            yield from _finding(extract, span)
        yield ""
    verdicts = {letter: verdict for verdict, letter in _LETTERS.items()}
    legend = {_BUILT: "built", _NOT_BUILT: "no build", **verdicts, _ERROR: "another error", _MENDED: Mark.MENDED}
    yield from note("Nights: " + ", ".join(f"{key} {meaning}".replace(" ", "\xa0") for key, meaning in legend.items()))


def _nights(extract: Extract) -> Iterator[str]:
    """Draw blocks as wide as the terminal, the last of which ends with the last night."""
    calendar, at_once = extract.calendar, nights_that_fit(extract.report)
    margin = max((len(cell.name) for cell in extract.cells), default=0) + 2
    marks = {cell.name: calendar.marks(cell.name) for cell in extract.cells}
    for end in reversed(range(len(calendar.days), 0, -at_once)) if marks else ():
        days = calendar.days[block := slice(max(0, end - at_once), end)]
        yield from ("", paint(f"{days[0]} to {days[-1]}".ljust(margin) + _ruler(days), dim=True).rstrip())
        for name, row in marks.items():
            nights = map(calendar.rows.get(name, {}).get, days)
            yield (name.ljust(margin) + "".join(map(_letter, row[block], nights))).rstrip()


def _ruler(days: Sequence[date]) -> str:
    """Write each Monday's date, starting above its column."""
    ruler = ""
    for column, day in enumerate(days):
        if day.weekday() == 0 and column + 6 <= len(days):
            ruler = ruler.ljust(column) + f"|{day:%m-%d}"
    return ruler


def _letter(mark: Mark, night: Night | None) -> str:
    verdict = Verdict(night.verdict) if night and night.verdict else None
    if mark is Mark.MENDED:
        return paint(_MENDED, "yellow")
    if mark is Mark.UNKNOWN:
        verdict = Verdict.UNKNOWN
    elif mark is Mark.BAD and not (verdict and verdict.is_bad):
        return paint(_ERROR, "red")
    if verdict and (verdict.is_bad or mark in (Mark.GOOD, Mark.UNKNOWN)):
        return paint(_LETTERS[verdict], MARKS[verdict][1])
    return {Mark.BUILT: _BUILT, Mark.BLANK: " "}.get(mark, _NOT_BUILT)


def _finding(extract: Extract, span: FindingSpan) -> Iterator[str]:
    finding = span.finding
    end = f"{span.ended_at:%Y-%m-%d %H:%M}" if span.ended_at else "still open"
    muted = ", muted" if finding["muted"] else ""
    reason = "" if span.end_reason in (None, EndReason.RECOVERED) else f"; ended as {span.end_reason}"
    kind = f"{span.check} ({finding['severity']}{muted}{reason})"
    yield from wrap(f"{span.started_at:%Y-%m-%d %H:%M} to {end}  {kind}", "  ")
    yield from wrap(finding["summary"], "    ")
    yield from wrap("  ".join([*as_globs(finding["cells"], extract.report.by_name), *finding["gaps"]]), "    Cells: ")
