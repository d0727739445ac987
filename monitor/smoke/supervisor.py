"""Running a command under limits on time, memory, processes and kept output."""

import io
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from monitor.errors import MonitorError
from monitor.smoke.settings import GIGABYTE, gigabytes

POLL_SECONDS = 0.1
KEPT_STDOUT, KEPT_STDERR = 1 << 20, 8 << 10  # bytes, from the end


class Stopped(MonitorError):
    """The monitor is shutting down, so a test's end says nothing about the packages."""


@dataclass(frozen=True)
class Limits:
    memory: int = 4 * GIGABYTE
    processes: int = 128
    threads: int = 2048 + 8 * (os.cpu_count() or 1)  # each numerical library starts one for each core
    disk: int = GIGABYTE  # for /tmp, and again for /dev/shm


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str
    timed_out: bool
    exceeded: str | None  # the limit for which it was killed, such as "4 GB of memory"


def supervise(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path | None,
    seconds: float | None,
    limits: Limits | None = None,
    is_stopped: Callable[[], bool] = lambda: False,
    stderr: int = subprocess.PIPE,
    echo: bool = False,
) -> Finished:
    """Run `command` in `folder`, and kill it and all that it started once it ends or passes a limit. Raises OSError.

    With no limit on time, it may read the user's input. `echo` copies its standard output to our standard error.
    """
    stdin, stdout = subprocess.DEVNULL if seconds else None, subprocess.PIPE
    process = subprocess.Popen(
        command, env=variables, cwd=folder, stdin=stdin, stdout=stdout, stderr=stderr, bufsize=0, start_new_session=True
    )
    root, deadline = psutil.Process(process.pid), time.monotonic() + (seconds or math.inf)
    family, pids, exceeded, timed_out = [root], set[int](), None, False
    try:
        output, errors = _Tail(process.stdout, KEPT_STDOUT, echo), _Tail(process.stderr, KEPT_STDERR)
        while process.poll() is None and not (exceeded or timed_out or is_stopped()):
            if limits:
                earlier, pids = pids, set(psutil.pids())
                family = (pids != earlier and _family_of(root)) or family
                exceeded = _exceeded(family, limits)
            timed_out = time.monotonic() > deadline
            with suppress(subprocess.TimeoutExpired):
                process.wait(0 if exceeded else POLL_SECONDS)
    finally:
        _kill([*family, *_family_of(root)])
    process.wait()  # not after Ctrl-C, which can leave the lock that this takes held
    if is_stopped():
        raise Stopped("the smoke test was stopped")
    return Finished(process.returncode, output.text(), errors.text(), timed_out, exceeded)


def _family_of(root: psutil.Process) -> list[psutil.Process]:
    """This reads every process of the machine."""
    with suppress(psutil.Error):
        return [root, *root.children(recursive=True)]
    return []


def _exceeded(family: Sequence[psutil.Process], limits: Limits) -> str | None:
    """Memory is measured, not capped: GPU runtimes reserve far more address space than they use."""
    if len(family) > limits.processes:
        return f"{limits.processes} processes"
    threads = resident = 0
    for member in family:
        with suppress(psutil.Error):
            threads += member.num_threads()
            resident += member.memory_info().rss
    if threads > limits.threads:
        return f"{limits.threads} threads"
    in_files = _files_in_memory(family)
    if resident + in_files <= limits.memory:
        return None
    own, mapped = map(sum, zip(*map(_share_of_memory, family), strict=True))
    return f"{gigabytes(limits.memory)} of memory" if own + max(mapped, in_files) > limits.memory else None


def _share_of_memory(member: psutil.Process) -> tuple[int, int]:
    """Return a process's bytes apart from shared memory, and in it. On Linux, what processes share counts once."""
    with suppress(OSError, KeyError):
        rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
        sizes = {name: int(kilobytes) << 10 for name, kilobytes in re.findall(r"(\w+): +(\d+) kB", rollup)}
        return sizes["Pss"] - sizes["Pss_Shmem"], sizes["Pss_Shmem"]
    with suppress(psutil.Error):
        return member.memory_info().rss, 0
    return 0, 0


def _files_in_memory(family: Sequence[psutil.Process]) -> int:
    """Add up the memfds and the sandbox's own /tmp and /dev/shm, which are memory that no process need have mapped."""
    sizes: dict[object, int] = {}
    for process in (Path(f"/proc/{member.pid}") for member in family):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if str(descriptor.readlink()).startswith("/memfd:"):
                        sizes[descriptor.stat().st_ino, "memfd"] = descriptor.stat().st_blocks * 512
            for folder in ("tmp", "dev/shm"):
                if (device := (process / "root" / folder).stat().st_dev) != Path("/", folder).stat().st_dev:
                    sizes[device] = psutil.disk_usage(str(process / "root" / folder)).used
    return sum(sizes.values())


def _kill(family: Sequence[psutil.Process]) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(family[0].pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()


class _Tail:
    """Drains a pipe, if there is one, and keeps only its end."""

    def __init__(self, pipe: IO[bytes] | None, size: int, echo: bool = False) -> None:
        self._kept = bytearray()
        self._thread = threading.Thread(target=self._drain, args=(pipe or io.BytesIO(), size, echo), daemon=True)
        self._thread.start()

    def text(self) -> str:
        self._thread.join(5)  # without a sandbox, a daemon may hold the pipe for ever
        return bytes(self._kept).decode(errors="replace")

    def _drain(self, pipe: IO[bytes], size: int, echo: bool) -> None:
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._kept += chunk
                del self._kept[:-size]
                with suppress(OSError):
                    os.write(2, chunk if echo else b"")
