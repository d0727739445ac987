"""Requests for what is inside files: `evidence.facts(Losses(), before, after)`. Each names the type of its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.members import MemberList
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult

Answer = TypeVar("Answer")


class FactRequest(Generic[Answer]):
    """What is asked of some files. It does not hold them, so that it can be queued as it is."""


@dataclass(frozen=True)
class Members(FactRequest[MemberList]):
    """The files that one package installs."""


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


@dataclass(frozen=True)
class Importing(FactRequest[ImportTrace]):
    """What importing from the packages would run."""

    query: ImportQuery


@dataclass(frozen=True)
class Losses(FactRequest[Sequence[Loss]]):
    """The files that matter among those that the first of two builds has, and the second lacks."""


@dataclass(frozen=True)
class SmokeRun(FactRequest[SmokeResult]):
    """What installing and importing the packages does. `resolution` names the same files."""

    resolution: Resolution


class Facts(Protocol):
    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        """Raises Waiting while the work is queued, BadFile for a file that is gone, or Unknown."""
