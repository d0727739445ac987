"""Giving nights to tracked files whose versions carry none, and hiding later nights in a replay."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from checks.model.build import Build
from checks.nights import newest_releases
from monitor.sources.files import Files
from monitor.text import printable


class Dating:
    def __init__(self, files: Files, today: date, replay: bool, first_seen: Mapping[str, Any]) -> None:
        self._files, self._today, self._replay = files, today, replay
        self._known = first_seen
        self.first_seen: dict[str, Any] = {}  # of the files met in this scan

    def with_nights(self, builds: Sequence[Build]) -> Sequence[Build]:
        """One project's files on the own source."""
        if not any(build.dated for build in builds):
            asked = newest_releases(each for each in builds if not (each.uploaded or each.yanked or each.sdist))
            for build in asked:
                self._files.probe(build)
            nights = {build: self._night(build) for build in asked}
            builds = [replace(build, night=build.uploaded or nights.get(build)) for build in builds]
        return self.until_today(builds)

    def until_today(self, builds: Sequence[Build]) -> Sequence[Build]:
        if not self._replay:
            return builds
        return [build for build in builds if (build.night or build.uploaded or self._today) <= self._today]

    def _night(self, build: Build) -> date:
        probe = self._files.probe(build).result()
        if probe.modified and not probe.absent:
            return probe.modified
        key = printable(f"{build.origin.label} {build.file}")
        fingerprint = build.digest or f"{probe.etag} {probe.size}"
        known = self._known.get(key)
        if not known or (known[0] != fingerprint and not probe.absent):
            known = [fingerprint, self._today.isoformat()]
        self.first_seen[key] = known
        return date.fromisoformat(known[1])
