"""Lines, logs and progress bars: wrapped to the terminal, coloured only as an aid, and free of outside escapes."""

import json
import logging
import os
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import typer

from monitor.progress import Progress, no_progress
from monitor.text import printable, redact

Format = Literal["text", "json", "markdown"]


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


def safe(text: str) -> str:
    return "\n".join(printable(redact(line)) for line in text.splitlines())


def tell(text: str) -> None:
    """Write to standard error, with no secrets."""
    print(safe(text), file=sys.stderr, flush=True)


class SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    label = progress.TextColumn("{task.description}", markup=False, table_column=Column(max_width=44, no_wrap=True))
    columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    tasks: dict[str, progress.TaskID] = {}
    lock = threading.Lock()
    bars = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    def advance(what: str, done: int, total: int | None) -> None:
        with lock:
            if what not in tasks:
                tasks[what] = bars.add_task(printable(what), total=total)
                bars.start()
            bars.update(tasks[what], completed=done, total=total)
            if total is not None and done >= total:
                bars.remove_task(tasks.pop(what))
            if not tasks:  # an empty display would go on erasing the line that another program writes
                bars.stop()

    try:
        yield advance
    finally:
        bars.stop()
