"""Listed files, what they require, and the sets of them that a command installs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Protocol
from urllib.parse import urljoin

from pydantic import BeforeValidator, PlainSerializer, SerializationInfo, ValidationInfo, WrapValidator

from checks.model.cell import Cell

_join: Callable[[str, str], str] = lru_cache(maxsize=4096)(urljoin)  # cells share most of their files


class Fit:
    """Where a file can be installed: by default, anywhere. Files with the same tags share one object."""

    platforms: frozenset[str] = frozenset()  # that it names; none for a pure or noarch file
    pythons: frozenset[str] = frozenset()  # that it names; none for a file that fits many
    stable_abi = False  # it is an extension for one Python and all later ones (abi3)

    def admits(self, platform: str, python: str) -> bool:
        return True


class Origin(NamedTuple):
    """The page or channel that lists a file."""

    label: str  # the index or channel, safe to show
    base: str  # what its links are relative to
    own: bool  # part of the watch's own source


@dataclass(slots=True, eq=False)
class Build:
    """One listed file. Two are equal only if they are the same entry of the same listing.

    It is never changed; it is not declared frozen because that triples the cost of making tens of thousands.
    """

    name: str  # normalised
    version: str
    file: str
    link: str
    origin: Origin
    fit: Fit
    release: Any  # opaque sort key of the version, less its variant label
    native: Any  # what the source needs to resolve with this file
    variant: str | None = None
    night: date | None = None
    dated: bool = False  # the night comes from the version
    uploaded: date | None = None
    digest: str | None = None  # as listed: "sha256=…"
    size: int | None = None
    yanked: bool = False
    sdist: bool = False
    uploaded_at: datetime | None = None  # `uploaded` with its time of day, in UTC

    @property
    def url(self) -> str:
        return _join(self.origin.base, self.link)

    @property
    def public_version(self) -> str:
        return self.version.partition("+")[0]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class RefusedFile(NamedTuple):
    """A listed file that installers pass over for its name."""

    file: str
    reason: str  # the end of a sentence that starts with the file
    variant_label: bool = False  # it is a well-formed wheel variant (PEP 825)
    night: date | None = None


class Requirement(Hashable, Protocol):
    """A PEP 508 requirement or a conda match spec. `str()` gives it without its marker."""

    name: str
    extras: frozenset[str]
    optional: bool  # it binds a package that something else installs, as conda's `constrains` does

    def matches(self, build: Build) -> bool: ...


@dataclass(frozen=True, slots=True)
class Install:
    """What a command installs, by name, and what each package asked for."""

    builds: Mapping[str, Build]
    requires: Mapping[str, Sequence[Requirement]]
    # The source distributions whose `PKG-INFO` may leave requirements out. Any package could come with them.
    incomplete: frozenset[str] = frozenset()
    extras: Mapping[str, frozenset[str]] = field(default_factory=dict)  # that each provides, where that is known

    def pick(self, names: Iterable[str]) -> list[Build]:
        return [self.builds[name] for name in names if name in self.builds]

    def only(self, names: Iterable[str]) -> "Install":
        builds = {build.name: build for build in self.pick(names)}
        return Install(builds, {name: needs for name, needs in self.requires.items() if name in builds})

    def dependents(self, name: str) -> list[tuple[Build, Requirement]]:
        """Who requires `name` directly, and in what words."""
        return [
            (self.builds[parent], requirement)
            for parent, requirements in self.requires.items()
            for requirement in requirements
            if requirement.name == name != parent and not requirement.optional
        ]

    def closure(self, name: str) -> list[str]:
        """Name all that a package requires at any depth, nearest first, whether the install holds it or not."""
        return [child for child, path in self._paths([name]) if path and not child.startswith("__")]  # conda's host

    def chain(self, roots: Iterable[str], name: str) -> list[Build]:
        """The shortest path of requirements from one of `roots` to `name`; `name` alone if there is none."""
        return self.pick([*next((path for child, path in self._paths(roots) if child == name), ()), name])

    def _paths(self, roots: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield each package that `roots` lead to, nearest first, with those on the way to it."""
        paths: dict[str, tuple[str, ...]] = dict.fromkeys(roots, ())
        queue = list(paths)
        for parent in queue:
            yield parent, paths[parent]
            for requirement in self.requires.get(parent, ()):
                if not (requirement.name in paths or requirement.optional):
                    paths[requirement.name] = (*paths[parent], parent)
                    queue.append(requirement.name)


class ResolvedFile(NamedTuple):
    name: str
    version: str
    file: str
    url: str  # without credentials
    digest: str | None  # as listed: "sha256=…"
    size: int | None
    sdist: bool
    requires: tuple[str, ...]  # what it asked for in this install, without markers


def _dump_files(files: Sequence[ResolvedFile], info: SerializationInfo) -> list[Any]:
    """Given a table as the context, add each file to it and write its number there."""
    table = info.context
    return list(files) if table is None else [table.setdefault(file, len(table)) for file in files]


def _load_files(files: Sequence[Any], load: Callable[[Any], Any], info: ValidationInfo) -> Any:
    return load(files) if info.context is None else tuple(info.context[number] for number in files)


NamedCell = Annotated[
    Cell,
    PlainSerializer(lambda cell: cell.name),
    BeforeValidator(lambda cell: Cell.parse(cell) if isinstance(cell, str) else cell),
]
_TabledFiles = Annotated[tuple[ResolvedFile, ...], PlainSerializer(_dump_files), WrapValidator(_load_files)]


@dataclass(frozen=True, slots=True)
class Resolution:
    """The very files that a command installs in one cell."""

    kind: Literal["pip", "conda"]
    cell: NamedCell
    tracked: tuple[str, ...]
    files: _TabledFiles  # sorted by name

    @classmethod
    def of(cls, kind: Literal["pip", "conda"], cell: Cell, install: Install, tracked: Iterable[str]) -> "Resolution":
        files = (
            ResolvedFile(
                name,
                build.version,
                build.file,
                build.url,
                build.digest,
                build.size,
                build.sdist,
                tuple(str(required) for required in install.requires.get(name, ()) if not required.optional),
            )
            for name, build in sorted(install.builds.items())
        )
        return cls(kind, cell, tuple(build.name for build in install.pick(tracked)), tuple(files))


def build_string(file: str) -> str:
    """`py312_0` for the conda package `numpy-2.1-py312_0.conda`."""
    return file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
