"""Who runs the smoke tests of one scan: the scan itself, a thread of the service, or a worker."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from checks.model.build import Resolution
from checks.model.evidence import Waiting
from checks.model.smoke import SmokeResult
from monitor.binaries.store import FactStore, Locks
from monitor.cleaning import clean
from monitor.jobs.dispatch import Handover
from monitor.jobs.smoke_job import SmokeJob, SmokeLedger, SmokeResults
from monitor.machine import local_platform
from monitor.smoke.installer import source_build
from monitor.smoke.settings import SmokeSettings
from monitor.smoke.tester import SmokeTester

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
