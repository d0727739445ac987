"""rattler's records and match specs, as Builds and Requirements."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product

from rattler import BuildString, MatchSpec, PackageRecord, RepoDataRecord, Version
from rattler.exceptions import InvalidMatchSpecError

from checks.matrix.nights import night_in_version
from checks.model.build import Build, Fit, Origin
from checks.model.cell import ANY_PYTHON, dotted, split_label, variant_in_name
from checks.model.wheel_name import platforms_named

NOARCH = "noarch"

_PYTHONS = ("2.7", *(f"3.{minor}" for minor in range(4, 26)))
_ABOUT_PYTHON = re.compile(r"(cpython|_python_abi3_support|python(_abi|-gil|-freethreading)?)(?![\w.-])")
_ABOUT_CUDA = re.compile(r"cuda-version(?![\w.-])")
_CUDA_RELEASES = tuple(product(range(9, 20), range(10)))
_NEED_THE_GIL = ("python-gil", "python_abi", "_python_abi3_support")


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
    try:
        return CondaRequirement(text, optional)
    except InvalidMatchSpecError:
        return None


class CondaFit(Fit):
    """Where a record fits, by its subdirectory and what it requires of Python."""

    def __init__(self, subdir: str, about_python: tuple[str, ...]) -> None:
        self._subdir = subdir
        self.platforms = frozenset(platforms_named(subdir))
        needs = list(filter(None, map(parse, about_python)))
        minors = [minor for minor in _PYTHONS if all(_admits_minor(need, minor) for need in needs)]
        free_threaded = any(need.name == "python-freethreading" or re.search(r"cp3\d+t", str(need)) for need in needs)
        needs_gil = any(need.name in _NEED_THE_GIL for need in needs) and not free_threaded
        self.pythons = frozenset([minors[0] + "t" * free_threaded] if len(minors) == 1 else [])
        self.stable_abi = not self.pythons and any(need.name == "cpython" for need in needs)
        suffixes = ["t"] if free_threaded else [""] if needs_gil or self.pythons else ["", "t"]
        self._admitted = {ANY_PYTHON, *(minor + suffix for minor in minors for suffix in suffixes)}

    def admits(self, platform: str, python: str) -> bool:
        return (self._subdir == NOARCH or platform in self.platforms) and python in self._admitted


def _admits_minor(need: CondaRequirement, minor: str) -> bool:
    if need.name not in ("python", "python_abi", "cpython") or not need.spec.version:
        return True
    named = re.findall(rf"(?<![\d.]){re.escape(minor)}\.\d+", need.spec.version)
    spec = MatchSpec(f"python {need.spec.version}")
    return any(spec.matches(_made_up_record("python", version)) for version in (minor, f"{minor}.99", *named))


@lru_cache(maxsize=1024)
def _made_up_record(name: str, version: str, build: str = "0") -> PackageRecord:
    return PackageRecord(name, version, BuildString(build), 0, NOARCH)


_fit = lru_cache(maxsize=4096)(CondaFit)


def _cudas(depends: Iterable[str]) -> tuple[tuple[int, int], ...]:
    """List the CUDA releases that a record's dependency on `cuda-version` admits; all, if it has none."""
    return _admitted_cudas(tuple(filter(_ABOUT_CUDA.match, depends)))


@lru_cache(maxsize=1024)
def _admitted_cudas(about_cuda: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    specs = [MatchSpec(f"cuda-version {need.spec.version or '*'}") for need in map(parse, about_cuda) if need]
    records = {release: _made_up_record("cuda-version", dotted(release)) for release in _CUDA_RELEASES}
    return tuple(release for release, record in records.items() if all(spec.matches(record) for spec in specs))


def _cuda_variant(releases: Sequence[tuple[int, int]]) -> str | None:
    """Name the variant of a build for these releases: `cu126` for one, `cu12` for several of one major."""
    if not releases or releases[0][0] != releases[-1][0]:
        return None
    return "cu" + "".join(map(str, releases[0][: 2 if len(releases) == 1 else 1]))


def admits_cuda(build: Build, cuda: tuple[int, ...]) -> bool:
    """Tell whether a build's `cuda-version` admits a CUDA: `>=12.8` admits 12 and 13.0, but not 12.6."""
    releases = _cudas(build.native.depends) if cuda else ()
    return not releases or any(release[: len(cuda)] == cuda for release in releases)


def to_build(record: RepoDataRecord, origin: Origin, subdir: str) -> Build:
    name, version = record.name.normalized, str(record.version)
    night, built = night_in_version(version), record.timestamp
    built = built if built and built.year > 1970 else None
    sha256, md5, depends = record.sha256, record.md5, record.depends
    return Build(
        name,
        version,
        record.file_name,
        record.url,
        origin,
        _fit(subdir, tuple(filter(_ABOUT_PYTHON.match, depends))),
        release=Version(version),
        native=record,
        variant=split_label(str(record.build).lower())[0] or variant_in_name(name) or _cuda_variant(_cudas(depends)),
        night=night,
        dated=night is not None,
        uploaded=built and built.date(),
        digest=f"sha256={sha256.hex()}" if sha256 else f"md5={md5.hex()}" if md5 else None,
        size=record.size,
        uploaded_at=built,
    )


def virtual_build(name: str, version: str, build: str = "0") -> Build:
    """Make the one file of a name that the cell's system offers, such as `__cuda`."""
    origin = Origin("the system that the cell stands for", "", own=False)
    file = f"{name}={version}" + f"={build}" * (build != "0")
    record = _made_up_record(name, version, build)
    return Build(name, version, file, "", origin, _fit(NOARCH, ()), Version(version), record)
