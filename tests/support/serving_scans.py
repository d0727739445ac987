"""One Scanner that lasts, as under `serve`, on a clock that the test sets."""

from contextlib import contextmanager

from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.scan import Scanner
from tests.support.scanning import Scanning


@contextmanager
def lasting_scanner(folder, watch, serving=True):
    """Yield a function that scans at a given time and returns the report."""
    folder.mkdir(exist_ok=True)
    scanning = Scanning(folder)
    config = load_config(scanning.configure({"inspect": False, **watch}))
    with Database(scanning.database_url) as database, Scanner(config, database, serving=serving) as scanner:
        yield lambda now: scanner.scan(config.watch[0], now=now)
