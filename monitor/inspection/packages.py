"""Given packages: the platforms and Pythons that each is for, and the Builds and Installs that the engine checks."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion

from checks.cuda.libraries import is_runtime_package
from checks.matrix.nights import night_in_version
from checks.model.binary import Binary, name_in, required_name
from checks.model.build import Build, Fit, Install, Origin, build_string
from checks.model.cell import LATEST_PATCH, Cell, marker_environment, python_order, split_label, variant_in_name
from checks.model.wheel_name import parse_wheel_name, platforms_named
from monitor.binaries.package_file import PackageFile


@dataclass
class GivenFit(Fit):
    platforms: frozenset[str]
    pythons: frozenset[str]
    lowest: str | None = None  # the oldest Python of an abi3 file
    is_portable: bool = False  # for any platform
    is_musl: bool = False

    def is_for(self, platform: str, is_musl: bool) -> bool:
        return self.is_portable or (platform in self.platforms and self.is_musl == is_musl)

    def admits(self, platform: str, python: str) -> bool:
        if not (self.is_portable or platform in self.platforms):
            return False
        if self.lowest:
            return not python.endswith("t") and python_order(python) >= python_order(self.lowest)
        return not self.pythons or python in self.pythons


def fit_of(binary: Binary) -> GivenFit:
    """Read the fit from a wheel's name, an installed wheel's tags, or a conda package's subdir and dependencies."""
    if binary.kind == "conda":
        subdir = next(filter(None, binary.tags), "noarch")
        pins = (re.fullmatch(r"python_abi (3\.\d+)\S*(?: \S*?(t?))?", spec) for spec in binary.requires)
        exact = [pin[1] + (pin[2] or "") for pin in pins if pin] or [
            f"3.{bounds[1]}"
            for spec in binary.requires
            if (bounds := re.match(r"python >=3\.(\d+)[^,]*,<3\.(\d+)", spec)) and int(bounds[2]) == int(bounds[1]) + 1
        ]
        if binary.package == "python":
            exact = [".".join(binary.version.split(".")[:2]) + "t" * bool(re.search(r"_cp\d+t\b", binary.file))]
        return GivenFit(frozenset(platforms_named(subdir)), frozenset(exact[:1]), is_portable=subdir == "noarch")
    wheel = parse_wheel_name(binary.file)
    tags = [tag.split("-") for tag in (map(str, wheel.tags) if wheel else binary.tags) if tag.count("-") == 2]
    names = [platform for _, _, platform in tags] or ["any"]
    named = [(f"3.{match[1]}", abi) for python, abi, _ in tags if (match := re.fullmatch(r"cp3(\d{1,2})", python))]
    return GivenFit(
        frozenset(platform for name in names for platform in platforms_named(name.replace("musl", "many"))),
        frozenset(python + "t" * abi.endswith("t") for python, abi in named if not abi.startswith("abi3")),
        min((python for python, abi in named if abi.startswith("abi3")), key=python_order, default=None),
        "any" in names,
        any(name.startswith("musl") for name in names),
    )


_ORIGIN = Origin("the given files", "", own=True)


@dataclass(frozen=True, eq=False)
class GivenPackage:
    file: PackageFile
    binary: Binary

    @cached_property
    def fit(self) -> GivenFit:
        return fit_of(self.binary)

    def installs_on(self, platform: str, python: str) -> bool:
        """A file that names no Python is held to the range that it asks for."""
        return self.fit.admits(platform, python) and (bool(self.fit.pythons) or python.rstrip("t") in self._in_range)

    @cached_property
    def _in_range(self) -> list[str]:
        """A range that admits no Python is a fault that a check reports, for which the file must be judged."""
        binary, pythons = self.binary, [f"3.{minor}" for minor in range(6, 40)]
        wanted = [parse_need("wheel", f"python{binary.requires_python}")]
        if binary.kind == "conda":
            wanted = [requirement for requirement in _conda_requirements(binary) if requirement.name == "python"]
        builds = {python: replace(self.build, version=f"{python}.{LATEST_PATCH}") for python in pythons}
        return [python for python in pythons if all(one.matches(builds[python]) for one in wanted)] or pythons

    @cached_property
    def label(self) -> str | None:
        """The variant in its local version or conda build string."""
        binary = self.binary
        text = build_string(binary.file) if binary.kind == "conda" else binary.version.partition("+")[2]
        return split_label(text)[0]

    @cached_property
    def build(self) -> Build:
        name, version, location = self.binary.package, self.binary.version, self.file.location
        url = location.resolve().as_uri() if isinstance(location, Path) else location
        build = Build(name, version, self.file.file, url, _ORIGIN, self.fit, release=version, native=self)
        night, variant = night_in_version(version), self.label or variant_in_name(name)
        return replace(build, variant=variant, night=night, dated=bool(night), size=self.file.size)


@dataclass(eq=False)
class Need:
    """A Requirement that can be held against any build: one that a package declares, or what a repair wishes for."""

    name: str
    matches: Callable[[Build], bool]
    text: str = ""
    extras: frozenset[str] = frozenset()
    optional: bool = False

    def __str__(self) -> str:
        return self.text


def parse_need(kind: str, text: str, optional: bool = False) -> Need:
    """Parse a requirement of a `wheel` or a `conda` package."""
    if kind == "conda":
        return Need(name_in(text), partial(_meets_conda_spec, text), text, optional=optional)
    try:
        return _of_wheel(required_name(text), Requirement(text))
    except InvalidRequirement:  # such as a bound at an installed version that is not valid
        return Need(required_name(text), lambda build: False, text)


def install_of(packages: Sequence[GivenPackage], cell: Cell) -> Install:
    """Put packages together, with what each requires in the cell, the extras that the others ask of it included."""
    by_name = {package.build.name: package for package in packages}
    names = {required_name(name): name for name in by_name}
    has_conda = any(package.binary.kind == "conda" for package in packages)
    extras = {name: frozenset[str]() for name in by_name}
    requires: dict[str, list[Need]] = {}
    queue = deque(by_name)
    while queue:
        binary = by_name[name := queue.popleft()].binary
        if binary.kind == "conda":
            requires[name] = list(_conda_requirements(binary))
            continue
        # Conda may provide a wheel's requirement under a name of its own, as pytorch does torch.
        declared = _pip_requirements(binary, cell, extras[name], names)
        requires[name] = [requirement for requirement in declared if requirement.name in by_name or not has_conda]
        for requirement in requires[name]:
            if requirement.name in by_name and not requirement.extras <= extras[requirement.name]:
                extras[requirement.name] |= requirement.extras
                queue.append(requirement.name)
    return Install({name: package.build for name, package in by_name.items()}, requires)


def top_level(install: Install) -> list[Build]:
    """Pick the packages that no other requires, and one of each cycle. A GPU maker's runtime counts only if alone."""
    names = [name for name in install.builds if not is_runtime_package(name)] or list(install.builds)
    needs = ((name, wanted) for name in install.requires for wanted in install.requires[name])
    required = {wanted.name for name, wanted in needs if not wanted.optional and wanted.name != name}
    reached: set[str] = set()
    roots = []
    for name in sorted(names, key=required.__contains__):
        if name not in reached:
            roots.append(install.builds[name])
            reached.update(install.closure(name))
    return roots


def _pip_requirements(binary: Binary, cell: Cell, extras: frozenset[str], names: Mapping[str, str]) -> Iterator[Need]:
    markers = marker_environment(cell.platform, cell.python)
    for line in binary.requires:
        name = names.get(required_name(line), required_name(line))
        try:
            parsed = Requirement(line)
            if parsed.marker and not any(parsed.marker.evaluate({**markers, "extra": e}) for e in ("", *extras)):
                continue
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            if ";" not in line:
                yield Need(name, lambda build: True, line.strip())
            continue
        parsed.marker = None
        yield _of_wheel(name, parsed)


def _of_wheel(name: str, parsed: Requirement) -> Need:
    def admits(build: Build) -> bool:
        try:
            return not build.version or parsed.specifier.contains(build.version, prereleases=True)
        except InvalidVersion:
            return True

    return Need(name, admits, str(parsed), frozenset(map(required_name, parsed.extras)))


def _conda_requirements(binary: Binary) -> Iterator[Need]:
    for optional, specs in ((False, binary.requires), (True, binary.constrains)):
        # A virtual package stands for the machine.
        yield from (parse_need("conda", spec, optional) for spec in specs if not spec.startswith("__"))


def _meets_conda_spec(text: str, build: Build) -> bool:
    from rattler import MatchSpec, Version, VersionSpec, exceptions

    try:
        spec = MatchSpec(text)
        if spec.version and not VersionSpec(spec.version).matches(Version(build.version)):
            return False
    except (exceptions.InvalidMatchSpecError, exceptions.InvalidVersionError, exceptions.InvalidVersionSpecError):
        return True
    is_wheel, wanted = build.file.endswith((".whl", ".dist-info")), spec.build or "*"
    return is_wheel or wanted.startswith("^") or fnmatchcase(build_string(build.file), wanted)
