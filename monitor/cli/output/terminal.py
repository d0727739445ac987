"""Lines for a terminal: wrapped to its width, coloured only as an aid, and free of outside escapes."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable

import typer

from monitor.text import printable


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


def show(lines: Iterable[str]) -> None:
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()


def show_as(format: str, data: object, lines: Iterable[str]) -> None:
    show([json.dumps(data)] if format == "json" else lines)


def note(text: str) -> list[str]:
    return [paint(line, dim=True) for line in wrap(text, "", "  ")]


def heading(text: str) -> list[str]:
    return [paint(line, bold=True) for line in wrap(text, "", "  ")]


def spaced(blocks: Iterable[Iterable[str]]) -> list[str]:
    """Put an empty line between the blocks."""
    return [line for block in blocks for line in ("", *block)][1:]
