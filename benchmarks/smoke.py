"""One cell's smoke test beside doing it by hand: python -m benchmarks.smoke [REQUIREMENT MODULE]

It downloads the requirement, by default tf-nightly, from your default index: twice for each of three runs.
"""

import shlex
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from benchmarks.measure import MONITOR, run
from monitor.config.addresses import default_index
from monitor.machine import local_platform, local_python
from tests.support.scanning import Scanning

RUNS = 3


def by_hand(folder, requirement, module, attempt):
    """The environment is removed too, as the monitor removes its own."""
    uv, prefix = [find_uv_bin(), "--quiet", "--no-config", "--cache-dir", folder / "uv"], folder / f"env{attempt}"
    index = ["--default-index", default_index(prefer_uv=True), "--prerelease=allow"]
    steps = [
        [*uv, "venv", "--python", sys.executable, prefix],
        [*uv, "pip", "install", "--python", prefix, *index, requirement],
        [prefix / "bin/python", "-c", f"import {module}"],
        ["rm", "-r", prefix],
        ["echo", "imported"],
    ]
    measured = run(["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in steps)])
    assert measured.output.endswith("imported\n")
    return measured


def by_monitor(folder, requirement, module, attempt):
    """A whole `scan`. Each attempt has another time limit, so that no stored result stands in for the test."""
    watch = {"kind": "pip", "index": "pypi", "install": [requirement], "imports": [module], "installer": "uv"}
    cell = {"platforms": [local_platform()], "pythons": [local_python()], "inspect": False}
    config = Scanning(folder).configure(watch | cell | {"smoke": True, "smoke_timeout": f"{10 + attempt}m"})
    measured = run([*MONITOR, "scan", "--config", config, "--format", "json"])
    [cell] = measured.report["cells"]
    assert "smoke" in cell["checked"] and cell["verdict"] != "broken", cell["skipped"]
    return measured


def main(requirement="tf-nightly", module="tensorflow"):
    runs = {(way, state): [] for state in ("cold", "warm") for way in (by_hand, by_monitor)}
    for _ in range(RUNS):
        with TemporaryDirectory() as scratch:
            for way, state in runs:
                runs[way, state].append(way(Path(scratch), requirement, module, state == "warm"))
    for state in ("cold", "warm"):
        hand, ours = (statistics.median(timed.seconds for timed in runs[way, state]) for way in (by_hand, by_monitor))
        print(f"{state}: by hand {hand:.1f} s, scan {ours:.1f} s, {ours / hand:.2f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
