"""The CPU time of a first `inspect` of an environment, beside that of a first real import, which compiles its Python.

python -m benchmarks.first_inspect FOLDER [NAME…]

It builds the installs of `installs.toml` that are named, by default the working ones.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.environments import built
from benchmarks.measure import MONITOR, run


def ratio(name, folder, modules):
    with TemporaryDirectory() as cache:
        words = ["inspect", folder, "--import", ",".join(modules), "--offline", "--format", "json"]
        ours = run(["env", f"XDG_CACHE_HOME={cache}", *MONITOR, *words])
    real = run([folder / "bin/python", "-I", "-B", "-c", f"import {', '.join(modules)}"])
    print(f"{name}: {ours.cpu:.2f} s against {real.cpu:.2f} s, {ours.cpu / real.cpu:.2f} times", flush=True)
    return ours.cpu / real.cpu


if __name__ == "__main__":
    installs = built(Path(sys.argv[1]), sys.argv[2:] or ["working"])
    ratios = [ratio(name, folder, install["imports"].split()) for _, name, install, folder, _ in installs]
    print(f"median of {len(ratios)}: {median(ratios):.2f} times")
