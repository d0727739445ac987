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

from tests.service.process import Nightlies, Serve
from tests.service.waiting import until
from tests.support.host import FileHost

PAGES = "/", "/watches/torch/nights", "/watches/torch/cells/cpu/linux-x86_64/3.12", "/incidents", "/api/report"
FLAT = 1.05  # the most that the last quarter may use, over the second


def resident_megabytes(serve):
    return float(re.findall(r"^process_resident_memory_bytes (\S+)", serve.get("/metrics").text, re.M)[0]) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=200)
    scans = parser.parse_args().scans
    with FileHost() as host, tempfile.TemporaryDirectory() as folder:
        channel = Nightlies(host, ("cpu", "cu126", "cu128", "cu130"), [f"3{minor}" for minor in range(8, 16)])
        for nights_ago in range(30):
            channel.publish(nights_ago)
        storage = 'database = "sqlite:///history.db"\ncache = "cache"'
        Path(folder, "monitor.toml").write_text(storage + channel.watch("1s"))
        used = []
        with Serve(folder) as serve:
            for scan in range(1, scans + 1):
                until(lambda scan=scan: serve.scans >= scan)
                serve.get(PAGES[scan % len(PAGES)]).raise_for_status()
                used.append(resident_megabytes(serve))
                if scan % 10 == 0:
                    channel.publish(0, f"2.9.{scan}", ["filelock==9" if scan % 20 else "filelock"])
                    channel.remove(f"2.9.{scan - 20}")
                    print(f"after {scan:4} scans: {used[-1]:6.1f} MB", flush=True)
            failures = serve.said("ERROR.*")
    second, last = statistics.mean(used[scans // 4 : scans // 2]), statistics.mean(used[-scans // 4 :])
    print(f"second quarter {second:.1f} MB, last quarter {last:.1f} MB; {len(failures)} errors in the log")
    return int(last > FLAT * second or bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
