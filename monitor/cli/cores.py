"""Keeping threads that only take turns on one core."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def one_core() -> Iterator[None]:
    """Threads started in the block stay on the core that this one is on. It does nothing outside Linux.

    Work on metadata is all Python, so only one thread runs at a time anyway, and handing the interpreter's lock
    between cores adds 19% to a scan's CPU time. Inflating and conda's solver do run side by side: keep them out.
    """
    if sys.platform != "linux":
        yield
        return
    allowed = os.sched_getaffinity(0)
    with suppress(OSError):
        fields = Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()
        os.sched_setaffinity(0, {int(fields[36])})  # "processor" in proc_pid_stat(5)
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setaffinity(0, allowed)
