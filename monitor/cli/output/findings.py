"""Findings as text and as Markdown, for `scan` and `inspect` alike."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from checks.changes.wording import TO_REPEAT
from checks.model.finding import Finding, Severity
from checks.model.wording import count
from monitor.cli.output.terminal import paint, wrap
from monitor.text import code_block, code_span, printable

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_NOUNS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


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


def unchecked_line(finding: Finding, where: Sequence[str]) -> str:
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
