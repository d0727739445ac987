"""Progress bars on standard error, when that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from monitor.progress import Progress, no_progress
from monitor.text import printable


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
