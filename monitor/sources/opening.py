"""Opening a watch's sources. What seemed absent is confirmed afterwards, since it may have been a host's refusal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from checks.model.memory import Memory
from checks.model.report import WatchReport
from monitor.cleaning import clean_report
from monitor.errors import MonitorError
from monitor.fetch.cache import CacheRemoved
from monitor.sources.base import Source
from monitor.sources.overlay import Overlay
from monitor.sources.pip.source import PipSource
from monitor.sources.session import SourceSession
from monitor.sources.visit import Visit

LISTINGS_WAIT = 3  # seconds, for those that were only read ahead
REMOVAL_WAITS = (0.5, 5)  # seconds before each new start, since deleting a cache takes a while


@contextmanager
def open_source(visit: Visit) -> Iterator[Source]:
    """Leaving the block raises MonitorError if an absence is not confirmed."""
    with SourceSession(visit) as session:
        yield _source_in(session)
        if not session.confirm_absences(found_errors=False):
            raise MonitorError(f"could not read the sources of {visit.watch.name}: {session.health.problem}")


def judge_sources(visit: Visit, judge: Callable[[Source], tuple[WatchReport, Memory]]) -> tuple[WatchReport, Memory]:
    """Judge until all absences are confirmed. Return the report, free of secrets, and what to remember."""
    started, requests, failed, waits = time.monotonic(), 0, None, list(REMOVAL_WAITS)
    while True:  # each further turn distrusts one more source, or knows of one more that closes its pages
        try:
            with SourceSession(visit, failed) as session:
                report, learned = judge(_source_in(session))
                if session.http.is_stopped():
                    raise MonitorError(f"the scan of {visit.watch.name} was stopped")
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
    first_seen = {**({} if report.complete else visit.memory.first_seen), **session.build_dates.first_seen}
    report = replace(report, seconds=time.monotonic() - started, requests=requests + session.http.requests)
    return clean_report(report), replace(learned, first_seen=first_seen, sources=session.health.remembered())


def _source_in(session: SourceSession) -> Source:
    overlay = Overlay(prefers_releases=session.watch.is_ad_hoc and not session.watch.pre)
    if session.watch.kind == "pip":
        return PipSource(session, overlay)
    from monitor.sources.conda.source import CondaSource  # a pip watch never loads rattler

    return CondaSource(session, overlay)
