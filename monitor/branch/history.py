"""The history that a command works on: the configured database, or one that lives in a git branch."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from sqlmodel import select

from monitor.config.settings import Config
from monitor.errors import StorageError
from monitor.history.database import Database
from monitor.history.tables import OutboxRow

log = logging.getLogger(__name__)

Changed = TypeVar("Changed")


class History:
    def __init__(self, config: Config, database: Database) -> None:
        self._config, self.database = config, database

    def change(self, work: Callable[[Database], Changed]) -> Changed:
        """Do `work`, and keep what it stored. In a branch it is done again if another run pushed in the meantime."""
        return work(self.database)

    def deliver(self, now: datetime) -> None:
        """Send the alerts that are due. What fails is logged, and waits for the next scan."""
        try:
            with self.database.read() as session:
                waiting = session.exec(select(OutboxRow.id)).first()
            if waiting:  # most scans need none of the code that delivers
                self._deliver(now)
        except StorageError as error:
            log.error("alerts wait for the next scan: %s", error)

    def _deliver(self, now: datetime) -> None:
        from monitor.alerts.delivery import deliver

        deliver(self.database, self._config, now)


@contextmanager
def open_history(config: Config, branch: str | None, *, untouched: bool = False) -> Iterator[History]:
    """With `untouched`, the command only reads: no database is created, and no branch is written."""
    if branch is None:
        with Database(config.database.get_secret_value(), untouched=untouched) as database:
            yield History(config, database)
        return
    from monitor.branch.stored import BranchHistory

    with TemporaryDirectory(prefix="nightly-monitor-", ignore_cleanup_errors=True) as scratch:
        history = BranchHistory(config, branch.strip(), Path(scratch), writes=not untouched)
        try:
            yield history
        finally:
            history.database.close()
