"""The version of each reader of facts, and which facts of earlier versions still hold.

A version is part of the key that facts are stored under. When a reader learns something new, raise its version and
say which stored facts it would read no differently. Only the other files are then fetched again.
"""

import re
from collections.abc import Callable, Iterator

from checks.model.binary import Binary, Library
from monitor.binaries.codec import Facts

# The parts of a package file's facts are these two, and the path of each library in a wheel. No path starts with "/".
LISTING, WHOLE = "/listing", "/whole"

LISTING_VERSION = 2
LIBRARY_VERSION = 2


def current_version(part: str) -> str:
    if part == WHOLE:
        return f"{LISTING_VERSION}.{LIBRARY_VERSION}"
    return str(LISTING_VERSION if part == LISTING else LIBRARY_VERSION)


def earlier_versions(part: str) -> Iterator[tuple[str, Callable[[Facts], bool]]]:
    """Yield each earlier version of a part's reader, with a test of whether facts that it stored still hold."""
    yield "1", _first_listing_holds if part in (LISTING, WHOLE) else _first_library_holds


def _first_listing_holds(facts: Facts) -> bool:
    """Version 1 did not list macOS's libraries, which a package for any platform may hold too."""
    return (
        isinstance(facts, Binary)
        and any(re.search(r"linux|\bwin", tag) for tag in facts.tags)
        and all(map(_first_library_holds, facts.libraries))
    )


def _first_library_holds(facts: Facts) -> bool:
    """Version 1 read neither Mach-O, nor the names in a DLL, nor which NumPy an extension is for."""
    return isinstance(facts, Library) and facts.format == "elf" and not facts.uses_python
