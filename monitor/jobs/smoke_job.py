"""The smoke test of one install as a job, and where its result is kept."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from checks.model import plain
from checks.model.build import Resolution
from checks.model.smoke import SmokeResult, SmokeState
from monitor.binaries.store import FactStore
from monitor.smoke.settings import SmokeSettings
from monitor.text import redact

VERSION = 2  # of the test and its result
RETRY_SECONDS = 3600  # after a skip


def smoke_queue(platform: str, gpu: bool) -> str:
    return f"smoke/{platform}/gpu" if gpu else f"smoke/{platform}"


@dataclass(frozen=True)
class SmokeJob:
    watch: str
    resolution: Resolution
    contents: str  # a digest that changes when any file's bytes do
    settings: SmokeSettings

    def __str__(self) -> str:
        return f"{self.watch}: the smoke test of {self.resolution.cell.name}"

    @property
    def key(self) -> str:
        """The same for every cell and watch that installs these files and asks for this test."""
        kind, cell, tracked = self.resolution.kind, self.resolution.cell, self.resolution.tracked
        python = cell.python if kind == "pip" else None  # a conda install holds its Python
        test = VERSION, cell.platform, python, self.contents, self.settings.imports or tracked, self.settings
        return hashlib.sha256(repr(test).encode()).hexdigest()[:32]

    @property
    def queue(self) -> str:
        return smoke_queue(self.resolution.cell.platform, self.settings.gpu)


@dataclass
class SmokeLedger:
    """The results that some scans used, by the keys of their jobs. A job that may run no package gets them as data."""

    results: dict[str, SmokeResult] = field(default_factory=dict)
    is_closed: bool = False  # no test is run, and these are the only results


class SmokeResults:
    """A pass or a failure is kept for good. A skip is kept only for the hour of the clock in which it happened."""

    def __init__(self, store: FactStore) -> None:
        self._store = store

    def final(self, job: SmokeJob) -> SmokeResult | None:
        return self._get(f"smoke {job.key}")

    def skipped(self, job: SmokeJob, hours_ago: int = 0) -> SmokeResult | None:
        return self._get(_skip_key(job, hours_ago))

    def obtain(self, job: SmokeJob, test: Callable[[Resolution, SmokeSettings], SmokeResult]) -> SmokeResult:
        """Return the final result, or else test and store. Failures stand even where another module was skipped."""
        with self._store.lock(job.key):
            if final := self.final(job):
                return final
            result = test(job.resolution, job.settings)
            result = replace(result, skipped=result.skipped and redact(result.skipped))
            key = f"smoke {job.key}" if result.state in (SmokeState.PASSED, SmokeState.FAILED) else _skip_key(job, 0)
            self._store.put(key, json.dumps(plain.dump(result)).encode())
            return result

    def _get(self, key: str) -> SmokeResult | None:
        content = self._store.get(key)
        return plain.load(SmokeResult, json.loads(content)) if content else None


def _skip_key(job: SmokeJob, hours_ago: int) -> str:
    return f"smoke {job.key} skipped {int(time.time() // RETRY_SECONDS) - hours_ago}"
