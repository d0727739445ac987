"""What a cell ought to get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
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
    stopped: bool  # that is longer ago than `max_age` or `max_age_days`
    lag: timedelta
    oldest: date  # a file of an earlier night is too old, whatever its version
    release: Any = None  # None also for a remembered target whose listing cannot be read now
    version: str = ""
    coming: Any = None  # a later night or release, which is still uploading
    newest_at: datetime | None = None  # when the newest build was uploaded, if its listing says

    def __str__(self) -> str:
        return self.night.isoformat() if self.dated else self.version

    def is_exactly(self, build: Build) -> bool:
        return build.night == self.night if self.dated else self.release is not None and build.release == self.release

    def is_early(self, build: Build) -> bool:
        """Tell whether the file is of a later night or version, which is not due yet."""
        if self.dated or self.release is None:
            return build.night is not None and build.night > self.night
        return bool(build.release > self.release)

    def accepts(self, build: Build) -> bool:
        """Tell whether a cell with this file, from the own source and of the right variant, is up to date."""
        if build.night is None or (build.night < self.oldest and not self.stopped and self.coming is None):
            return False
        within_lag = (self.dated or self.lag or self.release is None) and build.night >= self.night - self.lag
        return bool(within_lag) or self.is_exactly(build) or self.is_early(build)

    def awaits(self, build: Build) -> bool:
        """Tell whether something later than this file is still uploading."""
        return self.coming is not None and bool((build.night if self.dated else build.release) < self.coming)


def find_targets(policy: Policy, published: Published, memory: Memory) -> Mapping[str, Target]:
    """Find the targets. Dated packages of one source share theirs, and one with no night has none."""
    # While a variant cannot be read, the others must not seem up to date for want of its newer files.
    known = {
        name: (date.fromisoformat(last), date.fromisoformat(night), version)
        for name, (last, night, version) in memory.latest.items()
        if not published.complete
    }
    dated = {name for name, builds in published.everything.items() if any(build.dated for build in builds)}
    lag = timedelta(days=policy.lag_days)
    # One version's uploads can straddle midnight, so a `max_age` of hours does not make yesterday's file too old.
    days = policy.max_age_days if policy.max_age is None else max(policy.max_age.days + 1, Policy.max_age_days)
    oldest = policy.due - timedelta(days=days)

    targets = {}
    for name, builds in published.everything.items():
        newest = max(filter(None, [newest_night(builds), known[name][0] if name in known else None]), default=None)
        if newest is None:
            continue
        peers = [peer for peer in published.peers(name) if peer in dated]
        nights = {build.night for peer in peers for build in published.everything[peer] if build.night}
        nights |= {known[peer][1] for peer in peers if peer in known}
        shared = max((night for night in nights if night <= policy.due), default=max(nights, default=None))
        moment = _last_upload(builds, newest)
        stopped = policy.is_too_old(newest, moment)
        target = Target(name, name in dated, shared or newest, newest, stopped, lag, oldest - lag, newest_at=moment)
        if target.dated:
            targets[name] = replace(target, coming=max(nights) if max(nights) > target.night else None)
        else:
            targets[name] = replace(target, **_version_target(builds, policy.due, known.get(name)))
    return targets


def _last_upload(builds: Sequence[Build], night: date) -> datetime | None:
    """Find when a night's last file was uploaded. A time long after its night is that of a copy, not of a build."""
    moments = (build.uploaded_at for build in builds if build.night == night and build.uploaded_at)
    return max((moment for moment in moments if moment.date() <= night + timedelta(days=1)), default=None)


def _version_target(builds: Sequence[Build], due: date, known: tuple[date, date, str] | None) -> dict[str, Any]:
    """Find the newest due version. A version is due from the night of its first file."""
    first: dict[Any, tuple[date, str]] = {}
    for build in builds:
        if build.night:
            entry = build.night, str(build.release)
            first[build.release] = min(first.get(build.release, entry), entry)
    latest = max(first, default=None)
    release = max((release for release, (night, _) in first.items() if night <= due), default=latest)
    if known and (release is None or known[1] > first[release][0]):
        return {"night": known[1], "version": known[2]}
    night, version = first[release]
    return {"night": night, "release": release, "version": version, "coming": None if latest == release else latest}
