"""What one scan of one watch works with."""

from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from checks.model.policy import NEVER
from monitor.config.addresses import Addresses
from monitor.fetch.client import Http
from monitor.fetch.threads import Once
from monitor.project.reading import read_project
from monitor.sources.build_dates import BuildDates
from monitor.sources.contents import Contents
from monitor.sources.files import Files
from monitor.sources.health import HealthLedger
from monitor.sources.pip.listings import lists_files
from monitor.sources.visit import Visit


class SourceSession(ExitStack):
    """It is also the Witness that its absences are held against. `failed` is the ledger of the visit's last try."""

    def __init__(self, visit: Visit, failed: HealthLedger | None = None) -> None:
        super().__init__()
        watch, memory = visit.watch, visit.memory
        self.watch, self.addresses, self.project = watch, Addresses(watch), read_project(watch)
        max_age = watch.max_age if watch.max_age and watch.max_age != NEVER else timedelta(days=watch.max_age_days)
        fresh = HealthLedger(visit.now, memory.sources, max_age if memory.cells else None, self.addresses.source_of)
        self.health = failed.repeated() if failed else fresh
        credentials, on_absent = self.addresses.credentials(), partial(self.health.absent_file, self)
        self.once = self.enter_context(Once())
        self.http = self.enter_context(Http(visit.cache, credentials, stop=visit.stop, on_absent=on_absent))
        self.files, self.is_refused = Files(self.http, self.once, self.health.lasted), self.http.is_refused
        self.build_dates = BuildDates(self.files, visit.now, visit.replay, memory.first_seen)
        self.contents = Contents(visit, self.files, self)

    def confirm_absences(self, found_errors: bool) -> bool:
        return self.health.confirm(self, self.once.map, found_errors)

    def lists_files(self, url: str) -> bool:
        if url.rpartition("/")[2].startswith("repodata"):
            from monitor.sources.conda import repodata  # a pip watch never loads rattler

            return repodata.lists_files(self.http, url)
        return lists_files(self.http, url)
