"""What `inspect` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from checks.cuda.gpus import Gpu
from checks.linking.nccl import NcclUse
from checks.model.binary import Binary
from checks.model.cell import Cell
from checks.model.finding import Finding, Level, Skip
from monitor.inspection.search import Swap


class Repair(NamedTuple):
    """How the search for a command that mends an environment ended."""

    summary: str  # what the command changes and how it was proved, or why there is none
    command: str | None = None
    changes: tuple[Swap, ...] = ()
    leaves: tuple[tuple[str, str | None], ...] = ()  # the keys of the errors that the command does not mend
    imported: bool = False  # a real import of the result passed


@dataclass(frozen=True)
class Inspection:
    binaries: Sequence[Binary]  # in the order given
    cells: Sequence[Cell]  # one for each install
    findings: Sequence[Finding]  # worst first
    checked: Sequence[Level]
    skipped: Sequence[Skip]
    nccl: Sequence[NcclUse]
    environment: Path | None = None
    gpus: Sequence[Gpu] = ()  # that the environment was judged for
    driver: str | None = None
    repair: Repair | None = None  # None if there is no error

    @property
    def command(self) -> str | None:
        """The command that mends every error of the environment."""
        return self.repair.command if self.repair and not self.repair.leaves else None
