"""What a cell ought to get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

from checks.matrix.nights import newest_night
from checks.matrix.published import Published
from checks.model.build import Build
from checks.model.memory import Memory
from checks.model.policy import Policy


@dataclass(frozen=True)
class Target:
    """For one tracked package: a night if its versions are dated, else a version."""

    name: str
    dated: bool
    night: date
    newest: date  # the last night on which this package was built, in any variant
    stopped: bool  # that is more than `max_age_days` ago
    lag: timedelta
    oldest: date  # a file of an earlier night is too old, whatever its version
    release: Any = None  # None also for a remembered target whose listing cannot be read now
    version: str = ""
    coming: Any = None  # a later night or release, which is still uploading

    def __str__(self) -> str:
        return self.night.isoformat() if self.dated else self.version

    def is_exactly(self, build: Build) -> bool:
        return build.night == self.night if self.dated else self.release is not None and build.release == self.release

    def is_early(self, build: Build) -> bool:
        """Whether the file is of a later night or version, which is not due yet."""
        if self.dated or self.release is None:
            return build.night is not None and build.night > self.night
        return bool(build.release > self.release)

    def accepts(self, build: Build) -> bool:
        """Whether a cell with this file, from the own source and of the right variant, is up to date."""
        if build.night is None or (build.night < self.oldest and not self.stopped and self.coming is None):
            return False
        within_lag = (self.dated or self.lag or self.release is None) and build.night >= self.night - self.lag
        return bool(within_lag) or self.is_exactly(build) or self.is_early(build)

    def awaits(self, build: Build) -> bool:
        """Whether something later than this file is still uploading."""
        return self.coming is not None and bool((build.night if self.dated else build.release) < self.coming)


def find_targets(policy: Policy, published: Published, memory: Memory) -> Mapping[str, Target]:
    """A package with no file that has a night has no target, unless it shares that of the dated ones."""
    # While a variant cannot be read, the others must not seem up to date for want of its newer files.
    known = {
        name: (date.fromisoformat(last), date.fromisoformat(night), version)
        for name, (last, night, version) in memory.latest.items()
        if not published.complete
    }
    dated = {name for name, builds in published.everything.items() if any(build.dated for build in builds)}
    nights = {build.night for name in dated for build in published.everything[name] if build.night}
    nights |= {known[name][1] for name in dated & known.keys()}
    shared = max((night for night in nights if night <= policy.due), default=max(nights, default=None))
    lag = timedelta(days=policy.lag_days)
    oldest = policy.due - timedelta(days=policy.max_age_days)

    targets = {}
    for name, builds in published.everything.items():
        newest = max(filter(None, [newest_night(builds), known[name][0] if name in known else None]), default=None)
        if newest is None:
            continue
        target = Target(name, name in dated, shared or newest, newest, newest < oldest, lag, oldest - lag)
        if target.dated:
            targets[name] = replace(target, coming=max(nights) if max(nights) > target.night else None)
        else:
            targets[name] = replace(target, **_version_target(builds, policy.due, known.get(name)))
    return targets


def _version_target(builds: Sequence[Build], due: date, known: tuple[date, date, str] | None) -> dict[str, Any]:
    """A version is due from the night of its first file."""
    first: dict[Any, tuple[date, str]] = {}
    for build in builds:
        if build.night:
            entry = build.night, str(build.release)
            first[build.release] = min(first.get(build.release, entry), entry)
    latest = max(first, default=None)
    release = max((each for each, (night, _) in first.items() if night <= due), default=latest)
    if known and (release is None or known[1] > first[release][0]):
        return {"night": known[1], "version": known[2]}
    night, version = first[release]
    return {"night": night, "release": release, "version": version, "coming": None if latest == release else latest}


def remember_targets(targets: Mapping[str, Target]) -> dict[str, list[str]]:
    return {name: [each.newest.isoformat(), each.night.isoformat(), each.version] for name, each in targets.items()}
