"""Starting the schedule and the dashboard together, reloading them on SIGHUP, and ending them."""

import gc
import logging
import os
import signal
import socket
import threading
from datetime import UTC, datetime

import uvicorn
from starlette.types import Receive, Scope, Send

from checks.model.wording import listing
from monitor.alerts.delivery import deliver
from monitor.alerts.outbox import retry_failed
from monitor.alerts.tracking import close_removed_watches
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.scan import Scanner
from monitor.service.schedule import Schedule
from monitor.service.task import Task
from monitor.web.app import create_app
from monitor.web.oncall import oncall_router
from monitor.web.site import Site

log = logging.getLogger(__name__)

# Together under the ten seconds that Docker waits before it kills.
PAGE_SECONDS = 2
WORK_SECONDS = 6


def run_service(config: Config, host: str, port: int, launched: datetime) -> None:
    """Serve until SIGTERM or SIGINT."""
    with _listen(host, port) as listener, Database(config.database.get_secret_value()) as database:
        service = Service(config, database, launched)
        options = uvicorn.Config(
            service,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=PAGE_SECONDS,
            lifespan="off",
        )
        server = uvicorn.Server(options)
        # uvicorn raises the signal again once it has stopped, which by default would kill the process.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: service.request_reload())
        log.info("the dashboard is at http://%s:%d/", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        gc.collect()
        gc.freeze()  # or each full collection walks every imported module, which holds a page up for 100 ms
        service.start()
        try:
            server.run([listener])
        finally:
            log.info("stopping")
            if not service.stop():
                log.warning("some work did not end in time; it is taken up again at the next start")


class Service:
    """The ASGI application of `serve`. It hands each request to the Instance of the configuration in force."""

    def __init__(self, config: Config, database: Database, launched: datetime) -> None:
        self._database, self._instance = database, Instance(config, database, launched)
        self._stopping, self._switching = threading.Event(), threading.Lock()
        self._reloading = Task("the reload", self.reload, self._stopping)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._instance.app(scope, receive, send)

    def start(self) -> None:
        with self._switching:
            self._instance.start()

    def stop(self) -> bool:
        """End all work, and tell whether it ended in time."""
        self._stopping.set()
        with self._switching:
            self._instance.stop()
        return self._instance.schedule.wait(WORK_SECONDS)

    def request_reload(self) -> None:
        self._reloading.request()

    def reload(self) -> None:
        """Put the file's configuration in force if it is good. Either way, try failed deliveries again."""
        old = self._instance
        with self._database.write() as session:
            retry_failed(session)
        try:
            config = load_config(old.config.path)
            if config.database != old.config.database:
                raise UsageError("database: only a restart can change it")
            new = Instance(config, self._database, datetime.now(UTC))
        except UsageError as error:
            log.error("the configuration was not reloaded, and the old one stays in force:\n%s", error)
            old.schedule.request_delivery()
            return
        with self._switching:
            old.stop()
        old.schedule.wait(WORK_SECONDS)
        with self._switching:
            self._instance = new
            if self._stopping.is_set():
                new.stop()
                return
            log.info("reloaded the configuration, with %s", listing(watch.name for watch in config.watch))
            new.start()


class Instance:
    """All that follows from one configuration: its scanner, its schedule and its pages."""

    def __init__(self, config: Config, database: Database, launched: datetime) -> None:
        self.config, self._database = config, database
        self._scanner = scanner = Scanner(config, database, serving=True)
        self._has_closed_removed = False
        self.schedule = Schedule(config, database, scanner.scan, scanner.reads.finished_for, self._deliver, launched)
        site = Site(config, database)
        self.app = create_app(site)
        self.app.include_router(oncall_router(site, self.schedule))

    def start(self) -> None:
        self.schedule.start()

    def stop(self) -> None:
        self.schedule.stop()
        self._scanner.close()

    def _deliver(self) -> None:
        # Only once: another process may since have been given a newer file, with watches that this one lacks.
        if not self._has_closed_removed:
            with self._database.write() as session:
                close_removed_watches(session, self.config, datetime.now(UTC))
            self._has_closed_removed = True
        for failure in deliver(self._database, self.config, datetime.now(UTC)):
            log.warning("%s", failure)


def _listen(host: str, port: int) -> socket.socket:
    """Bind the port before anything is scanned, so that one in use is a usage error with no side effects."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a TypeError is a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise UsageError(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None
