"""Requests for what is inside files: `evidence.facts(Losses(), before, after)`. Each names the type of its answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from checks.model.binary import Binary
from checks.model.build import Resolution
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
