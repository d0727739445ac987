import time
from concurrent.futures import ThreadPoolExecutor

from checks.model.facts import Importing
from checks.model.imports import ImportQuery
from monitor.binaries import tracer
from monitor.binaries.store import CacheStore
from monitor.jobs.executor import Job, JobExecutor


def test_cells_that_arrive_together_share_one_tracer(http, monkeypatch):
    made = []

    class SlowToMake(tracer.Tracer):
        def __init__(self, *arguments):
            made.append(self)
            time.sleep(0.05)
            super().__init__(*arguments)

    monkeypatch.setattr(tracer, "Tracer", SlowToMake)
    executor = JobExecutor(http, CacheStore(http.cache))
    job = Job("nightly", Importing(ImportQuery("linux-x86_64", "3.12", ["engine"], (), True)), ())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(executor.result, [job] * 8)) == [None] * 8
    assert len(made) == 1
