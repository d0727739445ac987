"""The night that a file belongs to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain

from checks.model.build import Build
from checks.model.groups import grouped
from checks.model.policy import Policy

RECENT = timedelta(days=30)  # files of earlier nights than that, before the newest, make no cell

_DATE = r"(20[1-9]\d)(\d\d)(\d\d)"
_IN_NUMBER = re.compile(rf"[\d._](?:dev|a|b|rc|post){_DATE}")
# A part of the local label, such as `20260823`, `git20260823` or `0a20260823`; not a commit's hash, as `g20260823`.
_IN_LABEL = re.compile(rf"(?:^|[._-])(?:\d{{1,2}}(?:a|b|rc)|d|(?!g?[a-f]*\d)[a-z]+)?{_DATE}\d*(?![a-f\d])")


def night_in_version(version: str) -> date | None:
    """Read the date with which a `dev`, `a`, `b`, `rc` or `post` number starts, or else one in the local label.

    A time or a serial number may follow it. Other numbers count commits or releases.
    """
    public, _, label = version.partition("+")
    for match in chain(_IN_NUMBER.finditer(public), _IN_LABEL.finditer(label)):
        with suppress(ValueError):
            return date(*map(int, match.groups()))
    return None


def is_prerelease(version: str) -> bool:
    """Tell whether a pip or conda version is a development build or another pre-release."""
    return bool(re.search(r"dev|\d[._-]?(a|b|rc)\d", version.partition("+")[0]))


def in_batches_of_releases(builds: Iterable[Build], size: int) -> Iterator[Iterator[list[Build]]]:
    """Yield each variant label's files: those of the newest few versions, then of the next few, and so on."""
    for of_label in grouped((build.variant, build) for build in builds).values():
        releases = grouped((build.release, build) for build in of_label)
        files = [releases[release] for release in sorted(releases, reverse=True)]
        yield iter([list(chain(*files[start : start + size])) for start in range(0, len(files), size)])


def newest_night(builds: Iterable[Build]) -> date | None:
    return max({build.night for build in builds if build.night}, default=None)


def has_given_up_nightlies(builds: Sequence[Build]) -> bool:
    """Tell whether a finished release was uploaded more than a month after a project's last dated build."""
    last = newest_night(build for build in builds if build.dated)
    later = (build for build in builds if last and build.uploaded and build.uploaded > last + RECENT)
    return any(not (build.yanked or is_prerelease(build.version)) for build in later)


def carried_forward(builds: Sequence[Build], policy: Policy) -> dict[Build, date]:
    """Give the files of a package's highest version its newest night, for as long as `max_age` allows them.

    Between releases, a rebuild for one Python or a backport must not make the other cells look abandoned.
    """
    if policy.max_age is None or any(build.dated for build in builds) or not (newest := newest_night(builds)):
        return {}
    highest = max(build.release for build in builds if build.night)
    current = (build for build in builds if build.release == highest)
    return {build: newest for build in current if build.night and not policy.is_too_old(build.night)}
