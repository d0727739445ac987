"""What the pages are made from: a configuration, a database and a clock."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlmodel import Session

from checks.model.policy import Mute
from checks.model.report import WatchReport
from checks.model.wording import listing
from monitor.alerts import queries
from monitor.alerts.mutes import current_reports, mutes_in_force
from monitor.alerts.queries import IncidentView, ReceiverHealth
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import NotFoundError, StorageError
from monitor.history.calendar import Calendar, last_night
from monitor.history.database import Database
from monitor.history.nights import DAY
from monitor.history.queries import count_rows, first_night
from monitor.web.status import WatchStatus


@dataclass(frozen=True)
class Site:
    config: Config
    database: Database
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    scanned_every: timedelta | None = None  # the pace of a job that scans and exports, in place of each watch's `every`
    branch: str | None = None  # that holds the history, for the commands that pages print
    last_read: dict[str, WatchReport] = field(default_factory=dict)  # `replace` hands it on to the new Site

    @property
    def names(self) -> list[str]:
        return [watch.name for watch in self.config.watch]

    def watch(self, name: str) -> Watch:
        for watch in self.config.watch:
            if watch.name.lower() == name.lower():
                return watch
        raise NotFoundError(f"No watch is named {name!r}. This monitor watches {listing(self.names, 20)}.")

    def reports(self, *names: str) -> list[WatchReport]:
        """Read the latest scans, with today's mutes applied."""
        with self.database.read() as session:
            reports = current_reports(session, self.config, names, self.clock())
        self.last_read.update((report.name, report) for report in reports)
        return reports

    def remember(self, name: str) -> None:
        """Read a watch's latest scan now, so that its pins can be served while the database is away."""
        with suppress(StorageError):
            self.reports(name)

    def last_known(self, name: str) -> WatchReport | None:
        """Read a watch's latest scan; if the database does not answer, give the one that was read last."""
        try:
            return next(iter(self.reports(name)), None)
        except StorageError:
            if name not in self.last_read:
                raise
            return self.last_read[name]

    def mutes(self) -> tuple[Mute, ...]:
        with self.database.read() as session:
            return mutes_in_force(session, self.config, self.clock())

    def config_option(self, *, static: bool) -> list[str]:
        """Return what leads a pasted command to this configuration. An export is read far from its folder."""
        path = self.config.path
        if path and static:
            path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(path.name)
        return ["--config", str(path)] if path else []

    def status(self, name: str) -> WatchStatus:
        watch = self.watch(name)
        with self.database.read() as session:
            first = first_night(session, watch.name)
        return WatchStatus(next(iter(self.reports(watch.name)), None), watch, self.clock(), self.scanned_every, first)

    def statuses(self) -> list[WatchStatus]:
        return [self.status(name) for name in self.names]

    def calendar(self, status: WatchStatus, nights: int, *, skip: int = 0, cell: str | None = None) -> Calendar:
        """Read a scanned watch's last `nights`, after leaving out the newest `skip`."""
        assert status.report
        last = last_night(status.report) - skip * DAY
        with self.database.read() as session:
            return Calendar.read(session, status.report, status.is_nightly, last - (nights - 1) * DAY, last, cell)

    def incidents(
        self, watch: str | None = None, *, open_only: bool = False, limit: int | None = None, offset: int = 0
    ) -> list[IncidentView]:
        """List them newest first: of one watch, or of all that are or were in this configuration."""
        with self.database.read() as session:
            watches, mutes = self._watches(session, watch), mutes_in_force(session, self.config, self.clock())
            return queries.list_incidents(session, watches, open_only, limit, offset, mutes)

    def count_incidents(self, watch: str | None = None, *, open_only: bool = False) -> int:
        with self.database.read() as session:
            return count_rows(session, queries.select_incidents(self._watches(session, watch), open_only))

    def incident(self, number: int) -> IncidentView:
        with self.database.read() as session:
            if incident := queries.get_incident(session, number, mutes_in_force(session, self.config, self.clock())):
                return incident
        raise NotFoundError(f"There is no incident {number}.")

    def receivers(self) -> list[ReceiverHealth]:
        with self.database.read() as session:
            return queries.receiver_health(session, self.config)

    def _watches(self, session: Session, watch: str | None) -> list[str]:
        return queries.known_watches(session, self.config) if watch is None else [self.watch(watch).name]
