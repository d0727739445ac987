"""Where the members of an archive are installed."""

import posixpath
import re

from monitor.binaries.limits import InvalidArchive


def installed_path(name: str) -> str:
    """Relative to site-packages, which lies three folders below an environment's root (PEP 427)."""
    if match := re.fullmatch(r"[^/]+\.data/(purelib|platlib|data)/(.+)", name):
        name = f"../../../{match[2]}" if match[1] == "data" else match[2]
    return posixpath.normpath(name)


def require_inside(name: str) -> None:
    if re.search(r"^([/\\]|[A-Za-z]:[/\\])|(^|[/\\])\.\.([/\\]|$)", name):
        raise InvalidArchive(f"has a member that would be written outside the install: {name[:200]}")
