"""Running a command under limits on time, memory, processes and kept output."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from monitor.errors import MonitorError
from monitor.smoke.settings import GIGABYTE
from monitor.smoke.store import gigabytes

POLL_SECONDS = 0.1
KEPT_STDOUT, KEPT_STDERR = 1 << 20, 8 << 10  # bytes, from the end


@dataclass(frozen=True)
class Limits:
    memory: int = 4 * GIGABYTE
    processes: int = 128
    threads: int = 2048 + 8 * (os.cpu_count() or 1)  # each numerical library starts one for each core
    disk: int = GIGABYTE  # for /tmp, and again for /dev/shm


class Stopped(MonitorError):
    """The monitor is shutting down, so the command's end says nothing about the packages."""

    def __init__(self) -> None:
        super().__init__("the smoke test was stopped")


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str
    timed_out: bool
    exceeded: str | None  # the limit for which it was killed, such as "4 GB of memory"


def supervise(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path,
    seconds: float,
    limits: Limits,
    stopping: threading.Event,
) -> Finished:
    """Run `command` in `folder`, and kill it and all that it started once it ends or passes a limit."""
    process = subprocess.Popen(
        command,
        env=variables,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    assert process.stdout and process.stderr
    stdout, stderr = _Tail(process.stdout, KEPT_STDOUT), _Tail(process.stderr, KEPT_STDERR)
    root, deadline = psutil.Process(process.pid), time.monotonic() + seconds
    family, pids, exceeded, timed_out = [root], set[int](), None, False
    try:
        while not (exceeded or timed_out or stopping.is_set() or _ends_within(process, POLL_SECONDS)):
            earlier, pids = pids, set(psutil.pids())
            if pids != earlier:  # finding children reads every process of the machine
                with suppress(psutil.Error):
                    family = [root, *root.children(recursive=True)]
            exceeded, timed_out = _exceeded(family, limits), time.monotonic() > deadline
    finally:
        _kill(family)
        process.wait()
    if stopping.is_set():
        raise Stopped
    return Finished(process.returncode, stdout.text(), stderr.text(), timed_out, exceeded)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _exceeded(family: Sequence[psutil.Process], limits: Limits) -> str | None:
    """Memory is measured, not capped: GPU runtimes reserve far more address space than they use."""
    if len(family) > limits.processes:
        return f"{limits.processes} processes"
    threads = resident = proportional = 0
    for member in family:
        with suppress(psutil.Error):
            threads += member.num_threads()
            resident += member.memory_info().rss
    if threads > limits.threads:
        return f"{limits.threads} threads"
    if resident <= limits.memory:
        return None
    for member in family:  # slower, but it counts once what forked processes share
        try:
            proportional += getattr(member.memory_full_info(), "pss", None) or member.memory_info().rss
        except psutil.Error:
            with suppress(psutil.Error):
                proportional += member.memory_info().rss
    return f"{gigabytes(limits.memory)} of memory" if proportional > limits.memory else None


def _kill(family: Sequence[psutil.Process]) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(family[0].pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()


class _Tail:
    """Drains a pipe, and keeps only its end."""

    def __init__(self, pipe: IO[bytes], size: int) -> None:
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(pipe, size), name="smoke output", daemon=True)
        self._thread.start()

    def text(self) -> str:
        self._thread.join(5)  # without a sandbox, a daemon may hold the pipe for ever
        return self._kept.decode(errors="replace")

    def _drain(self, pipe: IO[bytes], size: int) -> None:
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._kept = (self._kept + chunk)[-size:]
