"""Starting the schedule and the dashboard together, reloading them on SIGHUP, and ending them."""

import gc
import logging
import os
import signal
import socket
import threading
from dataclasses import replace
from datetime import UTC, datetime

import uvicorn
from starlette.types import Receive, Scope, Send

from checks.model.report import WatchReport
from checks.model.wording import listing
from monitor.alerts.delivery import deliver, retry_failed
from monitor.alerts.store import close_removed_watches
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.jobs.reloading import on_hangup, reloaded, require_variables
from monitor.scan import Scanner
from monitor.service.schedule import Schedule
from monitor.service.task import Task
from monitor.web.api import oncall_router
from monitor.web.app import create_app
from monitor.web.site import Site

log = logging.getLogger(__name__)

# Together under the ten seconds that Docker waits before it kills.
PAGE_SECONDS = 2
WORK_SECONDS = 6


def run_service(config: Config, host: str, port: int, launched: datetime) -> None:
    """Serve until SIGTERM or SIGINT."""
    require_variables(config)
    with _listen(host, port) as listener, Database(config.database.get_secret_value()) as database:
        service = Application(config, database, launched)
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


class Application:
    """The ASGI application of `serve`. It hands each request to the Instance of the configuration in force."""

    def __init__(self, config: Config, database: Database, launched: datetime) -> None:
        self._instance = Instance(Site(config, database), launched)
        for watch in config.watch:
            self._instance.site.remember(watch.name)
        self._stopping, self._switching = threading.Event(), threading.Lock()
        self._reloading = Task("the reload", self.reload, self._stopping)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._instance.app(scope, receive, send)

    def start(self) -> None:
        with self._switching:
            on_hangup(self._reloading.request)
            self._instance.schedule.start()

    def stop(self) -> bool:
        """End all work, and tell whether it ended in time."""
        self._stopping.set()
        with self._switching:
            self._instance.stop()
        return self._instance.schedule.wait(WORK_SECONDS)

    def reload(self) -> None:
        """Put the file's configuration in force if it is good, whether or not the database answers."""
        old = self._instance
        if not (config := reloaded(old.site.config)):
            old.retry_deliveries()
            return
        new = Instance(replace(old.site, config=config), None)
        with self._switching:
            self._instance = new  # first, so that a replaced token stops working at once
            log.info("reloaded the configuration, with %s", listing(watch.name for watch in config.watch))
            old.stop()
        old.schedule.wait(WORK_SECONDS)
        with self._switching:
            if self._stopping.is_set():
                new.stop()
            else:
                new.retry_deliveries()
                new.schedule.start()


class Instance:
    """All that follows from one configuration: its scanner, its schedule and its pages."""

    def __init__(self, site: Site, launched: datetime | None) -> None:
        self.site, config, database = site, site.config, site.database
        self._scanner = scanner = Scanner(config, database, serving=True)
        self._has_closed_removed = self._retries_failed = False
        self.schedule = Schedule(config, database, self._scan, scanner.reads.finished_for, self._deliver, launched)
        self.app = create_app(site)
        self.app.include_router(oncall_router(site, self.schedule.request_scan, self.schedule.request_delivery))

    def stop(self) -> None:
        self.schedule.stop()
        self._scanner.close()

    def retry_deliveries(self) -> None:
        """Have those that failed tried again, as soon as the database answers."""
        self._retries_failed = True
        self.schedule.request_delivery()

    def _scan(self, watch: Watch, unless_since: datetime) -> WatchReport | None:
        report = self._scanner.scan(watch, unless_since)
        self.site.remember(watch.name)
        return report

    def _deliver(self) -> None:
        config, database = self.site.config, self.site.database
        # Only once: another process may since have been given a newer file, with watches that this one lacks.
        if not self._has_closed_removed:
            with database.write() as session:
                close_removed_watches(session, config, datetime.now(UTC))
            self._has_closed_removed = True
        if self._retries_failed:
            with database.write() as session:
                retry_failed(session)
            self._retries_failed = False
        deliver(database, config, datetime.now(UTC))


def _listen(host: str, port: int) -> socket.socket:
    """Bind the port before anything is scanned, so that one in use is a usage error with no side effects."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a TypeError is a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise UsageError(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None
