"""Judging a watch's sources: once, and again if something that seemed absent was a host's refusal."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from checks.model.memory import Memory
from checks.model.report import WatchReport
from monitor.cleaning import clean_report
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache, CacheRemoved
from monitor.sources.base import Source
from monitor.sources.contents import ReadingOptions
from monitor.sources.opening import unconfirmed_source

LISTINGS_WAIT = 3  # seconds, for those that were only read ahead
REMOVAL_WAITS = (0.5, 5)  # seconds before each new start, since deleting a cache takes a while

Judge = Callable[[Source], tuple[WatchReport, Memory]]


def judge_sources(
    cache: Cache,
    watch: Watch,
    now: datetime,
    replay: bool,
    memory: Memory,
    reading: ReadingOptions,
    judge: Judge,
    stop: threading.Event | None = None,
) -> tuple[WatchReport, Memory]:
    """Return the report, free of secrets, and what to remember. Setting `stop` soon raises MonitorError."""
    started, requests, failed, waits = time.monotonic(), 0, None, list(REMOVAL_WAITS)
    while True:  # each further turn distrusts one more source, or knows of one more that closes its pages
        try:
            with unconfirmed_source(cache, watch, now, replay, memory, reading, failed, stop) as source:
                session = source.session
                report, learned = judge(source)
                if stop and stop.is_set():
                    raise MonitorError(f"the scan of {watch.name} was stopped")
                if not report.complete:  # each listing's time without files must be counted, not only the first's
                    session.once.wait(LISTINGS_WAIT)
                if session.confirm_absences(any(finding.is_error for finding in report.findings)):
                    break
        except CacheRemoved:
            if not waits:
                raise
            time.sleep(waits.pop(0))
        else:
            failed, requests = session.health, requests + session.http.requests
    first_seen = {**({} if report.complete else memory.first_seen), **session.build_dates.first_seen}
    report = replace(report, seconds=time.monotonic() - started, requests=requests + session.http.requests)
    return clean_report(report), replace(learned, first_seen=first_seen, sources=session.health.remembered())
