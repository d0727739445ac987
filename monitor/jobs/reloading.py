"""Reading the configuration again on SIGHUP, for `serve` and `worker`."""

import logging
import signal
from collections.abc import Callable

from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.config.watch import RECEIVER_TABLES
from monitor.errors import UsageError

log = logging.getLogger(__name__)


def reloaded(old: Config, *, for_worker: bool = False) -> Config | None:
    """Return the file's configuration; None, with the reason logged, if the old one has to stay."""
    try:
        config = load_config(old.path, needs_watch=not for_worker)
        require_variables(config, for_worker=for_worker)
        if config.database != old.database:
            raise UsageError("database: only a restart can change it")
    except UsageError as error:
        log.error("the configuration was not reloaded, and the old one stays in force:\n%s", error)
        return None
    return config


def require_variables(config: Config, *, for_worker: bool = False) -> None:
    """Fail at the start, and not at the first alert. A worker needs only the credentials of the sources."""
    for table in config.watch if for_worker else (config,):
        table.require_variables(*RECEIVER_TABLES if for_worker else ())


def on_hangup(reload: Callable[[], object]) -> None:
    """Have SIGHUP call `reload`. The commands block the signal while they start, so an early one is not lost."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
