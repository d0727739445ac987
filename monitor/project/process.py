"""Running a team's own command: with a time limit, its output shown and kept, and no process left behind."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil

LAST_LINES = 25
KEPT_BYTES = 64 << 10

_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~#\n]|^\s*\w+=")
_RULER = re.compile(r"([=_!*-] ?)\1{7,}")  # as wide as the terminal that a test runner saw
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def words_of(command: str) -> list[str]:
    """Split a command, or hand it to the shell if it needs one."""
    if not _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        return shlex.split(command)
    return ["cmd", "/c", command] if sys.platform == "win32" else ["sh", "-ec", command]


def run_process(
    command: Sequence[str], variables: Mapping[str, str], folder: Path | None, limit: timedelta | None, show: bool
) -> tuple[int | None, tuple[str, ...]]:
    """Return the status, or None if it ran out of time, and the last lines. Raises OSError.

    With `show`, its output goes to standard error, since standard output holds the report.
    """
    kept = bytearray()
    process = subprocess.Popen(
        command,
        env=variables,
        cwd=folder,
        stdin=subprocess.DEVNULL if limit else None,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )

    def copy() -> None:
        assert process.stdout
        with process.stdout as output:
            while chunk := os.read(output.fileno(), KEPT_BYTES):
                kept[:] = (kept + chunk)[-KEPT_BYTES:]
                with suppress(OSError):
                    os.write(2, chunk if show else b"")

    copier = threading.Thread(target=copy, daemon=True)
    try:
        copier.start()
        status: int | None = process.wait(min(limit.total_seconds(), threading.TIMEOUT_MAX) if limit else None)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        _kill(process)
    copier.join(5)  # a daemon that it started may hold the pipe for ever
    text = _RULER.sub(r"\1\1\1", _ESCAPE.sub("", kept.decode(errors="replace")))
    lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return status, tuple(line.expandtabs(4) for line in lines if line)[-LAST_LINES:]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
            with suppress(psutil.Error):
                child.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
