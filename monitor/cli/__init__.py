"""The command line. A command imports what it needs when it runs, so that `--help` stays quick."""

import gc
import io
import os
import sys


def main() -> None:
    gc.disable()  # collections cost a one-shot scan a fifth of its time; commands that last turn them back on
    from monitor.cli.app import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows has no arrows
    status = run()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = status or 3
    # Not sys.exit: rattler's threads can crash the interpreter as it shuts down, which would lose the status.
    os._exit(status)
