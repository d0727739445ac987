"""What `--branch` adds to a scan, and how large the branch grows.

`python -m benchmarks.branch [PRESET [CACHE]]` scans a preset, by default tensorflow, on your default index. The first
scan downloads gigabytes, unless CACHE is the full path of a kept cache. The remote is a repository on this machine.
`python -m benchmarks.branch year` stores a year of 155 made-up cells.
"""

import statistics
import sys
import time
from contextlib import chdir
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR, run
from checks.model.cell import Cell
from monitor.branch.git import git
from monitor.branch.history import open_history
from tests.web.channel import ARM, DAY, LINUX, NOW, PYTHONS, WINDOWS, Channel, configure, store

RUNS = 5
BRANCH = "nightly-monitor"


def overhead(preset="tensorflow", cache="cache"):
    Path("monitor.toml").write_text(
        f'database = "sqlite:///history.db"\ncache = "{cache}"\n[[watch]]\npreset = "{preset}"'
    )
    scan = [*MONITOR, "scan"]
    commands = {"database": scan, "branch": [*scan, "--branch", BRANCH]}
    runs = {name: [] for name in commands}
    for _, name in product(range(2 + RUNS), commands):
        runs[name].append(run(commands[name]))
    for measure in ("seconds", "cpu"):
        plain, ours = (statistics.median(getattr(one, measure) for one in runs[name][2:]) for name in commands)
        print(f"{measure}: {plain:.2f} with a database, {ours:.2f} with a branch, {ours / plain - 1:.0%} more")


def year():
    variants = [f"cu{120 + number}" for number in range(11)]
    channel = Channel(tuple(map(Cell._make, product(variants, (LINUX, ARM, WINDOWS), PYTHONS)))[:155], listed=3)
    config = configure(Path.cwd())

    def scan(*nights_ago, later=0):
        with open_history(config, BRANCH) as history:
            reports = (channel.report(NOW - back * DAY + later * DAY / 100) for back in nights_ago)
            history.change(lambda database: [store(database, config, report) for report in reports])

    for month in reversed(range(12)):
        scan(*reversed(range(month * 30, month * 30 + 30)))
    before, started = _kilobytes("origin.git"), time.monotonic()
    scan(0, later=1)
    print(
        f"a scan that finds the same: {time.monotonic() - started:.1f} s, {_kilobytes('origin.git') - before} kB pushed"
    )
    sizes = [int(line.split()[3]) for line in git("-C", "origin.git", "ls-tree", "-rl", BRANCH).splitlines()]
    git("clone", "--bare", "--no-local", "origin.git", "clone.git")
    print(
        f"{len(sizes)} files, the largest {max(sizes) / 1e6:.1f} MB; {_kilobytes('clone.git') / 1000:.1f} MB to fetch"
    )


def _kilobytes(repository):
    return sum(path.stat().st_size for path in Path(repository, "objects").rglob("*") if path.is_file()) // 1000


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        git("init")
        git("init", "--bare", "origin.git")
        git("remote", "add", "origin", "./origin.git")
        year() if sys.argv[1:] == ["year"] else overhead(*sys.argv[1:])
