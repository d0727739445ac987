"""Writes what this release leaves behind into `releases/`: python -m tests.history.write_release

Each database holds a fault that was reported and has recovered, and one that is still open. PostgreSQL also holds
the facts of one wheel, and a queued job to read another. The JSON file has what lay outside: the issues and the wheels.
"""

import base64
import gzip
import hashlib
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor import __version__
from monitor.alerts.delivery import deliver
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.scan import Scanner
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.host import FileHost
from tests.support.index import Index
from tests.support.libraries import elf
from tests.support.nightlies import LINUX, day, night, wheel_tag
from tests.support.postgres import Postgres, find_programs
from tests.support.receivers import FakeGitHub
from tests.support.scanning import Scanning, toml_table

RELEASES = Path(__file__).parent / "releases"


def write_incidents(scan, host, github):
    channel = GpuNightlies(host, pythons=("3.12", "3.13"))
    receiver = toml_table("[github]", {"repo": "acme/builds", "token": github.TOKEN, "api_url": github.url})

    def scan_twice(days_ago):
        for hour in (16, 17):
            scan(channel.watch, days_ago, f"{hour}:00", receiver)
            with Database(scan.database_url) as database:
                now = datetime.combine(day(days_ago), time(hour), UTC)
                deliver(database, load_config(scan.folder / "monitor.toml"), now)

    for days_ago in (3, 2):
        channel.compile(days_ago)
    channel["cu128"].remove("engine*cp313*")
    channel.compile(3)
    scan_twice(2)
    channel.compile(1)
    scan_twice(1)
    channel.compile(0, gpus="sm_80 sm_90")
    scan_twice(0)


def write_reads(scan, host):
    """Have one night's wheel read, and leave the next night's in the queue. Returns both."""
    index, wheels = Index(host), {}
    watch = {"name": "reads", "kind": "pip", "index": index.url, "install": ["acme"], "inspect": True}
    config = load_config(scan.configure(watch))
    for state, days_ago in (("read", 1), ("queued", 0)):
        version, members = f"1.0.dev{night(days_ago)}", {"acme/libacme.so": elf("libacme.so")}
        path = index.wheel("acme", version, wheel_tag(LINUX, "3.12"), members=members, sha256=True)
        with Database(scan.database_url) as database, Scanner(config, database, serving=state == "queued") as scanner:
            scanner.scan(config.watch[0], now=datetime.combine(day(days_ago), time(20), UTC))
        content = host.content(path)
        wheels[state] = {
            "version": version,
            "path": path,
            "key": f"sha256={hashlib.sha256(content).hexdigest()}",
            "content": base64.b64encode(content).decode(),
        }
    return wheels


def write_sqlite(folder):
    with FileHost() as host, FakeGitHub() as github:
        write_incidents(Scanning(folder), host, github)
    with closing(sqlite3.connect(folder / "history.db")) as connection:
        connection.execute("VACUUM")
    shutil.copy(folder / "history.db", RELEASES / f"{__version__}.db")


def write_postgres(folder):
    with Postgres(programs := find_programs()) as postgres, FileHost() as host, FakeGitHub() as github:
        scan = Scanning(folder, postgres.new_database())
        write_incidents(scan, host, github)
        outside = {"github": github.url, "host": host.url, "issues": github.issues, "wheels": write_reads(scan, host)}
        dump = subprocess.check_output([programs / "pg_dump", "--no-owner", scan.database_url])
    (RELEASES / f"{__version__}.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    (RELEASES / f"{__version__}.json").write_text(json.dumps(outside, indent=1) + "\n")


if __name__ == "__main__":
    for write in (write_sqlite, write_postgres):
        with TemporaryDirectory() as scratch:
            write(Path(scratch))
