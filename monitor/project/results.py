"""What the job that tests hands to the job that stores. The first has run upstream's code, so this is outside text."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from checks.bisection.nights import Run
from checks.model.smoke import SmokeResult
from monitor.errors import StorageError, UsageError
from monitor.project.declared import read_text, shown


class WatchResult(BaseModel, extra="forbid"):
    candidate: date | None = None  # later nights, which have come since, are left for the next time
    cell: str | None = None  # in which the test ran
    runs: dict[str, Run] = {}  # by what was tried


class PinResults(BaseModel, extra="forbid"):
    format: Literal[1]
    watches: dict[str, WatchResult] = {}
    smoke: dict[str, SmokeResult] = {}


def save_results(results: PinResults, path: Path) -> None:
    try:
        path.write_text(results.model_dump_json(), encoding="utf-8")
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def load_results(path: Path) -> PinResults:
    """Raises UsageError, which quotes nothing of the file."""
    try:
        return PinResults.model_validate_json(read_text(path))
    except ValidationError:
        raise UsageError(f"{shown(path)}: was not written by `pin --hand-on` of this release") from None
