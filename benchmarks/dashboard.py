"""Times of pages and of `export` with a year of history for PyTorch's matrix. Run `python -m benchmarks.dashboard`.

A year at 15 minutes is 35,040 scans. All but a few of a day's scans repeat the one before, so by default this stores
four a day, and all 96 of each of the last three days. It counts the rows that the repeats add, which must be none for
the short cut to be fair. `--scans-a-day 96` stores every scan. The reports are made up; the code that stores and
serves them is the service's own.
"""

import argparse
import gc
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from checks.model.memory import Memory
from monitor.history.database import Database
from monitor.history.tables import Row
from monitor.web.export import export_site
from monitor.web.site import Site
from tests.web.channel import DAY, FULL, NOW, TODAY, Channel, bad_pin, configure, missing, store
from tests.web.serving import serving

WATCH = "/watches/pytorch"
CELL = f"{WATCH}/cells/cu126/linux-x86_64/3.12"
PATHS = (
    "/", WATCH, f"{WATCH}/nights", f"{WATCH}/nights/{TODAY}",
    f"{WATCH}/nights/{TODAY - 5 * DAY}", CELL, f"{CELL}/requirements.txt", f"{WATCH}/constraints/cu126.txt",
    f"{WATCH}/gpus", f"{WATCH}/gpus?gpu=V100&driver=550", "/incidents",
    "/incidents/1", "/checks", f"{WATCH}/badge.svg", "/incidents.atom", "/api/report", f"/api{WATCH}/nights?limit=1000",
    f"/api{WATCH}/findings", "/api/incidents", "/metrics", "/healthz",
)  # fmt: skip
MOST_MS = 300
MINUTE = timedelta(minutes=1)


def troubled_channel(days):
    """Make a channel in which a fault of two nights begins every fourth night, and one is open at the end."""
    globs = "cu126/linux-*", "cu130/*", "*/windows-*", "cpu/*/3.15*", "rocm*"
    faults = [
        (missing, bad_pin)[number % 2](globs[number % len(globs)], TODAY - back * DAY, TODAY - (back - 1) * DAY)
        for number, back in enumerate(range(1, days, 4))
    ]
    return Channel(FULL, faults)


def memory_of(report):
    """Make what a scan remembers of each cell, which changes every night."""
    sizes = {
        cell.cell.name: {
            name: [[f"{cell.gets[name].file}#{back}", 850_000_000] for back in (0, 1)] for name in cell.tracked
        }
        for cell in report.cells
    }
    return Memory(cells={cell.cell.name: cell.night.isoformat() for cell in report.cells}, sizes=sizes)


def count_rows(database):
    with database.read() as session:
        tables = Row.metadata.tables.values()
        return sum(session.scalar(sa.select(sa.func.count()).select_from(table)) for table in tables)


def size_of(database):
    if database.is_postgres:
        with database.read() as session:
            return session.scalar(sa.text("SELECT pg_database_size(current_database())"))
    path = Path(database.name)
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def fill(database, config, days, scans_a_day, full_days):
    channel, stored, added = troubled_channel(days), 0, 0
    for back in reversed(range(days)):
        report = channel.report(NOW - back * DAY)
        memory = memory_of(report)
        for scan in range(96 if back < full_days else scans_a_day):
            if scan == 4:
                added -= count_rows(database)
            store(
                database, config, replace(report, scanned_at=report.scanned_at + scan * timedelta(minutes=15)), memory
            )
            stored += 1
        if scan >= 4:
            added += count_rows(database)
    print(f"{stored:,} scans of {len(FULL)} cells over {days} days; scans after a day's fourth added {added} rows")


def time_exports(database, config, channel, folder):
    print()
    for label, now in (("first", None), ("unchanged", NOW + DAY - 2 * MINUTE), ("next night", NOW + DAY)):
        if now:
            store(database, config, replace(channel.report(NOW if label == "unchanged" else now), scanned_at=now))
        cpu = time.process_time()
        written = export_site(Site(config, database, lambda: NOW + DAY, scanned_every=DAY), folder)
        print(f"export, {label}: {written} files in {time.process_time() - cpu:.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--scans-a-day", type=int, default=4, choices=range(2, 97), metavar="2..96")
    parser.add_argument("--full-days", type=int, default=3, help="the last days, of which every scan is stored")
    parser.add_argument("--requests", type=int, default=20)
    parser.add_argument("--database", help="the URL of an empty PostgreSQL database; default: SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Database(options.database or f"sqlite:///{folder}/db") as database:
        config = configure(Path(folder))
        fill(database, config, options.days, options.scans_a_day, options.full_days)
        size, slowest = size_of(database), 0
        print(f"database: {size / 1e6:.1f} MB, {count_rows(database):,} rows\n")
        print(f"{'ms':<62}{'first':>7}{'median':>8}{'worst':>7}{'CPU':>6}")
        with serving(Site(config, database, lambda: NOW + DAY)) as client:
            gc.freeze()  # as `serve` does
            for path in PATHS:
                times, cpu = [], time.process_time()
                for _ in range(options.requests):
                    started = time.perf_counter()
                    client.get(path).raise_for_status()
                    times.append(1000 * (time.perf_counter() - started))
                median, cpu = statistics.median(times), 1000 * (time.process_time() - cpu) / len(times)
                print(f"{path:<62}{times[0]:7.0f}{median:8.0f}{max(times):7.0f}{cpu:6.0f}")
                slowest = max(slowest, median)
        time_exports(database, config, troubled_channel(options.days), Path(folder, "site"))
    return int(slowest >= MOST_MS or size >= 200e6)


if __name__ == "__main__":
    raise SystemExit(main())
