"""Giving nights to tracked files whose versions carry none, and hiding later nights in a replay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import islice
from typing import Any

from checks.matrix.nights import RECENT, in_batches_of_releases
from checks.model.build import Build
from monitor.sources.files import Files
from monitor.text import printable

RELEASES_AT_ONCE = 5
MOST_BATCHES = 12


class BuildDates:
    def __init__(self, files: Files, today: date, replay: bool, first_seen: Mapping[str, Any]) -> None:
        self._files, self._today, self._replay = files, today, replay
        self._known = first_seen
        self.first_seen: dict[str, Any] = {}  # of the files met in this scan

    def with_nights(self, builds: Sequence[Build]) -> Sequence[Build]:
        """One project's files on the own source."""
        if not any(build.dated for build in builds):
            nights: dict[Build, date] = {}
            asked = (each for each in builds if not (each.uploaded or each.yanked or each.sdist))
            for batches in in_batches_of_releases(asked, RELEASES_AT_ONCE):
                nights |= self._recent_nights(batches)
            builds = [replace(build, night=build.uploaded or nights.get(build)) for build in builds]
        elif not self._replay:  # a date that has not come yet is a slip, and must not pass for the newest night
            horizon = self._today + timedelta(days=2)
            builds = [
                replace(each, night=None, dated=False) if each.night and each.night > horizon else each
                for each in builds
            ]
        return self.until_today(builds)

    def _recent_nights(self, batches: Iterator[list[Build]]) -> dict[Build, date]:
        """Goes back until the files are too old to make a cell. Only the newest are asked again in every scan."""
        nights: dict[Build, date] = {}
        for batch in islice(batches, MOST_BATCHES):
            asked = {build for build in batch if not nights or _key(build) not in self._known}
            for build in asked:
                self._files.probe(build)
            for build in batch:
                known = self.first_seen[_key(build)] = self._ask(build) if build in asked else self._known[_key(build)]
                nights[build] = date.fromisoformat(known[1])
            newest = max((night for night in nights.values() if night <= self._today), default=None)
            if newest and min(nights[build] for build in batch) < newest - RECENT:
                break
        return nights

    def until_today(self, builds: Sequence[Build]) -> Sequence[Build]:
        if not self._replay:
            return builds
        return [build for build in builds if (build.night or build.uploaded or self._today) <= self._today]

    def _ask(self, build: Build) -> list[str]:
        """The fingerprint of the file's bytes, and its night."""
        probe = self._files.probe(build).result()
        fingerprint = build.digest or f"{probe.etag} {probe.size}"
        known: list[str] | None = self._known.get(_key(build))
        if probe.modified and not probe.absent:
            return [fingerprint, probe.modified.isoformat()]
        return known if known and (known[0] == fingerprint or probe.absent) else [fingerprint, self._today.isoformat()]


def _key(build: Build) -> str:
    return printable(f"{build.origin.label} {build.file}")
