"""One scan: memory and crawl → cells and targets → verdicts and causes → one transaction."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from checks.engine.cell import Judgement
from checks.engine.watch import judge_watch
from checks.matrix.context import WatchContext
from checks.model.cell import Cell, Verdict
from checks.model.evidence import Unknown
from checks.model.finding import Level
from checks.model.memory import Memory
from checks.model.report import WatchReport, timestamp
from checks.model.status import apply_mutes
from monitor.alerts.mutes import mutes_in_force
from monitor.alerts.store import note_scanned, rewind_incidents, track
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError, StorageError
from monitor.fetch.cache import Cache
from monitor.history import store
from monitor.history.database import Database
from monitor.history.queries import latest_reports
from monitor.history.store import FAR_AHEAD, can_rewind, rewind
from monitor.jobs.dispatch import Dispatch
from monitor.lookup import gather
from monitor.progress import Progress, map_with_progress, no_progress
from monitor.sources.base import Source
from monitor.sources.opening import judge_sources
from monitor.sources.visit import Visit

if TYPE_CHECKING:
    from monitor.jobs.smoke_tests import SmokeLedger

log = logging.getLogger(__name__)

HOW_TO_SKIP = ", once. `scan --quick` skips this, and so does `inspect = false` in the watch"


class NotStored(StorageError):
    """The scan was judged, and the database would not take it."""

    def __init__(self, report: WatchReport, error: StorageError) -> None:
        super().__init__(f"the scan of {report.name} was not stored: {error}")
        self.report = report


class Depth(NamedTuple):
    """How one scan departs from its watch's depth."""

    quick: bool = False  # read only metadata. Such a scan never replaces a deeper one.
    inspect: bool = False  # in every cell
    smoke: bool = False

    def applied(self, watch: Watch) -> Watch:
        off = {"inspect": (), "smoke": (), "verify_hashes": False} if self.quick else {}
        return watch.model_copy(update=off | {key: ("*",) for key in ("inspect", "smoke") if getattr(self, key)})

    @property
    def added(self) -> frozenset[Level]:
        flags = {Level.IMPORTS: self.inspect, Level.LIBRARIES: self.inspect, Level.SMOKE: self.smoke}
        return frozenset(level for level, flag in flags.items() if flag)


AS_CONFIGURED = Depth()


class Scanner(ExitStack):
    """When `serving`, binaries are read and smoke tests run behind the scans. Closing it ends those under way."""

    def __init__(
        self,
        config: Config,
        database: Database,
        serving: bool = False,
        progress: Progress = no_progress,
        smoke: "SmokeLedger | None" = None,
    ) -> None:
        super().__init__()
        self._config, self._database, self._serving, self._progress = config, database, serving, progress
        self._cache = Cache(config.cache)
        self.reads = Dispatch(config, database, self._cache, smoke)
        self._closed = threading.Event()
        self.callback(self.reads.close)
        self.callback(self._closed.set)

    def scan(
        self,
        watch: Watch,
        unless_since: datetime | None = None,
        *,
        now: datetime | None = None,
        keep: bool = True,
        alerts: bool = True,
        depth: Depth = AS_CONFIGURED,
        amend: Callable[[Memory], Memory] = lambda memory: memory,
    ) -> WatchReport | None:
        """None if the watch's last scan is at or after `unless_since`. Giving `now` replays that time.

        `amend` adds what the caller has learned to the memory that the scan starts from.
        """
        with self._database.lock(f"scan {watch.name}") if keep else nullcontext():
            clock = (now or datetime.now(UTC)).astimezone(UTC)
            if keep and now is None:
                self._take_back_future_scans(watch, clock)
            with self._database.read() as session:
                memory = store.recall(session, watch.name, clock)
                stored = next(iter(latest_reports(session, [watch.name])), None)
            last = stored.scanned_at if stored else None
            if last and unless_since and unless_since <= last <= clock:
                return None
            before = self._muted(stored, clock) if stored and stored.scanned_at <= clock else None
            visit = Visit(self._cache, self._config, depth.applied(watch), clock, now is not None, amend(memory))
            report, memory = self._judge(visit, before, depth)
            if self._closed.is_set():
                raise MonitorError(f"the scan of {watch.name} was stopped")
            report = self._muted(report, clock, replay=bool(last and clock < last))
            if depth.quick and stored and not stored.levels <= report.levels:
                log.info("%s: not stored, since history has a deeper scan", watch.name)
            elif last and clock < last:
                log.warning("%s: not stored, since history already has a later scan (%s)", watch.name, timestamp(last))
            elif clock > datetime.now(UTC) + FAR_AHEAD:
                log.warning("%s: not stored, since no real scan could follow it until %s", watch.name, clock.date())
            elif keep:
                self._store(watch, report, memory, alerts)
        self._cache.prune()
        return report

    def _muted(self, report: WatchReport, now: datetime, replay: bool = False) -> WatchReport:
        with self._database.read() as session:
            return apply_mutes(report, mutes_in_force(session, self._config, now, replay=replay), now.date())

    def _take_back_future_scans(self, watch: Watch, now: datetime) -> None:
        with self._database.read() as session:
            if not can_rewind(session, watch.name, now):
                return
        log.warning("%s: history holds scans from after now, made with a wrong clock; they are taken back", watch.name)
        with self._database.write() as session:
            rewind_incidents(session, watch.name, now)
            rewind(session, watch.name, now)

    def _judge(self, visit: Visit, before: WatchReport | None, depth: Depth) -> tuple[WatchReport, Memory]:
        watch, memory, jobs = visit.watch, visit.memory, self.reads.jobs_of(visit.watch, self._serving)
        visit = replace(visit, progress=self._progress, handover=jobs, how_to_skip=HOW_TO_SKIP, stop=self._closed)
        policy = replace(visit.policy(), added=depth.added, is_quick=depth.quick)

        def map_cells(judge_cell: Callable[[Cell], Judgement], cells: Sequence[Cell]) -> Iterable[Judgement]:
            return map_with_progress(self._progress, watch.name, partial(_unknown_on_bug, judge_cell), cells)

        def judge(source: Source) -> tuple[WatchReport, Memory]:
            self._progress(watch.name, 0, None)
            context = gather(policy, source, memory, watch.is_ad_hoc and not memory.cells)
            if context.matrix.superseded.keys() - memory.superseded.keys() and (named := self._in_open_issues(watch)):
                context = WatchContext.gather(policy, source, replace(memory, cells_in_open_issues=named))
            return judge_watch(context, map_cells, before)

        with _bugs_as(lambda bug: MonitorError(f"the scan of {watch.name} failed: {bug}")):
            return judge_sources(visit, judge)

    def _in_open_issues(self, watch: Watch) -> tuple[str, ...]:
        """List the cells that open issues name. If those cannot be read, any cell may be among them."""
        from monitor.alerts.adoption import cells_of_open_issues  # few scans need the receivers

        try:
            return tuple(cells_of_open_issues(self._config, watch))
        except MonitorError as error:
            log.warning("%s: no variant retires early, since %s", watch.name, error)
            return ("*/*/*",)

    def _store(self, watch: Watch, report: WatchReport, memory: Memory, alerts: bool) -> None:
        try:
            with self._database.write() as session:
                # A database that restarted has dropped our lock, and a rival may have got ahead.
                if (store.last_scanned(session, watch.name) or report.scanned_at) <= report.scanned_at:
                    store.record(session, report, memory)
                    note_scanned(session, watch.name, self._config)
                    if alerts:
                        track(session, report, watch, self._config)
        except StorageError as error:
            raise NotStored(report, error) from None


def _unknown_on_bug(judge_cell: Callable[[Cell], Judgement], cell: Cell) -> Judgement:
    try:
        with _bugs_as(partial(Unknown, cell.name)):
            return judge_cell(cell)
    except Unknown as read_error:
        return Judgement(cell, Verdict.UNKNOWN, read_error=read_error, last_good_unknown=True)


@contextmanager
def _bugs_as(error: Callable[[str], Exception]) -> Iterator[None]:
    """Turn an unforeseen exception into `error`, so that no one file or watch costs the others their report."""
    try:
        yield
    except (MonitorError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as bug:  # a panic in rattler is no Exception
        if os.environ.get("NIGHTLY_MONITOR_DEBUG"):
            raise
        raise error(f"{type(bug).__name__}: {str(bug)[:300]} (a bug; NIGHTLY_MONITOR_DEBUG=1 shows where)") from None
