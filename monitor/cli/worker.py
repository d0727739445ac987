"""`worker`: read binaries for the servers that share a PostgreSQL database."""

import gc
from typing import Annotated

import typer

from monitor.cli.options import ConfigPath
from monitor.errors import UsageError


def worker(
    config_path: ConfigPath = None,
    jobs: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="Installs to read at a time.")] = 2,
) -> None:
    """Read binaries for `serve`, through a PostgreSQL database."""
    import asyncio

    from monitor.cli.logs import log_as_service
    from monitor.config.load import load_config
    from monitor.history.database import Database
    from monitor.jobs.worker import Worker

    config = load_config(config_path)
    url = config.database.get_secret_value()
    if not url.startswith("postgresql"):
        raise UsageError("database: workers need PostgreSQL; with SQLite, `serve` reads the binaries itself")
    gc.enable()
    log_as_service()
    with Database(url) as database:
        asyncio.run(Worker(config, database, jobs).run())
