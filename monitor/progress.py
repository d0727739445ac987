"""How long work tells whoever is watching how far it has come."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from monitor.fetch.threads import FairPool

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

THREADS = 16  # they mostly wait for the fetch pool

# What is being done, how much of it is done, and of how much if that is known. Any thread may call it.
Progress = Callable[[str, int, int | None], None]


def no_progress(what: str, done: int, total: int | None) -> None:
    """For when nobody is watching."""


def map_with_progress(
    progress: Progress, what: str, function: Callable[[_Item], _Answer], items: Sequence[_Item]
) -> Iterator[_Answer]:
    """Call a function on each item, side by side, and tell how many are done. The results come in the items' order."""
    done = itertools.count(1)

    def call_and_tell(item: _Item) -> _Answer:
        result = function(item)
        progress(what, next(done), len(items))
        return result

    progress(what, 0, len(items))
    with FairPool(THREADS, "cell") as pool:
        yield from pool.map(call_and_tell, items)


@contextmanager
def showing(progress: Progress, label: str) -> Iterator[None]:
    progress(label, 0, None)
    try:
        yield
    finally:
        progress(label, 1, 1)
