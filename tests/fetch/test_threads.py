"""Pools that share one budget of threads."""

import threading
from concurrent.futures import CancelledError

import pytest

from monitor.fetch import threads
from monitor.fetch.threads import FairPool


def test_results_errors_and_cancellation():
    release = threading.Event()
    with FairPool(1, "test") as pool:
        assert list(pool.map(str, range(3))) == ["0", "1", "2"]
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        pool.submit(release.wait)
        waiting = pool.submit(int)
    release.set()
    with pytest.raises(CancelledError):
        waiting.result()


def test_stuck_pools_stay_within_the_budget_and_starve_no_other(monkeypatch):
    monkeypatch.setattr(threads, "BUDGET", 12)
    release, stuck = threading.Event(), [FairPool(48, "stuck") for _ in range(5)]
    futures = [pool.submit(release.wait) for pool in stuck for _ in range(48)]
    try:
        assert sum(thread.name == "stuck" for thread in threading.enumerate()) <= 12 + 5 * threads.GUARANTEED
        with FairPool(48, "other") as other:
            assert sum(other.map(int, range(100))) == 4950
    finally:
        release.set()
    assert all(future.result() for future in futures)
