"""rattler's records and match specs, as Builds and Requirements."""

import re
from functools import lru_cache

from rattler import BuildString, MatchSpec, PackageRecord, RepoDataRecord, Version
from rattler.exceptions import InvalidMatchSpecError

from checks.matrix.nights import night_in_version
from checks.model.build import Build, Origin
from checks.model.cell import ANY_PYTHON
from checks.model.variant import split_label, variant_in_name
from monitor.sources.conda.repodata import NOARCH, SUBDIRS

_PLATFORM_OF = {subdir: platform for platform, subdir in SUBDIRS.items()}
_PYTHONS = ("2.7", *(f"3.{minor}" for minor in range(4, 26)))
_ABOUT_PYTHON = re.compile(r"python(_abi|-gil|-freethreading)?(?![\w.-])")


class CondaRequirement:
    """There is one object for each spelling, so that memos can key on identity."""

    extras: frozenset[str] = frozenset()

    def __init__(self, text: str, optional: bool) -> None:
        self.spec = MatchSpec(text)
        self.name = self.spec.name.normalized or ""
        self.optional = optional or self.spec.condition is not None  # a conditional one may not apply
        self._text = text

    def __str__(self) -> str:
        return self._text

    def matches(self, build: Build) -> bool:
        return self.spec.matches(build.native)


@lru_cache(maxsize=65536)
def parse(text: str, optional: bool = False) -> CondaRequirement | None:
    """None if the text is not a match spec."""
    try:
        return CondaRequirement(text, optional)
    except InvalidMatchSpecError:
        return None


class CondaFit:
    """Where a record fits, by its subdirectory and what it requires of Python."""

    def __init__(self, subdir: str, about_python: tuple[str, ...]) -> None:
        self._subdir = subdir
        self.platforms = frozenset(filter(None, [_PLATFORM_OF.get(subdir)]))
        needs = list(filter(None, map(parse, about_python)))
        minors = [minor for minor in _PYTHONS if all(_admits_minor(need, minor) for need in needs)]
        free_threaded = any(need.name == "python-freethreading" or re.search(r"cp3\d+t", str(need)) for need in needs)
        needs_gil = any(need.name in ("python-gil", "python_abi") for need in needs) and not free_threaded
        self.pythons = frozenset([minors[0] + "t" * free_threaded] if len(minors) == 1 else [])
        suffixes = ["t"] if free_threaded else [""] if needs_gil or self.pythons else ["", "t"]
        self._admitted = {ANY_PYTHON, *(minor + suffix for minor in minors for suffix in suffixes)}

    def admits(self, platform: str, python: str) -> bool:
        return (self._subdir == NOARCH or platform in self.platforms) and python in self._admitted


def _admits_minor(need: CondaRequirement, minor: str) -> bool:
    if need.name not in ("python", "python_abi") or not need.spec.version:
        return True
    named = re.findall(rf"(?<![\d.]){re.escape(minor)}\.\d+", need.spec.version)
    spec = MatchSpec(f"python {need.spec.version}")
    return any(spec.matches(made_up_record("python", version)) for version in (minor, f"{minor}.99", *named))


@lru_cache(maxsize=1024)
def made_up_record(name: str, version: str) -> PackageRecord:
    return PackageRecord(name, version, BuildString("0"), 0, NOARCH)


_fit = lru_cache(maxsize=4096)(CondaFit)


def to_build(record: RepoDataRecord, origin: Origin, subdir: str) -> Build:
    name, version = record.name.normalized, str(record.version)
    night, built = night_in_version(version), record.timestamp
    sha256, md5 = record.sha256, record.md5
    return Build(
        name,
        version,
        record.file_name,
        record.url,
        origin,
        _fit(subdir, tuple(filter(_ABOUT_PYTHON.match, record.depends))),
        release=Version(version),
        native=record,
        variant=split_label(str(record.build).lower())[0] or variant_in_name(name),
        night=night,
        dated=night is not None,
        uploaded=built.date() if built and built.year > 1970 else None,
        digest=f"sha256={sha256.hex()}" if sha256 else f"md5={md5.hex()}" if md5 else None,
        size=record.size,
        uploaded_at=built if built and built.year > 1970 else None,
    )


def virtual_build(name: str, version: str) -> Build:
    """What the cell's system offers, such as `__cuda`, as the one file of that name."""
    origin = Origin("the system that the cell stands for", "", own=False)
    return Build(
        name,
        version,
        f"{name}={version}",
        "",
        origin,
        _fit(NOARCH, ()),
        Version(version),
        made_up_record(name, version),
    )
