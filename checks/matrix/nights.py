"""The night that a file belongs to."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import chain
from typing import Any

from checks.model.build import Build

RECENT = timedelta(days=30)  # files of earlier nights than that, before the newest, make no cell

_DATE = re.compile(r"\.dev(20\d\d)(\d\d)(\d\d)(?:\d\d){0,3}(?!\d)")


def night_in_version(version: str) -> date | None:
    """Read the date of `.devYYYYMMDD`, to which a time may be appended. Other dev numbers count commits."""
    match = _DATE.search(version.partition("+")[0])
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def is_prerelease(version: str) -> bool:
    """Tell whether a pip or conda version is a development build or another pre-release."""
    return bool(re.search(r"dev|\d\.?(a|b|rc)\d", version.partition("+")[0]))


def in_batches_of_releases(builds: Iterable[Build], size: int) -> Iterator[Iterator[list[Build]]]:
    """Yield each variant label's files: those of the newest few versions, then of the next few, and so on."""
    by_label: dict[str | None, dict[Any, list[Build]]] = {}
    for build in builds:
        by_label.setdefault(build.variant, {}).setdefault(build.release, []).append(build)
    for releases in by_label.values():
        files = [releases[release] for release in sorted(releases, reverse=True)]
        yield iter([list(chain(*files[start : start + size])) for start in range(0, len(files), size)])


def newest_night(builds: Iterable[Build]) -> date | None:
    return max({build.night for build in builds if build.night}, default=None)
