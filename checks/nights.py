"""The night that a file belongs to."""

import re
from collections.abc import Iterable
from datetime import date

from checks.model.build import Build

UNDATED_RELEASES = 5  # of each variant label: how many are worth a request a file to learn their night

_DATE = re.compile(r"\.dev(20\d\d)(\d\d)(\d\d)(?:\d\d){0,3}(?!\d)")


def night_in_version(version: str) -> date | None:
    """The date of `.devYYYYMMDD`, to which a time may be appended. Other dev numbers count commits."""
    match = _DATE.search(version.partition("+")[0])
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def newest_releases(builds: Iterable[Build]) -> list[Build]:
    """The files of the last few versions of each variant. Older ones bear on no cell or target."""
    by_label: dict[str | None, list[Build]] = {}
    for build in builds:
        by_label.setdefault(build.variant, []).append(build)
    recent: list[Build] = []
    for files in by_label.values():
        oldest = sorted({build.release for build in files})[-UNDATED_RELEASES:][0]
        recent += (build for build in files if build.release >= oldest)
    return recent


def newest_night(builds: Iterable[Build]) -> date | None:
    return max({build.night for build in builds if build.night}, default=None)
