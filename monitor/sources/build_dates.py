"""Giving nights to tracked files whose versions carry none, and hiding later nights in a replay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import islice
from operator import attrgetter
from typing import Any

from checks.matrix.nights import RECENT, in_batches_of_releases
from checks.model.build import Build
from monitor.sources.files import Files
from monitor.text import printable

RELEASES_AT_ONCE = 5
MOST_BATCHES = 12


class BuildDates:
    def __init__(self, files: Files, now: datetime, replay: bool, first_seen: Mapping[str, Any]) -> None:
        self._files, self._now, self._today, self._replay = files, now, now.date(), replay
        self._known = first_seen
        self.first_seen: dict[str, Any] = {}  # of the files met in this scan

    def with_nights(self, builds: Sequence[Build]) -> Sequence[Build]:
        if not any(build.dated for build in builds):
            times: dict[Build, str] = {}
            undated = (build for build in builds if not (build.uploaded or build.yanked or build.sdist))
            for batches in in_batches_of_releases(undated, RELEASES_AT_ONCE):
                times |= self._recent_times(batches)
            builds = [_uploaded(build, times.get(build)) for build in builds]
        elif not self._replay:  # a date that has not come yet is a slip, and must not pass for the newest night
            horizon = self._today + timedelta(days=2)
            builds = [
                replace(build, night=None, dated=False) if build.night and build.night > horizon else build
                for build in builds
            ]
        return self.until_today(builds)

    def until_today(self, builds: Sequence[Build]) -> Sequence[Build]:
        if not self._replay:
            return builds
        return [build for build in builds if (build.night or build.uploaded or self._today) <= self._today]

    def _recent_times(self, batches: Iterator[list[Build]]) -> dict[Build, str]:
        """Find when files were uploaded, going back until they are too old to make a cell."""
        times: dict[Build, str] = {}
        for batch in islice(batches, MOST_BATCHES):
            asked = {build for build in batch if not self._is_known(build)} | (set() if times else _newest(batch))
            for build in asked:
                self._files.probe(build)
            for build in batch:
                known = self.first_seen[_key(build)] = self._ask(build) if build in asked else self._known[_key(build)]
                times[build] = known[1]
            newest = max((night for night in map(_night, times.values()) if night <= self._today), default=None)
            if newest and min(_night(times[build]) for build in batch) < newest - RECENT:
                break
        return times

    def _is_known(self, build: Build) -> bool:
        known = self._known.get(_key(build))
        return bool(known and build.digest in (None, known[0]))

    def _ask(self, build: Build) -> list[str]:
        """Return the fingerprint of the file's bytes, and when they were uploaded or first seen."""
        probe = self._files.probe(build).result()
        fingerprint, is_served = build.digest or f"{probe.etag} {probe.size}", not (probe.absent or probe.error_page)
        known: list[str] | None = self._known.get(_key(build))
        if probe.modified_at and is_served:
            return [fingerprint, probe.modified_at.isoformat()]
        return known if known and (known[0] == fingerprint or not is_served) else [fingerprint, self._now.isoformat()]


def _newest(batch: Sequence[Build]) -> set[Build]:
    """Pick the newest file for each set of tags. Only those are uploaded anew under the same name."""
    releases = {build.fit: build.release for build in sorted(batch, key=attrgetter("release"))}
    return {build for build in batch if build.release == releases[build.fit]}


def _uploaded(build: Build, time: str | None) -> Build:
    """Add the night, from the listing or else from `time`."""
    if not time:
        return replace(build, night=build.uploaded)
    return replace(build, night=_night(time), uploaded_at=datetime.fromisoformat(time))


def _night(time: str) -> date:
    return date.fromisoformat(time[:10])


def _key(build: Build) -> str:
    return printable(f"{build.origin.label} {build.file}")
