"""Jobs handed to workers, through Procrastinate's tables in the same PostgreSQL."""

import logging
import time
from typing import Any

import procrastinate
import sqlalchemy as sa
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.schema import SchemaManager

from checks.model import plain
from monitor.config.settings import Config
from monitor.errors import StorageError
from monitor.history.database import Database
from monitor.jobs.executor import READ_QUEUE
from monitor.jobs.runner import AnyJob
from monitor.jobs.shared_store import SharedStore
from monitor.text import conceal

log = logging.getLogger(__name__)

READ_TASK, SMOKE_TASK = "read", "smoke"
SMOKE_PRIORITY = -1  # reads are quicker, and more checks wait for them
WARN_EVERY = 3600  # seconds


def prepare(database: Database) -> None:
    """Create Procrastinate's tables, which it refuses to do twice."""
    with database.lock("queue schema"), database.write() as session:
        connection = session.connection()
        if not sa.inspect(connection).has_table("procrastinate_jobs"):
            connection.execution_options(no_parameters=True).exec_driver_sql(SchemaManager.get_schema())


class SharedQueue:
    def __init__(self, config: Config, database: Database) -> None:
        prepare(database)
        self._database, self.is_served = database, SharedStore(database).is_served
        address = config.database.get_secret_value()
        connector = procrastinate.SyncPsycopgConnector(conninfo=address, min_size=0, max_size=2)
        self._app = procrastinate.App(connector=connector).open()
        self.close = self._app.close
        self._next_warning = time.monotonic()

    def submit(self, job: AnyJob) -> None:
        if self.unfinished({job.key}):
            return
        name, priority = (READ_TASK, 0) if job.queue == READ_QUEUE else (SMOKE_TASK, SMOKE_PRIORITY)
        task = self._app.configure_task(name, queue=job.queue, priority=priority, queueing_lock=job.key, lock=job.key)
        try:
            task.defer(job=_concealed(plain.dump(job)))
        except AlreadyEnqueued:
            return
        except ConnectorException as error:
            raise StorageError(f"cannot queue a job in {self._database.name}: {error.__cause__}") from None
        if job.queue == READ_QUEUE and not self.is_served(READ_QUEUE) and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + WARN_EVERY
            log.warning("binaries wait to be read, and no worker is running; start `nightly-monitor worker`")

    def unfinished(self, keys: set[str]) -> set[str]:
        query = sa.text("SELECT lock FROM procrastinate_jobs WHERE status IN ('todo', 'doing') AND lock = ANY(:keys)")
        with self._database.read() as session:
            return set(session.connection().scalars(query, {"keys": list(keys)}))


def _concealed(value: Any) -> Any:
    """Return JSON without secrets in any of its strings. The worker's credentials put them back on each request."""
    if isinstance(value, dict):
        return {name: _concealed(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_concealed, value))
    return conceal(value) if isinstance(value, str) else value
