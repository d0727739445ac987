"""How long work tells whoever is watching how far it has come."""

from collections.abc import Callable

# What is being done, how much of it is done, and of how much if that is known. Any thread may call it.
Progress = Callable[[str, int, int | None], None]


def no_progress(what: str, done: int, total: int | None) -> None:
    """For when nobody is watching."""
