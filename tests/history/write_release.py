"""Writes this release's database for `releases/`: python -m tests.history.write_release

It holds a fault that was reported and has recovered, and one that is still open, with what the binaries showed.
"""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor import __version__
from monitor.alerts.delivery import deliver
from monitor.config.load import load_config
from monitor.history.database import Database
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.host import FileHost
from tests.support.nightlies import day
from tests.support.receivers import FakeGitHub
from tests.support.scanning import Scanning, toml_table


def write(folder, host, github):
    channel, scan = GpuNightlies(host, pythons=("3.12", "3.13")), Scanning(folder)
    receiver = toml_table("[github]", {"repo": "acme/builds", "token": github.TOKEN, "api_url": github.url})

    def scan_twice(days_ago):
        for hour in (16, 17):
            scan(channel.watch, days_ago, f"{hour}:00", receiver)
            with Database(scan.database_url) as database:
                now = datetime.combine(day(days_ago), time(hour), UTC)
                deliver(database, load_config(folder / "monitor.toml"), now)

    for days_ago in (3, 2):
        channel.compile(days_ago)
    channel["cu128"].remove("engine*cp313*")
    channel.compile(3)
    scan_twice(2)
    channel.compile(1)
    scan_twice(1)
    channel.compile(0, gpus="sm_80 sm_90")
    scan_twice(0)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, FileHost() as server, FakeGitHub() as stand_in:
        write(Path(scratch), server, stand_in)
        with closing(sqlite3.connect(Path(scratch, "history.db"))) as connection:
            connection.execute("VACUUM")
        shutil.copy(Path(scratch, "history.db"), Path(__file__).parent / "releases" / f"{__version__}.db")
