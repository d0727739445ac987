"""Smoke tests as jobs: where their results are kept, and whether the scan, the service or a worker runs them."""

import json
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from checks.model import plain
from checks.model.build import Resolution
from checks.model.evidence import Waiting
from checks.model.smoke import SmokeResult, SmokeState
from monitor.binaries.store import FactStore, Locks
from monitor.cleaning import clean
from monitor.jobs.dispatch import Handover
from monitor.machine import local_platform
from monitor.smoke.installer import source_build
from monitor.smoke.settings import SmokeSettings
from monitor.smoke.tester import SmokeTester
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
        return plain.digest_of(test, 32)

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


AT_A_TIME = max(1, min(4, (os.cpu_count() or 1) // 2))  # tests that crowd each other could run out of time
CLEANUP_SECONDS = 10
_NOT_HANDED_ON = SmokeResult(skipped="the job that ran the tests met other files", temporary=True)


class SmokeTests:
    """Safe to use from many threads. Without `handover`, it tests what this machine can and skips the rest."""

    def __init__(
        self, watch: str, settings: SmokeSettings, tester: SmokeTester, store: FactStore, handover: Handover | None
    ) -> None:
        self._watch, self._settings, self._tester = watch, settings, tester
        self._results, self._handover = SmokeResults(store), handover
        self._slots, self._locks = threading.Semaphore(AT_A_TIME), Locks()
        self._tested: dict[str, SmokeResult] = {}  # also the skips, which are not tried twice in one scan

    def close(self) -> None:
        """End the tests under way, and give them a moment to remove their environments."""
        self._tester.stop()
        deadline = time.monotonic() + CLEANUP_SECONDS
        held = sum(self._slots.acquire(timeout=max(0, deadline - time.monotonic())) for _ in range(AT_A_TIME))
        if held:
            self._slots.release(held)

    def result(self, resolution: Resolution, contents: Callable[[], str]) -> SmokeResult:
        """Return the result for an install. Raises Waiting while its test is queued."""
        platform, handover = resolution.cell.platform, self._handover
        if not (platform == local_platform() or (handover and handover.shared)):
            return SmokeResult(skipped=f"this machine is {local_platform()}, and no worker tests {platform}")
        if reason := source_build(resolution):
            return SmokeResult(skipped=reason)
        job = SmokeJob(self._watch, resolution, contents(), self._settings)
        ledger = (handover and handover.ledger) or SmokeLedger()
        if ledger.is_closed:
            return clean(ledger.results.get(job.key, _NOT_HANDED_ON))
        result = ledger.results[job.key] = self._result_of(job)
        return result

    def _result_of(self, job: SmokeJob) -> SmokeResult:
        resolution, handover = job.resolution, self._handover
        if handover and handover.shared and resolution.cell.variant != "cpu":
            on_gpu = replace(job, settings=replace(job.settings, gpu=True))
            job = on_gpu if handover.is_served(on_gpu.queue) or self._results.final(on_gpu) else job
        if result := self._results.final(job):
            return result
        if handover and (handover.serving or job.settings.gpu or resolution.cell.platform != local_platform()):
            return self._hand_over(job, handover)
        with self._locks.held(job.key), self._slots:
            result = self._tested.get(job.key) or self._results.obtain(job, self._tester.test)
            return self._tested.setdefault(job.key, result)

    def _hand_over(self, job: SmokeJob, handover: Handover) -> SmokeResult:
        if skipped := self._results.skipped(job):
            return skipped
        if not handover.is_served(job.queue):
            platform = job.resolution.cell.platform
            return SmokeResult(skipped=f"no worker tests {platform}; start `nightly-monitor worker` on such a machine")
        handover.defer(job)
        if skipped := self._results.skipped(job, hours_ago=1):  # it stands while the test is tried again
            return skipped
        raise Waiting
