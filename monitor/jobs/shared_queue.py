"""Jobs handed to workers, through Procrastinate's tables in the same PostgreSQL."""

import logging
import threading
import time

import procrastinate
import sqlalchemy as sa
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.schema import SchemaManager

from monitor.config.settings import Config
from monitor.errors import StorageError
from monitor.history.database import Database
from monitor.jobs.executor import Job

log = logging.getLogger(__name__)

TASK = "read"
SILENT_SECONDS = 15  # a worker whose heartbeat is older counts as dead
WARN_EVERY = 3600


def prepare(database: Database) -> None:
    """Creates Procrastinate's tables, which it refuses to do twice."""
    with database.lock("queue schema"), database.write() as session:
        connection = session.connection()
        if not sa.inspect(connection).has_table("procrastinate_jobs"):
            connection.execution_options(no_parameters=True).exec_driver_sql(SchemaManager.get_schema())


class SharedQueue:
    def __init__(self, config: Config, database: Database) -> None:
        prepare(database)
        self._database = database
        connector = procrastinate.SyncPsycopgConnector(
            conninfo=config.database.get_secret_value(), min_size=0, max_size=2
        )
        self._app = procrastinate.App(connector=connector).open()
        self._lock = threading.Lock()
        self._warned: float | None = None

    def submit(self, job: Job) -> None:
        if self.unfinished({job.key}):
            return
        try:
            self._app.configure_task(TASK, queueing_lock=job.key, lock=job.key).defer(job=job.to_json())
        except AlreadyEnqueued:
            pass
        except ConnectorException as error:
            raise StorageError(f"cannot queue a read in {self._database.name}: {error.__cause__}") from None
        self._warn_if_no_worker()

    def unfinished(self, keys: set[str]) -> set[str]:
        query = sa.text("SELECT lock FROM procrastinate_jobs WHERE status IN ('todo', 'doing') AND lock = ANY(:keys)")
        with self._database.read() as session:
            return set(session.connection().scalars(query, {"keys": list(keys)}))

    def close(self) -> None:
        self._app.close()

    def _warn_if_no_worker(self) -> None:
        query = sa.text(
            "SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - :age * interval '1s'"
        )
        with self._lock, self._database.read() as session:
            recently = self._warned is not None and time.monotonic() - self._warned < WARN_EVERY
            if not (recently or session.connection().scalar(query, {"age": SILENT_SECONDS})):
                self._warned = time.monotonic()
                log.warning("binaries wait to be read, and no worker is running; start `nightly-monitor worker`")
