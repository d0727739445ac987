"""1,200 cells, each of whose targets has 50 requirements that the index does not list.

python -m benchmarks.many_faults [pure] [compiled]

With `pure`, all cells share their wheels and pages, so the time goes to judging. With `compiled`, each cell has its own
wheels and each variant its own pages, so half of it goes to 10,000 requests. BESIDE may name another checkout.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR, earlier_release, scan
from tests.support.host import FileHost
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, WINDOWS, Nightlies, night
from tests.support.scanning import Scanning

VARIANTS = [f"cu{100 + number}" for number in range(50)]
PLATFORMS = [LINUX, ARM, WINDOWS]
PYTHONS = [f"3.{minor}" for minor in range(8, 16)]
FAULTS = [f"absent{number}==1.0" for number in range(50)]


def pure(host):
    index = Index(host)
    index.wheel("engine", f"3.0.dev{night(1)}")
    index.wheel("engine", f"3.0.dev{night()}", requires=FAULTS)
    cells = {"variants": VARIANTS, "platforms": PLATFORMS, "pythons": PYTHONS}
    return {"kind": "pip", "index": index.url, "install": ["engine"], "ready_by": "15:00", **cells}


def compiled(host):
    channel = Nightlies(host, dict.fromkeys(VARIANTS, PLATFORMS), PYTHONS, nights=0)
    for variant in VARIANTS:
        channel.build(variant, 1, requires=[])
        channel.build(variant, 0, requires=FAULTS)
    return channel.watch


def main(shape):
    with FileHost() as host:
        watch = {"pure": pure, "compiled": compiled}[shape](host)
        for name, command in {"scan": MONITOR, "the other checkout": earlier_release()}.items():
            if command:
                with TemporaryDirectory() as folder:
                    done = scan(Scanning(Path(folder)).configure(watch), command)
                cells, findings, requests = (done.report[key] for key in ("cells", "findings", "requests"))
                print(f"{shape}, {name}: {done}; {len(cells)} cells, {len(findings)} findings, {requests} requests")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["pure", "compiled"]:
        main(chosen)
