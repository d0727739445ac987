"""Twelve conda cells against a channel of 300,000 records: python -m benchmarks.conda"""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import scan
from tests.support.conda import Channel
from tests.support.host import FileHost
from tests.support.nightlies import night
from tests.support.scanning import Scanning

PROJECTS, VERSIONS, REACHED = 6000, 50, 160
PYTHONS, CUDAS = ("3.10", "3.11", "3.12"), ("11.8", "12.6", "12.8")


def publish(host):
    rng, own, base = random.Random(0), Channel(host, "nightly"), Channel(host, "base", compressed=True)
    for python in PYTHONS:
        base.package("python", f"{python}.1")
    for number in range(PROJECTS):
        lower = rng.sample(range(number), min(number, 3)) + [number - 1] * (number % 8 > 0)
        for version in range(VERSIONS):
            needs = [f"library{other} >=1.{max(0, version - 5)}" for other in lower]
            hashes = {"sha256": rng.randbytes(32).hex(), "md5": rng.randbytes(16).hex(), "license": "BSD-3-Clause"}
            base.package(f"library{number}", f"1.{version}", "h0123abc_0", needs, **hashes)
    for cuda in CUDAS:
        base.package("cuda-version", cuda)
        for days_ago in range(60):
            for python in PYTHONS:
                needs = [f"python {python}.*", f"cuda-version {cuda}.*", *(f"library{n}" for n in range(7, REACHED, 8))]
                own.package("engine", f"3.0.dev{night(days_ago)}", f"py{python}_cuda{cuda}_0", needs)
    variants = [f"cu{cuda.replace('.', '')}" for cuda in CUDAS]
    return {
        "kind": "conda",
        "channels": [own.url, base.url],
        "install": ["engine", "cuda-version={cuda}"],
        "variants": variants,
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, FileHost() as server:
        config = Scanning(Path(scratch)).configure(publish(server))
        server.content("/base/linux-64/repodata.json.zst")
        for state in ("cold", "warm"):
            done = scan(config)
            cells = done.report["cells"]
            assert not done.report["findings"]
            print(f"{state}: {done}; {len(cells)} cells of {len(cells[0]['gets'])} packages")
