"""What the pages are made from: a configuration, a database and a clock."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from checks.model.report import CellReport, WatchReport
from checks.model.wording import listing
from monitor.alerts.queries import IncidentView, get_incident
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.history.database import Database
from monitor.history.queries import latest_reports
from monitor.web.status import Status


class NotFound(Exception):
    """The address names a watch, cell or incident that does not exist."""


@dataclass(frozen=True)
class Site:
    config: Config
    database: Database
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    @property
    def names(self) -> list[str]:
        return [watch.name for watch in self.config.watch]

    def watch(self, name: str) -> Watch:
        for watch in self.config.watch:
            if watch.name.lower() == name.lower():
                return watch
        raise NotFound(f"No watch is named {name!r}. This monitor watches {listing(self.names, 20)}.")

    def reports(self, *names: str) -> list[WatchReport]:
        with self.database.read() as session:
            return latest_reports(session, names)

    def status(self, name: str) -> Status:
        watch = self.watch(name)
        return Status(watch, next(iter(self.reports(watch.name)), None), self.clock())

    def statuses(self) -> list[Status]:
        return [self.status(name) for name in self.names]

    def incident(self, number: int) -> IncidentView:
        with self.database.read() as session:
            if incident := get_incident(session, number):
                return incident
        raise NotFound(f"There is no incident {number}.")


def find_cell(status: Status, name: str) -> CellReport:
    if status.report and name in status.report.by_name:
        return status.report.by_name[name]
    raise NotFound(f"The watch {status.name} has no cell {name!r}.")
