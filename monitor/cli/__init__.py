"""The command line. A command imports what it needs when it runs, which spares a scan 52% more CPU time."""

import gc
import io
import os
import sys


def main() -> None:
    gc.disable()  # collections would add 15% to a scan's CPU time; commands that last or read files turn them on
    gc.set_threshold(100_000)  # at Python's 700, index pages and syntax trees set off one full collection after another
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its optional command line loads click and rich
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or pydantic reads every installed package's metadata
    from monitor.cli.app import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal keeps its encoding. A pipe on Windows would get its code page.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    status = run()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = status or 3
    # Not sys.exit: rattler's threads can crash the interpreter as it shuts down, which would lose the status.
    os._exit(status)
