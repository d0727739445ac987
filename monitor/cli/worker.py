"""`worker`: read binaries and run smoke tests for the servers that share a PostgreSQL database."""

import gc
import signal
from enum import StrEnum
from typing import Annotated

import typer

from monitor.cli.options import ConfigPath
from monitor.errors import UsageError


class Work(StrEnum):
    READS = "reads"
    SMOKE = "smoke"


def worker(
    config_path: ConfigPath = None,
    jobs: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="Installs to work on at a time.")] = 2,
    only: Annotated[Work | None, typer.Option(case_sensitive=False, help="Take one kind of job.")] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Let smoke tests use this machine's GPUs.")] = False,
) -> None:
    """Read binaries and run smoke tests for `serve`, through a PostgreSQL database. SIGHUP reloads."""
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # until there is a worker to reload
    from monitor.cli.logs import log_as_service
    from monitor.config.load import load_config
    from monitor.history.database import Database
    from monitor.jobs.worker import Worker, choose_queues

    config = load_config(config_path, needs_watch=False)
    url = config.database.get_secret_value()
    if not url.startswith("postgresql"):
        raise UsageError("database: workers need PostgreSQL; with SQLite, `serve` does their work itself")
    if gpu and only is Work.READS:
        raise UsageError("--gpu is for smoke tests, which --only reads leaves out")
    gc.enable()
    log_as_service()
    queues = choose_queues(config, reads=only is not Work.SMOKE, smoke=only is not Work.READS, gpu=gpu)
    with Database(url) as database:
        Worker(config, database, jobs, queues).run()
