"""The memory of a real `serve` process over 200 scans. Run `python -m benchmarks.service_memory`, on Linux.

The channel has 32 cells and 30 nights, and the watch is scanned every second. Every tenth scan finds a new build in
place of an older one, and a sample of its files is read; every other such build is faulty. The pages are fetched as
the scans go on.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path

from tests.service.process import Serve
from tests.service.waiting import until
from tests.support.host import FileHost
from tests.support.nightlies import LINUX, Nightlies, days_ago_now
from tests.support.scanning import Scanning

PAGES = "/", "/watches/torch/nights", "/watches/torch/cells/cpu/linux-x86_64/3.12", "/incidents", "/api/report"
FLAT = 1.05  # the most that the last quarter may use, over the second


def resident_megabytes(serve):
    return float(re.findall(r"^process_resident_memory_bytes (\S+)", serve.get("/metrics").text, re.M)[0]) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=200)
    scans = parser.parse_args().scans
    with FileHost() as host, tempfile.TemporaryDirectory() as folder:
        matrix, today = {variant: [LINUX] for variant in ("cpu", "cu126", "cu128", "cu130")}, days_ago_now()
        channel = Nightlies(host, matrix, [f"3.{minor}" for minor in range(8, 16)], nights=0)
        for variant in matrix:
            for nights_ago in range(30):
                channel.build(variant, today + nights_ago, requires=[])
        keys = {"name": "torch", "install": ["engine"], "ready_by": "00:00", "every": "1s"}
        Scanning(Path(folder)).configure(channel.watch | keys)
        used = []
        with Serve(folder) as serve:
            for scan in range(1, scans + 1):
                until(lambda scan=scan: serve.scans >= scan)
                serve.get(PAGES[scan % len(PAGES)]).raise_for_status()
                used.append(resident_megabytes(serve))
                if scan % 10 == 0:
                    requires, fields = ["helper==9"] if scan % 20 else [], {"Summary": f"build {scan}"}
                    for variant in matrix:
                        channel.build(variant, today, requires=requires, fields=fields)
                    print(f"after {scan:4} scans: {used[-1]:6.1f} MB", flush=True)
            failures = serve.said("ERROR.*")
    second, last = statistics.mean(used[scans // 4 : scans // 2]), statistics.mean(used[-scans // 4 :])
    print(f"second quarter {second:.1f} MB, last quarter {last:.1f} MB; {len(failures)} errors in the log")
    return int(last > FLAT * second or bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
