"""What checks may ask of the world: listings, and the facts inside files, as `evidence.facts(Losses(), old, new)`.

Answers are memoised for one scan. Any method that needs a listing or a file may raise Unknown.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Generic, Literal, Protocol, TypeVar

from checks.model.binary import Binary
from checks.model.build import Build, Install, RefusedFile, Requirement, Resolution
from checks.model.cell import Cell
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.members import FileChanges, MemberList, Refusal
from checks.model.smoke import SmokeResult

Answer = TypeVar("Answer")


class FactRequest(Generic[Answer]):
    """What is asked of some files. It does not hold them, so that it can be queued as it is, by its `kind`."""

    def damaged(self, answer: Answer, packages: Sequence[str]) -> Collection[str]:
        """Name the packages against which an answer speaks, should their bytes be the publisher's."""
        return ()


@dataclass(frozen=True)
class Members(FactRequest[MemberList]):
    """The files that one package installs."""

    def damaged(self, answer: MemberList, packages: Sequence[str]) -> Collection[str]:
        return packages if answer.problem else ()


@dataclass(frozen=True)
class Differences(FactRequest[FileChanges | None]):
    """How the members of the second of two builds differ from the first's. None if either cannot be listed."""


@dataclass(frozen=True)
class Texts(FactRequest[Mapping[str, str]]):
    """The text of some members of one package. One that is absent, damaged or too large is left out."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class Binaries(FactRequest[Sequence[Binary]]):
    """The libraries of each package, in the order given.

    The first `whole` packages are read whole. Of the others, only `imported` is read, and whatever would be loaded.
    """

    whole: int = 1
    imported: tuple[str, ...] = ()  # the paths of the libraries that importing loads, in whichever package
    kind: Literal["binaries"] = "binaries"

    def damaged(self, answer: Sequence[Binary], packages: Sequence[str]) -> Collection[str]:
        return [binary.package for binary in answer if not all(fault.past_limit for fault in binary.faults)]


@dataclass(frozen=True)
class Importing(FactRequest[ImportTrace]):
    """What importing from the packages would run."""

    query: ImportQuery
    urgent: bool = field(default=False, repr=False)  # reading libraries waits for it. It changes no answer or job key.
    kind: Literal["importing"] = "importing"

    def damaged(self, answer: ImportTrace, packages: Sequence[str]) -> Collection[str]:
        return answer.damaged


@dataclass(frozen=True)
class Losses(FactRequest[Sequence[Loss]]):
    """The files that matter among those that the first of two builds has, and the second lacks."""

    kind: Literal["losses"] = "losses"


@dataclass(frozen=True)
class Refusals(FactRequest[Sequence[Sequence[Refusal]]]):
    """For each wheel, in the order given, what would make an installer refuse it."""

    kind: Literal["refusals"] = "refusals"

    def damaged(self, answer: Sequence[Sequence[Refusal]], packages: Sequence[str]) -> Collection[str]:
        return [name for name, found in zip(packages, answer, strict=True) if not all(one.past_limit for one in found)]


@dataclass(frozen=True)
class Digest(FactRequest[str]):
    """The hash of the bytes that are served for one file, as listings give it: "sha256=…"."""

    algorithm: str
    kind: Literal["digest"] = "digest"


@dataclass(frozen=True)
class SmokeRun(FactRequest[SmokeResult]):
    """What installing and importing the packages does. `resolution` names the same files."""

    resolution: Resolution


# For each package named, the only files that a resolution may choose from.
Pins = Mapping[str, Sequence[Build]]


class Unknown(Exception):
    """A source did not answer, or answered nonsense. It says nothing about any build."""

    def __init__(self, url: str, answer: str) -> None:
        super().__init__(f"{url}: {answer}")
        self.url, self.answer = url, answer


class Waiting(Exception):
    """The work is queued, and a later scan will have the answer."""


class Defect(Enum):
    NOT_SERVED = auto()
    MALFORMED = auto()  # its archive or metadata is unreadable, or contradicts its name
    WRONG_HASH = auto()
    WRONG_LINK = auto()  # a requirement names it by URL, and it is not what that asks for


class BadFile(Exception):
    """A listed file cannot be used. `problem` ends a sentence that starts with the file."""

    def __init__(self, build: Build, defect: Defect, problem: str, *evidence: str, fatal: bool = True) -> None:
        super().__init__(f"{build.file} {problem}")
        self.build, self.defect, self.problem, self.evidence = build, defect, problem, evidence
        self.fatal = fatal  # the installer stops, rather than trying an older file


@dataclass(frozen=True, slots=True)
class Probe:
    """What a host says of a file without sending it."""

    status: int
    size: int | None = None
    etag: str | None = None
    modified_at: datetime | None = None
    error_page: bool = False  # that is what the host sends in the file's place, with status 200

    @property
    def absent(self) -> bool:
        return self.status in (403, 404, 410)  # S3 answers 403 for a key that does not exist


class InstallEvidence(Protocol):
    """What the checks of one install ask for. The defaults are for files that are at hand, and on no index."""

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        """Raises Waiting while the work is queued, BadFile for a file that is gone, or Unknown."""

    def roots(self, cell: Cell) -> Sequence[Requirement]:
        """The requirements of the cell's command."""
        return ()

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        """Every file of a project on the cell's sources, usable or not."""
        return ()

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        """The files that the installer could use in this cell, best first."""
        return ()

    def probe(self, build: Build) -> Probe:
        return Probe(200, build.size)

    def fetchable(self, install: Install) -> Sequence[BadFile]:
        """The chosen files and advertised metadata files that cannot be downloaded."""
        return ()

    def verify(self, build: Build) -> None:
        """Raises BadFile if the watch verifies hashes and the bytes do not match, or Waiting while they are queued."""
        return

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        """What is wrong with a file's metadata, even if this watch's installer overlooks it."""


class Evidence(InstallEvidence, Protocol):
    """All that the checks of a watch ask for: what its own source publishes, and what the installer would do."""

    def tracked(self, variant: str) -> Sequence[str]:
        """The tracked packages, in the order of blame."""

    def tracked_in(self, cell: Cell) -> Sequence[str]:
        """Those of them that no marker leaves out of a cell."""

    def read_ahead(self, variant: str, name: str) -> None:
        """A hint that a project's files will be asked for."""

    def published(self, variant: str, name: str) -> Sequence[Build]:
        """A tracked package's files on the own source of `variant`, of any label, with their nights."""

    def refused(self, variant: str, name: str) -> Sequence[RefusedFile]:
        """A tracked package's files on the own source that installers pass over for their names."""
        return ()

    def unread_platforms(self, variant: str) -> Mapping[str, Unknown]:
        """Platforms that have a listing of their own, which could not be read. `published` leaves them out."""
        return {}

    def own_source(self, variant: str, name: str | None = None) -> str:
        """The address of a tracked package's own source, by default the watch's. It is safe to show."""

    def lists_other_projects(self, variant: str, name: str | None = None) -> bool:
        """Whether the own source is alive, though it may list no tracked file."""

    def cuda_releases(self) -> Sequence[tuple[int, int]]:
        """The CUDA versions that `cuda_index` shows; none if the watch has no such index."""

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str: ...

    def matching(self, cell: Cell, requirement: Requirement) -> Sequence[Build]:
        """The files that the installer would try for one requirement, best first."""

    def passed_over(self, cell: Cell, build: Build) -> str | None:
        """Why the installer would not take a listed file, as the end of a sentence that starts with it."""

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        """What the command installs; None if nothing resolves. Raises BadFile if a file stops the installer."""

    def requirements(self, cell: Cell, build: Build, extras: frozenset[str] = ...) -> Sequence[Requirement] | None:
        """What a file requires in this cell; None if the installer skips it. Raises BadFile if it stops at it."""

    def declared(self, build: Build) -> Sequence[tuple[str, str]]:
        """A wheel's requirements for all platforms, as pip's lock tools read them: name and line. Raises BadFile."""
        return ()
