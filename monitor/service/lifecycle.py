"""Starting the schedule and the dashboard together, and ending them on a signal."""

import gc
import logging
import os
import signal
import socket
from datetime import UTC, datetime

import uvicorn

from monitor.alerts.delivery import deliver
from monitor.config.settings import Config
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.scan import Scanner
from monitor.service.schedule import Schedule
from monitor.web.app import create_app
from monitor.web.site import Site

log = logging.getLogger(__name__)

# Together under the ten seconds that Docker waits before it kills.
PAGE_SECONDS = 2
WORK_SECONDS = 6


def run_service(config: Config, host: str, port: int, launched: datetime) -> None:
    """Returns after SIGTERM or SIGINT."""
    with (
        _listen(host, port) as listener,
        Database(config.database.get_secret_value()) as database,
        Scanner(config, database, serving=True) as scanner,
    ):
        app = create_app(Site(config, database))
        server = uvicorn.Server(
            uvicorn.Config(
                app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=PAGE_SECONDS
            )
        )
        # uvicorn raises the signal again once it has stopped, which by default would kill the process.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        schedule = Schedule(
            config, database, scanner.scan, scanner.reads.finished_for, lambda: _deliver(database, config), launched
        )
        log.info("the dashboard is at http://%s:%d/", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        gc.collect()
        gc.freeze()  # or each full collection walks every imported module, which holds a page up for 100 ms
        schedule.start()
        try:
            server.run([listener])
        finally:
            log.info("stopping")
            schedule.stop()
            scanner.close()
            if not schedule.wait(WORK_SECONDS):
                log.warning("some work did not end in time; it is taken up again at the next start")


def _listen(host: str, port: int) -> socket.socket:
    """Bound before anything is scanned, so that a port in use is a usage error with no side effects."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a TypeError is a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise UsageError(f"cannot listen on {host}, port {port}: {cause}; choose another --host or --port") from None


def _deliver(database: Database, config: Config) -> None:
    for failure in deliver(database, config, datetime.now(UTC)):
        log.warning("%s", failure)
