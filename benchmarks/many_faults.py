"""1,200 cells, each of whose targets has 50 requirements that the index does not list.

python -m benchmarks.many_faults
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR, earlier_release, scan
from tests.support.host import FileHost
from tests.support.nightlies import ARM, LINUX, WINDOWS, Nightlies
from tests.support.scanning import Scanning

MATRIX = {f"cu{100 + number}": [LINUX, ARM, WINDOWS] for number in range(50)}
PYTHONS = [f"3.{minor}" for minor in range(8, 16)]
FAULTS = [f"absent{number}==1.0" for number in range(50)]


def publish(host):
    channel = Nightlies(host, MATRIX, PYTHONS, nights=0)
    for variant in MATRIX:
        channel.build(variant, 1, requires=[])
        channel.build(variant, 0, requires=FAULTS)
    return channel


if __name__ == "__main__":
    with FileHost() as host:
        watch = publish(host).watch
        for name, command in {"scan": MONITOR, "beside": earlier_release()}.items():
            if command:
                with TemporaryDirectory() as folder:
                    done = scan(Scanning(Path(folder)).configure(watch), command)
                cells, findings, requests = (done.report[key] for key in ("cells", "findings", "requests"))
                print(f"{name}: {done}; {len(cells)} cells, {len(findings)} findings, {requests} requests")
