"""The `serve` command."""

import gc
import signal
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.options import ConfigPath


def serve(
    config: ConfigPath = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
) -> None:
    """Scan at start and on schedule, deliver alerts, and serve the dashboard. SIGHUP reloads the configuration."""
    launched = datetime.now(UTC)
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # until there is a service to reload
    from monitor.cli.logs import log_as_service
    from monitor.config.load import load_config

    settings = load_config(config)
    from monitor.service.lifecycle import run_service

    gc.enable()
    log_as_service()
    run_service(settings, host.strip(), port, launched)
