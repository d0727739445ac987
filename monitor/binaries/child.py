"""An object in a second Python process, for work that would otherwise hold this one's interpreter lock."""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from checks.model.evidence import Unknown

# Not multiprocessing, which runs the caller's main module again, and leaves a process of its own behind.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_READY = "nightly-monitor is ready"  # what a `.pth` file or `sitecustomize` prints comes before it


class Child:
    """Holds `make(parent)`, where calling a method of `parent` calls ours. One thread at a time may call it."""

    def __init__(self, make: Callable[[Any], Callable[..., Any]], parent: object) -> None:
        self._make, self._parent = make, parent
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def __call__(self, *arguments: object) -> Any:
        """Call the object. After any exception, the next call gets a new process."""
        if self._is_closed:
            raise Unknown("imports", "the scan was stopped")
        try:
            process = self._process or self._start()
            method, result = _exchange(process, (self._make, arguments))
            while method:
                method, result = _exchange(process, getattr(self._parent, method)(*result))
            if isinstance(result, Exception):
                raise result
        except BaseException:
            self._end()
            raise
        return result

    def close(self) -> None:
        self._is_closed = True
        self._end()

    def _start(self) -> subprocess.Popen[bytes]:
        try:
            self._process = process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for us; the child ends when its input does
            )
        except OSError as error:
            raise Unknown("imports", f"no process could be started to follow them: {error.strerror}") from None
        for line in process.stdout or ():
            if _READY.encode() in line:
                break
        return process

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:
                pass


def _exchange(process: subprocess.Popen[bytes], message: object) -> Any:
    assert process.stdin and process.stdout
    try:
        return _ask(process.stdin, process.stdout, message)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        raise Unknown("imports", "the process that follows them was ended; is memory short?") from None


def _ask(output: IO[bytes], answers: IO[bytes], message: object) -> Any:
    pickle.dump(message, output)
    output.flush()
    return pickle.load(answers)


class _Parent:
    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: _ask(sys.stdout.buffer, sys.stdin.buffer, (method, arguments))


def serve() -> None:
    gc.set_threshold(100_000)
    print(_READY, flush=True)
    make, arguments = pickle.load(sys.stdin.buffer)
    held = make(_Parent())
    while True:
        try:
            result = held(*arguments)
        except Exception as bug:
            result = bug
        _, arguments = _ask(sys.stdout.buffer, sys.stdin.buffer, (None, result))
