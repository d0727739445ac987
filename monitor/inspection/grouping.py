"""Sorting given files into installs: one for each platform and Python among them, and each variant and C library."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from checks.cuda.libraries import is_runtime_package
from checks.matrix.cells import supported_pythons
from checks.model.cell import DEFAULT, PLATFORMS, Cell, fits_variant, python_order
from checks.model.groups import grouped
from checks.model.wheel_name import parse_wheel_name
from monitor.errors import UsageError
from monitor.inspection.packages import GivenPackage


class GivenInstall(NamedTuple):
    cell: Cell
    packages: Sequence[GivenPackage]
    earlier: Sequence[GivenPackage]  # the builds to compare them with


def group_files(packages: Sequence[GivenPackage], earlier: Sequence[GivenPackage], today: date) -> list[GivenInstall]:
    """Raises UsageError if two files would take the same place in an install."""
    installs, fallbacks = [], {}
    for platform, python in _machines(packages, today):
        fitting = [package for package in packages if package.installs_on(platform, python)]
        for is_musl in sorted({package.fit.is_musl for package in fitting if package.fit.platforms} or {False}):
            same_libc = [package for package in fitting if package.fit.is_for(platform, is_musl)]
            for variant, members in _by_variant(same_libc):
                cell, chosen = Cell(variant, platform, python), _one_of_each(members)
                installs.append(GivenInstall(cell, list(chosen.values()), earlier))
                for one in members:
                    alike = [old for old in earlier if old.fit == one.fit]
                    fallbacks[one] = GivenInstall(cell, list({**chosen, one.build.name: one}.values()), alike)
    # A file that loses to another in every install is for other users, as on an older system. It gets one of its own.
    placed = {package for install in installs for package in install.packages}
    return installs + [install for package, install in fallbacks.items() if package not in placed]


def build_before(package: GivenPackage, cell: Cell, earlier: Sequence[GivenPackage]) -> GivenPackage | None:
    """Pick a package's earlier build of the same kind; failing that, for the same cell or the same platform."""
    namesakes = (other for other in earlier if other.build.name == package.build.name)
    alike = (other for other in namesakes if other.fit.is_for(cell.platform, package.fit.is_musl))
    label, fit = package.label, package.fit
    return max(alike, key=lambda old: (old.label == label, old.fit == fit, old.fit.admits(*cell[1:])), default=None)


def _machines(packages: Sequence[GivenPackage], today: date) -> Iterator[tuple[str, str]]:
    """Where no file names one, take what a scan would: linux-x86_64, and the lowest supported Python that fits."""
    named = {platform for package in packages for platform in package.fit.platforms}
    # A universal file adds no processor beside files that are for the other one alone.
    alone = {platform for package in packages if len(package.fit.platforms) == 1 for platform in package.fit.platforms}
    named -= {p for package in packages if package.fit.platforms & alone for p in package.fit.platforms - alone}
    for platform in sorted(named, key=PLATFORMS.index) or PLATFORMS[:1]:
        here = [package for package in packages if package.fit.is_portable or platform in package.fit.platforms]
        pythons = {python for package in here for python in package.fit.pythons}
        lowest = {package: _lowest_python(package, platform, today) for package in here}
        for package in sorted(here, key=lambda package: python_order(lowest[package]), reverse=True):
            if not any(package.installs_on(platform, python) for python in pythons):
                pythons.add(lowest[package])
        yield from ((platform, python) for python in sorted(pythons, key=python_order))


def _lowest_python(package: GivenPackage, platform: str, today: date) -> str:
    """Prefer a supported Python, and else take the last of those that have ended."""
    pythons = list(supported_pythons(today))
    pythons += (f"3.{minor}" for minor in range(python_order(pythons[0])[1] - 1, 5, -1))
    return next((python for python in pythons if package.installs_on(platform, python)), pythons[0])


def _by_variant(packages: Sequence[GivenPackage]) -> Iterator[tuple[str, list[GivenPackage]]]:
    """Split only where one package is given in several variants."""
    labels = grouped({(package.build.name, package.label) for package in packages if package.label})
    split = sorted({label for found in labels.values() if len(found) > 1 for label in found})
    for label in split:
        yield label, [package for package in packages if fits_variant(package.label, label)]
    if not split:
        own = {package.label for package in packages if package.label and not is_runtime_package(package.build.name)}
        longest = max(own, key=len, default=DEFAULT)
        yield longest if all(fits_variant(label, longest) for label in own) else DEFAULT, list(packages)


def _one_of_each(packages: Sequence[GivenPackage]) -> dict[str, GivenPackage]:
    """Of several files of one version, an installer takes the most specific, and then the highest build tag."""

    def preference(package: GivenPackage) -> tuple[object, ...]:
        wheel = parse_wheel_name(package.file.file)
        return bool(package.fit.pythons), not package.fit.is_portable, wheel.build_tag if wheel else ()

    chosen: dict[str, GivenPackage] = {}
    for package in packages:
        rival = chosen.setdefault(package.build.name, package)
        if rival.build.version != package.build.version:
            raise UsageError(
                f"{rival.file.file} and {package.file.file} are builds of one package, which no install holds "
                "together. Inspect them one at a time, or name the earlier one with --previous"
            )
        chosen[package.build.name] = max(rival, package, key=preference)
    return chosen
