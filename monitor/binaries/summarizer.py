"""A process that summarises modules for another, so that parsing uses a second core. It ends when its input does."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress

from checks.imports.summary import ModuleSummary, summarize_module


class Summarizer:
    """For one thread. multiprocessing would run the main script of whichever program uses the monitor once more."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        # Without -S, it would run a sitecustomize.py in any of those folders, such as the working one.
        pipe, command = subprocess.PIPE, [sys.executable, "-P", "-S", "-m", __name__, str(sys.getrecursionlimit())]
        with suppress(OSError):
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=variables)

    def summarize(self, text: str) -> ModuleSummary:
        """If the process could not start or has ended, this one does the work."""
        if (process := self._process) and process.stdin and process.stdout:
            try:
                process.stdin.write(pickle.dumps(text))
                process.stdin.flush()
                return ModuleSummary(*pickle.load(process.stdout))
            except (OSError, EOFError, pickle.UnpicklingError):
                self.close()
        return summarize_module(text)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    sys.setrecursionlimit(int(sys.argv[1]))
    gc.set_threshold(100_000)  # at Python's 700, collections would take longer than the parsing
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError):
        while True:
            pickle.dump(summarize_module(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
