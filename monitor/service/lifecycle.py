"""Starting the schedule and the dashboard together, reloading them on SIGHUP, and ending them."""

import gc
import logging
import os
import signal
import socket
import threading
from dataclasses import replace
from datetime import datetime

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from checks.model.wording import listing
from monitor.config.settings import Config
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.jobs.reloading import on_hangup, reloaded, require_variables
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
        service = Application(Site(config, database), launched)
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
    """The ASGI application of `serve`, with the pages and the schedule of the configuration in force."""

    def __init__(self, site: Site, launched: datetime) -> None:
        self._schedule = Schedule(site, launched)
        self._pages = _pages(self._schedule)
        for name in site.names:
            site.remember(name)
        self._stopping, self._switching = threading.Event(), threading.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._pages(scope, receive, send)

    def start(self) -> None:
        with self._switching:
            on_hangup(Task("the reload", self.reload, self._stopping).request)
            self._schedule.start()

    def stop(self) -> bool:
        """End all work, and tell whether it ended in time."""
        self._stopping.set()
        with self._switching:
            self._schedule.stop()
        return self._schedule.wait(WORK_SECONDS)

    def reload(self) -> None:
        """Put the file's configuration in force if it is good, whether or not the database answers."""
        old = self._schedule
        if not (config := reloaded(old.site.config)):
            old.request_delivery(retry=True)
            return
        new = Schedule(replace(old.site, config=config), None)
        with self._switching:
            self._schedule, self._pages = new, _pages(new)  # first, so that a replaced token stops working at once
            log.info("reloaded the configuration, with %s", listing(new.site.names))
            old.stop()
        old.wait(WORK_SECONDS)
        with self._switching:
            if self._stopping.is_set():
                new.stop()
            else:
                new.request_delivery(retry=True)
                new.start()


def _pages(schedule: Schedule) -> ASGIApp:
    app = create_app(schedule.site)
    app.include_router(oncall_router(schedule.site, schedule.request_scan, schedule.request_delivery))
    return app


def _listen(host: str, port: int) -> socket.socket:
    """Bind the port before anything is scanned, so that one in use is a usage error with no side effects."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a TypeError is a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise UsageError(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None
