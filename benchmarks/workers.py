"""One worker against two, on a host that limits each connection: python -m benchmarks.workers

Needs PostgreSQL and gcc. It times the reading of 16 wheels of 16 MB from the moment that the workers start.
"""

import random
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.scan import Scanner
from tests.support.host import FileHost
from tests.support.libraries import elf
from tests.support.nightlies import LINUX, Nightlies, days_ago_now
from tests.support.postgres import Postgres, find_programs
from tests.support.scanning import Scanning

BYTES_A_SECOND = 4_000_000
PYTHONS = [f"3.{minor}" for minor in range(8, 16)]


class Throttled:
    def __init__(self, stream):
        self._stream = stream

    def write(self, data):
        for start in range(0, len(data), 1 << 16):
            time.sleep(self._stream.write(data[start : start + (1 << 16)]) / BYTES_A_SECOND)


def slowly(request):
    stream, request.wfile = request.wfile, Throttled(request.wfile)
    try:
        request.serve()
    finally:
        request.wfile = stream


def seconds_to_read(folder, url, watch, workers):
    config = load_config(Scanning(folder, url).configure(watch))
    with Database(url) as database, Scanner(config, database, serving=True) as scanner:
        assert {cell.binaries for cell in scanner.scan(config.watch[0]).cells} == {"waiting"}
        started = time.perf_counter()
        processes = [
            subprocess.Popen([*MONITOR, "worker"], cwd=folder, stderr=subprocess.DEVNULL) for _ in range(workers)
        ]
        try:
            while not scanner.reads.finished_for(config.watch[0]):
                time.sleep(0.1)
            seconds = time.perf_counter() - started
            assert {cell.binaries for cell in scanner.scan(config.watch[0]).cells} == {"read"}
            return seconds
        finally:
            for process in processes:
                process.terminate()
                process.wait()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, FileHost() as host, Postgres(find_programs()) as postgres:
        channel = Nightlies(host, {"cu126": [LINUX], "cu128": [LINUX]}, PYTHONS, nights=0)
        library = elf("libengine.so", gpus="sm_80") + random.Random(0).randbytes(16_000_000)
        for variant in channel.matrix:
            channel.build(variant, days_ago_now(), requires=[], members={"engine/libengine.so": library})
        host.faults["*.whl"] = slowly
        for count in (1, 2):
            keys = channel.watch | {"install": ["engine"], "inspect": True}
            print(f"{count} worker(s): {seconds_to_read(Path(scratch), postgres.new_database(), keys, count):.1f} s")
