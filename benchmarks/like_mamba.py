"""Solve random channels of CPU and CUDA builds here and with micromamba, and count how often both take the same build.

python -m benchmarks.like_mamba [CHANNELS]
"""

import json
import random
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime, timedelta
from itertools import product
from pathlib import Path

from checks.model.cell import Cell
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit
from tests.support.conda import Channel
from tests.support.host import FileHost

PYTHONS = ("3.11", "3.12", "3.13")


def random_channel(host: FileHost, seed: int) -> Channel:
    """Make a channel whose variants differ in build number, Pythons, and tracked features at two depths."""
    rng, channel = random.Random(seed), Channel(host, f"channel{seed}")
    channel.package("pip", "1")
    for python in PYTHONS:
        channel.package("python", f"{python}.1")
    for name, avoided, preferred in [("toolkit-mutex", "cpu", "cuda"), ("blas", "mkl", "openblas")]:
        channel.package(name, "1", avoided, track_features=avoided)
        channel.package(name, "1", preferred)
    for variant in ("cpu", "cuda"):
        mutex = f"toolkit-mutex 1 {variant}"
        channel.package("library", "1", variant, rng.choice([[], ["blas * mkl"], [mutex]]))
        needs = rng.sample([mutex, f"library 1 {variant}", "blas * mkl", "blas"], rng.randint(1, 3))
        number = rng.choice([0] * 8 + [200])
        for version, python in product(("1.0", "1.1"), PYTHONS):
            if rng.random() < 0.7:
                built = date(2026, 1, 1) + timedelta(rng.randrange(300))
                build, depends = f"{variant}_py{python}", [f"python {python}.*", *needs]
                channel.package("engine", version, build, depends, build_number=number, built=str(built))
    return channel


def mamba_takes(channel: Channel, python: str, folder: Path) -> str | None:
    options = ["--dry-run", "--json", "--no-rc", "--platform=linux-64", "-r", folder / "root", "-p", folder / "env"]
    specs = ["engine", *[f"python={python}"] * (python != "any")]
    command = ["micromamba", "create", "-y", *options, "--override-channels", "-c", channel.url, *specs]
    linked = json.loads(subprocess.run(command, capture_output=True).stdout).get("actions", {}).get("LINK", [])
    return next((record["fn"] for record in linked if record["name"] == "engine"), None)


def monitor_takes(channel: Channel, python: str, folder: Path) -> str | None:
    watch = Watch(name="random", kind="conda", channels=[channel.url], install=["engine"], platforms=["linux-x86_64"])
    with open_source(Visit(Cache(folder / "cache"), Config(), watch, datetime.now(UTC))) as source:
        install = source.resolve(Cell("default", "linux-x86_64", python))
    return install and install.builds["engine"].file


def main(channels: int) -> None:
    alike = 0
    with FileHost() as host, tempfile.TemporaryDirectory() as folder:
        for seed in range(channels):
            channel, python = random_channel(host, seed), "any" if seed % 3 else "3.12"
            ours, theirs = (takes(channel, python, Path(folder)) for takes in (monitor_takes, mamba_takes))
            alike += ours == theirs
            if ours != theirs:
                print(f"seed {seed}, Python {python}: {ours} here, {theirs} with micromamba")
    print(f"The same build on {alike} of {channels} channels")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
