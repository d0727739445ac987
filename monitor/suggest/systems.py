"""The oldest glibc and macOS on which all of a project's newest files can be installed."""

import re
from collections.abc import Iterable, Sequence

from checks.model.build import Build
from checks.model.variant import dotted
from monitor.config.watch import Watch

# As a wheel's tags and a conda package's dependencies spell them.
_FLOORS = {
    "glibc": re.compile(r"(?:manylinux_|__glibc *>=)(\d+)[._](\d+)"),
    "macos": re.compile(r"(?:macosx_|__osx *>=)(\d+)(?:[._](\d+))?"),
}


def newer_systems(packages: Sequence[Sequence[Build]]) -> dict[str, str]:
    """Give `glibc` and `macos` where the defaults would leave some of the newest files without a cell."""
    keys = {}
    for key, pattern in _FLOORS.items():
        needed = max((floor for builds in packages for floor in _floors(builds, pattern)), default=(0, 0))
        if needed > Watch.model_fields[key].default:
            keys[key] = dotted(needed)
    return keys


def _floors(builds: Sequence[Build], pattern: re.Pattern[str]) -> Iterable[tuple[int, int]]:
    """List the lowest version that the newest release asks for, on each platform and Python."""
    newest = max(build.release for build in builds)
    lowest: dict[object, tuple[int, int]] = {}
    for build in builds:
        if build.release == newest:
            place = build.variant, build.fit.platforms, build.fit.pythons
            for major, minor in pattern.findall(" ".join([build.file, *getattr(build.native, "depends", ())])):
                floor = int(major), int(minor or 0)
                lowest[place] = min(floor, lowest.get(place, floor))
    return lowest.values()
