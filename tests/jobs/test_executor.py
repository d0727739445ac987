import time
from concurrent.futures import ThreadPoolExecutor

from checks.model.evidence import Importing, Waiting
from checks.model.imports import ImportQuery
from monitor.binaries import tracer
from monitor.binaries.store import CacheStore, StoredOnly
from monitor.jobs.executor import JobExecutor


def test_cells_that_arrive_together_share_one_tracer(http, monkeypatch):
    made = []

    class SlowToMake(tracer.Tracer):
        def __init__(self, *arguments):
            made.append(self)
            time.sleep(0.05)
            super().__init__(*arguments)

    monkeypatch.setattr(tracer, "Tracer", SlowToMake)
    executor = JobExecutor(http, StoredOnly(CacheStore(http.cache)))
    request = Importing(ImportQuery("linux-x86_64", "3.12", ["engine"], (), True))
    with ThreadPoolExecutor(8) as pool:
        asked = [pool.submit(executor.answer, request) for _ in range(8)]
        assert all(isinstance(answer.exception(), Waiting) for answer in asked)
    assert len(made) == 1
