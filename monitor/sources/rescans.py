"""The scans of one watch: repeated where a source's absences prove false, and spared where nothing has changed."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from checks.model.finding import UNREACHABLE
from checks.model.memory import Memory
from checks.model.policy import NEVER, Policy
from checks.model.report import WatchReport
from checks.model.variant import DEFAULT
from monitor.cleaning import clean_report
from monitor.config.cadence import next_slot
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.sources.base import Source
from monitor.sources.last_scan import LastScan, LastScanFile
from monitor.sources.opening import ReadingOptions, unconfirmed_source
from monitor.sources.rotation import LONGEST_UNASKED, Rotation

LISTINGS_WAIT = 3  # seconds, for those that were only read ahead

Judge = Callable[[Source], tuple[WatchReport, Memory]]


class _Judged(NamedTuple):
    inputs: object  # all but the hosts' answers
    at: datetime
    report: WatchReport
    learned: Memory


class Rescans:
    """With `keeps`, as under a service, the hosts' answers and the last judgement stay in memory between scans.

    Without it, those of a pip watch go to the cache, for the next process.
    """

    def __init__(self, cache: Cache, watch: Watch, keeps: bool) -> None:
        self.watch = watch
        self._cache = cache
        self._rotation = Rotation() if keeps else None
        self._last: _Judged | None = None
        self._http: Http | None = None
        self._is_stopped = False

    def stop(self) -> None:
        """Make a scan under way fail soon, and any later one at once."""
        self._is_stopped = True
        if http := self._http:
            http.close()

    def scan(
        self, policy: Policy, replay: bool, memory: Memory, reading: ReadingOptions, judge: Judge
    ) -> tuple[WatchReport, Memory]:
        """Return the report, free of secrets, and what to remember."""
        started, requests, now = time.monotonic(), 0, policy.now
        inputs, last, failed = _inputs(policy, replay, memory), self._last, None
        self._last = None
        while True:  # each further turn distrusts one more source, or knows of one more that closes its pages
            with unconfirmed_source(self._cache, self.watch, now, replay, memory, reading, failed) as source:
                http = self._http = source.session.http
                self._raise_if_stopped()
                file = self._file(source, inputs)
                reused = None if failed else self._reusable(source, now, inputs, last, file)
                report, learned = (replace(reused.report, scanned_at=now), reused.learned) if reused else judge(source)
                self._raise_if_stopped()
                if not report.complete:  # each listing's time without files must be counted, not only the first's
                    source.session.once.wait_for_listings(LISTINGS_WAIT)
                if http.liveness.confirm(source.session.once.map, any(finding.is_error for finding in report.findings)):
                    if reused:
                        self._last = last
                        break
                    report, learned = clean_report(report), _with_sources(learned, memory, report, source)
                    self._keep(source, _Judged(inputs, now, report, learned), file if memory.scanned_at else None)
                    break
                failed, requests = http.liveness, requests + http.requests
                if self._rotation:
                    self._rotation.distrust()
        return replace(report, seconds=time.monotonic() - started, requests=requests + http.requests), learned

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise MonitorError(f"the scan of {self.watch.name} was stopped")

    def _reusable(
        self, source: Source, now: datetime, inputs: object, last: _Judged | None, file: LastScanFile | None
    ) -> _Judged | LastScan | None:
        """Ask the last judgement's questions again, and return it if nothing has changed."""
        once, http = source.session.once, source.session.http
        if self._rotation is None:
            saved = file.load() if file else None
            return saved if saved and saved.still_holds(now, once, http) else None
        unchanged = self._rotation.ask_again(once, http, now, next_slot(self.watch.every, now))
        is_recent = last and last.inputs == inputs and last.at <= now < last.at + LONGEST_UNASKED
        return last if unchanged and is_recent else None

    def _file(self, source: Source, inputs: object) -> LastScanFile | None:
        """A smoke test also depends on the machine, and conda's repodata is too large to keep this way."""
        if self._rotation or self.watch.kind != "pip" or self.watch.smoke:
            return None
        return LastScanFile(self._cache, self.watch, (inputs, source.session.addresses.of(DEFAULT, *self.watch.urls)))

    def _keep(self, source: Source, judged: _Judged, file: LastScanFile | None) -> None:
        session = source.session
        unread = any(finding.check == UNREACHABLE for finding in judged.report.findings)
        is_repeatable = session.once.repeatable and not (unread or session.http.met_trouble)
        if self._rotation:
            self._rotation.keep(session.once, judged.at)
            self._last = judged if is_repeatable else None
        elif file and is_repeatable:
            file.save(judged.at, judged.report, judged.learned, session.once)
        elif file:
            file.forget()


def _inputs(policy: Policy, replay: bool, memory: Memory) -> object:
    """Collect what a judgement depends on beside the hosts. The time of day counts only where `max_age` is a time."""
    clock = (policy.today, policy.due) if policy.max_age in (None, NEVER) else policy.now
    return (
        clock,
        replay,
        replace(policy, now=datetime.min.replace(tzinfo=UTC)),
        replace(memory, scanned_at=None),
        not memory.scanned_at,
    )


def _with_sources(learned: Memory, memory: Memory, report: WatchReport, source: Source) -> Memory:
    session = source.session
    first_seen = {**({} if report.complete else memory.first_seen), **session.build_dates.first_seen}
    return replace(learned, first_seen=first_seen, sources=session.http.liveness.remembered())
