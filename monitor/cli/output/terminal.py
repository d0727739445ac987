"""Lines for a terminal: wrapped to its width, coloured only as an aid, and free of outside escapes."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import typer

from checks.model.finding import Finding, Severity
from monitor.text import printable

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, 120))


def paint(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return text
    return typer.style(text, fg=colour, bold=bold or None, dim=dim or None)


def wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Versions, file names and addresses are never split, so that they can be copied."""
    return textwrap.wrap(
        printable(text),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def finding_lines(finding: Finding, where: Sequence[str] = ()) -> Iterator[str]:
    label = "MUTED" if finding.muted is not None else finding.severity.upper()
    subject = finding.check + (f": {printable(finding.package)}" if finding.package else "")
    since = f"  since {finding.since}" if finding.since else ""
    colour = None if finding.muted is not None else COLOURS[finding.severity]
    yield f"{paint(label, colour, bold=True)} {paint(subject, bold=True)}{paint(since, dim=True)}"
    yield from wrap(finding.summary, "  ")
    if where:
        yield from wrap("  ".join(where), f"  Cells ({len(finding.cells)}): " if finding.cells else "  Where: ")
    if finding.muted is not None:
        yield from wrap(finding.muted, "  Reason: ")
        return
    for line in finding.evidence:
        yield from wrap(line, "  - ")
    yield from wrap(finding.fix, "  Fix: ")
    if finding.workaround:
        yield "  Workaround:"
        yield "    " + paint(printable(finding.workaround), "green")  # on one line, to paste
    if finding.docs:
        yield paint(f"  See {finding.docs}", dim=True)


def show(lines: Iterable[str]) -> None:
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()
