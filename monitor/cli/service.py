"""`serve` and `worker`, which run until they are stopped."""

import gc
import logging
import signal
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from monitor.cli import options
from monitor.cli.options import option
from monitor.cli.terminal import SafeFormatter
from monitor.errors import UsageError


def serve(
    config_path: options.ConfigPath = None,
    host: Annotated[str, option("--host ADDRESS", "0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, option("--port N", "0 takes any free port.", min=0, max=65535)] = 8000,
) -> None:
    """Scan on schedule, alert, and serve the dashboard. It also scans at start. SIGHUP reloads the configuration."""
    launched = datetime.now(UTC)
    _hold_reloads()
    from monitor.config.load import load_config
    from monitor.service.lifecycle import run_service

    config = load_config(config_path)
    _settle_in()
    run_service(config, host.strip(), port, launched)


def worker(
    config_path: options.ConfigPath = None,
    jobs: Annotated[int, option("--jobs N", "Installs to work on at a time.", min=1, max=8)] = 2,
    only: Annotated[Literal["reads", "smoke"] | None, option("--only", "Take one kind of job.")] = None,
    gpu: Annotated[bool, option("--gpu", "Let smoke tests use this machine's GPUs.")] = False,
) -> None:
    """Read binaries and run smoke tests for `serve`. They share a PostgreSQL database. SIGHUP reloads."""
    _hold_reloads()
    from monitor.config.load import load_config
    from monitor.history.database import Database
    from monitor.jobs.worker import Worker, choose_queues

    config = load_config(config_path, needs_watch=False)
    url = config.database.get_secret_value()
    if not url.startswith("postgresql"):
        raise UsageError("database: workers need PostgreSQL; with SQLite, `serve` does their work itself")
    if gpu and only == "reads":
        raise UsageError("--gpu is for smoke tests, which --only reads leaves out")
    _settle_in()
    queues = choose_queues(config, reads=only != "smoke", smoke=only != "reads", gpu=gpu)
    with Database(url) as database:
        Worker(config, database, jobs, queues).run()


def _hold_reloads() -> None:
    """Until there is something to reload, SIGHUP would end the process."""
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


def _settle_in() -> None:
    """Collect garbage, give each line of the log its time, and log what was done as well as what went wrong."""
    gc.enable()
    formatter = SafeFormatter("%(asctime)s %(levelname)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    own = logging.getLogger("monitor")
    own.setLevel(min(own.getEffectiveLevel(), logging.INFO))
