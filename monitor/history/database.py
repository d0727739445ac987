"""Opening the database: migrations, transactions, and locks that hold across processes."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import filelock
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from monitor.errors import StorageError, UsageError, explained
from monitor.history.tables import Row

MIGRATIONS = Path(__file__).parent / "migrations"
# Read from the file names, so that only an upgrade imports Alembic.
FORMATS = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
BUSY_SECONDS = 15  # how long a write waits for another
CONNECTIONS = 10  # at most, and one more for all locks
_POOL = {"pool_size": CONNECTIONS // 2, "max_overflow": CONNECTIONS // 2, "pool_timeout": 60}


class Database(ExitStack):
    """Every failure of the database leaves as a StorageError."""

    def __init__(self, url: str, untouched: bool = False) -> None:
        """Opens `sqlite:///PATH` or `postgresql://…`, and brings it up to this release's format.

        With `untouched`, a file that does not exist is not created: an empty one elsewhere stands in for it.
        """
        super().__init__()
        self.is_postgres = not url.startswith("sqlite")
        self._path = Path(url.removeprefix("sqlite:///"))
        if untouched and not (self.is_postgres or self._path.exists()):
            self._path = Path(self.enter_context(TemporaryDirectory()), self._path.name)
        if self.is_postgres:
            self.engine = _postgres(url, **_POOL)
            self._lock_engine = _postgres(url, pool_size=1, max_overflow=0, isolation_level="AUTOCOMMIT")
            self._held, self._guard = set[bytes](), threading.Lock()
            self.callback(self._lock_engine.dispose)
            self.name = self.engine.url.set(query={}).render_as_string().replace("+psycopg", "")
        else:
            self.engine, self.name = _sqlite(self._path), str(self._path)
        self.callback(self.engine.dispose)
        try:
            if self._format() != FORMATS[-1]:
                self._migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._explained(), Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed when the block ends. Keep it short: on SQLite it keeps other writers out."""
        writer = self.engine.execution_options(writes=True)
        with self._explained(), Session(writer, expire_on_commit=False) as session, session.begin():
            yield session

    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """Whether the block holds the lock of this name, which ends with the block or the process."""
        digest = hashlib.sha256(name.encode()).digest()[:8]
        return self._advisory_lock(digest, wait) if self.is_postgres else self._file_lock(digest, wait)

    @contextmanager
    def _file_lock(self, digest: bytes, wait: bool) -> Iterator[bool]:
        lock = filelock.FileLock(f"{self._path}.{digest.hex()}.lock")
        with self._explained(OSError), suppress(filelock.Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    @contextmanager
    def _advisory_lock(self, digest: bytes, wait: bool) -> Iterator[bool]:
        key = sa.literal(int.from_bytes(digest, signed=True), sa.BigInteger)

        def call(function: sa.Function[bool]) -> bool:
            with self._explained(), self._lock_engine.connect() as connection:
                return bool(connection.scalar(sa.select(function)))

        def try_lock() -> bool:
            with self._guard:  # all threads share one connection, to which PostgreSQL would grant a lock twice
                if taken := digest not in self._held and call(sa.func.pg_try_advisory_lock(key)):
                    self._held.add(digest)
            return taken

        while not (held := try_lock()) and wait:
            time.sleep(0.1)
        try:
            yield held
        finally:
            if held:
                with self._guard, suppress(StorageError):  # a lost connection has lost its locks too
                    self._held.remove(digest)
                    call(sa.func.pg_advisory_unlock(key))

    @contextmanager
    def _explained(self, *also: type[Exception]) -> Iterator[None]:
        failures: tuple[type[Exception], ...] = (DBAPIError, sa.exc.TimeoutError, *also)
        try:
            yield
        except failures as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            hint = f"; another program has held it for over {BUSY_SECONDS} s" if "lock" in cause else ""
            hint += "; is the disk full?" if "I/O" in cause else ""
            raise StorageError(f"cannot use the database {self.name}: {cause}{hint}") from None

    def _migrate(self) -> None:
        with self.lock("migrate"):
            if (found := self._format()) == FORMATS[-1]:  # another process was first
                return
            self._on_sqlite("PRAGMA journal_mode=WAL")  # lasts, and lets pages read during a scan
            with self.write() as session:
                (_upgrade if found else _create)(session.connection())
            if found:
                self._on_sqlite("VACUUM")  # earlier releases left what they deleted in the file, secrets too
            self.flush()

    def flush(self) -> None:
        """Leave all of an SQLite database in its one file."""
        self._on_sqlite("PRAGMA wal_checkpoint(TRUNCATE)")

    def _on_sqlite(self, statement: str) -> None:
        """Run a statement that no transaction may hold."""
        if not self.is_postgres:
            with self._explained(), self.engine.execution_options(bare=True).connect() as connection:
                connection.exec_driver_sql(statement)

    def _format(self) -> str | None:
        """None for an empty database."""
        with self.read() as session:
            if not sa.inspect(session.connection()).has_table("alembic_version"):
                return None
            found: str | None = session.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if found and found not in FORMATS:
            raise UsageError(
                f"the database {self.name} was written by a newer release (format {found}; this one knows "
                f"up to {FORMATS[-1]}). Upgrade nightly-monitor. The database was left untouched."
            )
        return found


def _create(connection: sa.Connection) -> None:
    """Make the tables and note their format as Alembic would, whose import and migrations take ten times as long."""
    Row.metadata.create_all(connection, checkfirst=False)
    columns = "version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)"
    connection.exec_driver_sql(f"CREATE TABLE alembic_version ({columns})")
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{FORMATS[-1]}')")


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def _postgres(url: str, **pool: Any) -> sa.Engine:
    try:
        address = sa.make_url(url).set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError('database: is not a URL such as "postgresql://user:password@host:5432/name"') from None
    options = f"{address.query.get('options', '')} -c lock_timeout={BUSY_SECONDS}s"
    arguments = {"connect_timeout": 10, "options": options}
    return sa.create_engine(address, pool_pre_ping=True, connect_args=arguments, **pool)


def _sqlite(path: Path) -> sa.Engine:
    with explained(OSError, StorageError, f"cannot create the database {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
    address = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(address, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None}, **_POOL)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")  # the file may be published, or have held a secret

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads first and writes later fails at once if another wrote in between.
        options = connection.get_execution_options()
        if not options.get("bare"):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")

    return engine
