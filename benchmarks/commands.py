"""Every command once on a small project and on one ten times as large: python -m benchmarks.commands

Cells, nights, modules and dependencies all grow tenfold. The index is on loopback, at 30 ms a request.
"""

import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from benchmarks.measure import MONITOR, run
from monitor.branch.git import git
from monitor.machine import local_platform, local_python
from tests.support.host import FileHost
from tests.support.nightlies import ARM, MAC, WINDOWS, day
from tests.support.project import PipProject
from tests.support.scanning import Scanning

FUNCTIONS = "".join(f"def function{number}(value):\n    return value + {number}\n\n" for number in range(100))
TEST = ["python", "-c", "import acme; assert acme.ANSWER == 42"]


def publish(host, scale):
    """The project's test fails from the third night before the last."""
    project = PipProject(host)
    helpers = [f"helper{number}" for number in range(3 * scale)]
    for name in helpers:
        project.dependency(name, "1.0", members={f"{name}.py": FUNCTIONS})
    modules = {f"acme/part{number}.py": f"{FUNCTIONS}PART = {number}" for number in range(50 * scale)}
    imports = "".join(f"import {name}\n" for name in [*helpers, *(path[:-3].replace("/", ".") for path in modules)])
    for days_ago in range(-1, 6 * scale):
        top = {"acme/__init__.py": f"{imports}ANSWER = {42 if days_ago > 3 else 0}"}
        project.publish(days_ago, modules | top, helpers)
    tomorrow = next(path for path in host.files if f"{day(-1):%Y%m%d}" in path and path.endswith(".whl"))
    Path("dist").mkdir()
    Path("dist", Path(tomorrow).name).write_bytes(host.content(tomorrow))
    project.index.remove(f"*{day(-1):%Y%m%d}*")
    for path in list(host.files):
        host.content(path)
    host.latency = 0.03
    pythons = sorted({local_python(), *(f"3.{minor}" for minor in range(10, 15))}) if scale > 1 else [local_python()]
    platforms = [local_platform(), WINDOWS, *((ARM, MAC) if scale > 1 else ())]
    return project.watch | {"inspect": "sample", "platforms": platforms, "pythons": pythons}


def commands(index, scale):
    now, oldest, uv = ["--now", f"{day()}T20:00Z"], day(6 * scale - 1), [find_uv_bin(), "-q", "--no-config"]
    install = [*uv, "pip", "install", "--no-cache", "--python", "env", "--prerelease=allow", "--default-index", index]
    yield "uv venv", [*uv, "venv", "--python", sys.executable, "env"]
    yield "uv pip install", [*install, "acme"]
    yield "import", ["env/bin/python", "-B", "-c", "import acme"]
    for name, words in {
        "inspect env": ["inspect", "env", "--offline"],
        "init": ["init", index, "--package", "acme", "--config", "new.toml", *now],
        "scan --quick": ["scan", "--quick", *now],
        "scan, first": ["scan", *now],
        "scan, unchanged": ["scan", *now],
        "scan --branch, first": ["scan", "--branch", "monitor", *now],
        "scan --branch, unchanged": ["scan", "--branch", "monitor", *now],
        "gate": ["gate", "dist", "--now", f"{day(-1)}T08:00Z"],
        "advise": ["advise", *now],
        "diff": ["diff", "--from", oldest, *now],
        "bisect": ["bisect", "--good", oldest, *now, "--", *TEST],
        "pin, bisecting": ["pin", *now],
        "pin, again": ["pin", *now],
        "history": ["history"],
        "incidents": ["incidents"],
        "export": ["export", "site"],
    }.items():
        yield name, [*MONITOR, *words]


def measure(scale):
    with TemporaryDirectory() as scratch, chdir(scratch), FileHost() as host:
        os.environ["XDG_CACHE_HOME"] = scratch
        watch = publish(host, scale)
        Scanning(Path(scratch)).configure(watch | {"test": f"{TEST[0]} {TEST[1]} '{TEST[2]}'"})
        git("init")
        git("init", "--bare", "origin.git")
        git("remote", "add", "origin", "./origin.git")
        return {name: run(command) for name, command in commands(watch["index"], scale)}


if __name__ == "__main__":
    small, large = measure(1), measure(10)
    for name, first in small.items():
        assert {first.status, large[name].status} <= {0, 1}, f"{name} could not do its work"
        print(f"{name:<26}{first!s:<36}{large[name]}")
