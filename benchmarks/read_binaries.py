"""Times `nightly-monitor inspect` on a wheel against unzip, cuobjdump and readelf, and compares what they find.

    pip download --no-deps --only-binary=:all: --python-version 3.10 --platform manylinux1_x86_64 torch==2.2.0
    micromamba create -p ./cuobjdump -c conda-forge cuda-cuobjdump=12.4
    python benchmarks/read_binaries.py torch-2.2.0-*.whl --cuobjdump ./cuobjdump/bin/cuobjdump

Both sides unpack only the libraries, and `inspect` starts with an empty cache each time. Linux only.
Exits 1 if `inspect` is less than 4 times as fast, needs 300 MB or more, or finds other GPU targets.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from monitor.binaries.given import given_file
from monitor.binaries.packages import Packages
from monitor.binaries.reader import Reader
from monitor.binaries.store import CacheStore
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http

SPEED_UP, MEGABYTES = 4, 300


class Cost(NamedTuple):
    seconds: float = 0
    cpu: float = 0
    megabytes: float = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.cpu + other.cpu, max(self.megabytes, other.megabytes))

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.cpu:6.2f} s CPU {self.megabytes:6.0f} MB"


def measured(*command: str | Path, allowed: tuple[int, ...] = (0,), **environment: str) -> tuple[Cost, str]:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode not in allowed:
        sys.exit(f"{command[0]} failed: {text[-500:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6), text


def with_tools(wheel: Path, cuobjdump: str) -> tuple[Cost, dict[str, Counter[str]]]:
    """The cost, and for each library how often cuobjdump lists each target."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        cost, _ = measured("unzip", "-q", wheel, "*.so", "*.so.*", "-d", folder, allowed=(0, 11))
        for library in sorted(path for path in Path(folder).rglob("*.so*") if path.is_file()):
            spent, tables = measured("readelf", "--wide", "--sections", "--dynamic", "--dyn-syms", "-V", library)
            cost = cost.plus(spent)
            if ".nv_fatbin" in tables:
                spent, listed = measured(cuobjdump, "--list-elf", library, allowed=(0, 255))
                cost = cost.plus(spent)
                found[library.relative_to(folder).as_posix()] = Counter(re.findall(r"\.(sm_\d+)[af]?\.cubin", listed))
    return cost, found


def with_inspect(wheel: Path, cache: str) -> Cost:
    return measured(sys.executable, "-m", "monitor", "inspect", wheel, allowed=(0, 1), XDG_CACHE_HOME=cache)[0]


def targets_read(wheel: Path, folder: Path) -> dict[str, Counter[str]]:
    cache = Cache(folder)
    with Http(cache) as http:
        [binary] = Reader(Packages(http), CacheStore(cache)).gather([given_file(str(wheel), http)])
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for library in binary.libraries:
        for target, containers in library.gpu_code.counts.items() if library.gpu_code else ():
            if target.startswith("sm_"):
                found[library.path][target.rstrip("af")] += containers
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--cuobjdump", default="cuobjdump", help="version 12.4; 13 cannot read torch 2.2.0")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    tools, first, again = [], [], []
    for run in range(options.runs):
        cost, theirs = with_tools(options.wheel, options.cuobjdump)
        tools.append(cost)
        with tempfile.TemporaryDirectory() as cache:
            first.append(with_inspect(options.wheel, cache))
            again.append(with_inspect(options.wheel, cache))
            ours = targets_read(options.wheel, Path(cache, "nightly-monitor"))
        print(f"run {run + 1}: tools {tools[-1]} | inspect {first[-1]}", file=sys.stderr)

    medians = [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in (tools, first, again)]
    for label, cost in zip(("unzip + cuobjdump + readelf", "inspect", "inspect, again"), medians, strict=True):
        print(f"{label:<28}{cost}")
    speed_up = medians[0].seconds / medians[1].seconds
    print(
        f"{speed_up:.1f} times as fast ({medians[0].cpu / medians[1].cpu:.1f} by CPU time); medians of {options.runs}"
    )

    # Suffixes are left out on both sides: cuobjdump 12.4 drops those of later toolkits, and lists an "sm_50a".
    differing = [path for path in sorted(theirs | ours) if theirs.get(path, Counter()) != ours.get(path, Counter())]
    print(f"cubins per architecture differ from cuobjdump's in {len(differing)} of {len(theirs)} libraries")
    for path in differing:
        print(f"  {path}: cuobjdump {dict(theirs.get(path, {}))}, inspect {dict(ours.get(path, {}))}")
    return int(speed_up < SPEED_UP or max(cost.megabytes for cost in first) >= MEGABYTES or bool(differing))


if __name__ == "__main__":
    sys.exit(main())
