"""`serve` and `worker`, which run until they are stopped."""

import gc
import logging
import signal
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from monitor.cli.logs import SafeFormatter
from monitor.cli.options import ConfigPath
from monitor.errors import UsageError


class Work(StrEnum):
    READS = "reads"
    SMOKE = "smoke"


def serve(
    config_path: ConfigPath = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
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
    config_path: ConfigPath = None,
    jobs: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="Installs to work on at a time.")] = 2,
    only: Annotated[Work | None, typer.Option(case_sensitive=False, help="Take one kind of job.")] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Let smoke tests use this machine's GPUs.")] = False,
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
    if gpu and only is Work.READS:
        raise UsageError("--gpu is for smoke tests, which --only reads leaves out")
    _settle_in()
    queues = choose_queues(config, reads=only is not Work.SMOKE, smoke=only is not Work.READS, gpu=gpu)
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
