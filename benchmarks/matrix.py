"""A matrix of PyTorch's size at 30 ms a request: beside one `uv pip compile` a cell, failing, and with 600 nights.

python -m benchmarks.matrix [uv] [failing] [long] [help]

BESIDE may name the folder of another checkout, which then takes turns with this one.
"""

import gc
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR, earlier_release, run, scan
from tests.support.host import FileHost
from tests.support.nightlies import ARM, LINUX, MAC, WINDOWS, Nightlies, linux_pins
from tests.support.scanning import Scanning

ROUNDS = 3
STATES = "cold", "warm", "unchanged"
MATRIX = {
    "cpu": [LINUX, ARM, WINDOWS, MAC],
    "cu126": [LINUX, ARM, WINDOWS],
    "cu128": [LINUX, ARM, WINDOWS],
    "cu129": [LINUX, ARM, WINDOWS],
    "cu124": [LINUX, ARM],
    "rocm7.1": [LINUX],
    "rocm7.2": [LINUX],
    "xpu": [LINUX, WINDOWS],
}
PYTHONS = [f"3.{minor}" for minor in range(8, 16)]
LIBRARIES = {f"nvidia-library{number}-cu12": "12.8.1" for number in range(13)} | {"nvidia-nccl-cu12": "2.27.5"}
PURE = [f"pure{number}" for number in range(5)]
TRIPLES = {
    LINUX: "x86_64-manylinux_2_28",
    ARM: "aarch64-manylinux_2_28",
    WINDOWS: "x86_64-pc-windows-msvc",
    MAC: "aarch64-apple-darwin",
}


def publish(host, nights, newest=0):
    """152 cells, last built `newest` days ago. For the last five nights, cu128 has had a pin that is not listed."""
    channel = Nightlies(host, MATRIX, PYTHONS, nights=0)
    for variant in MATRIX:
        pins = LIBRARIES if variant.startswith("cu") else {}
        for name, version in pins.items():
            channel.library(variant, name, version, sidecar=False)
        for name in PURE:
            channel[variant].wheel(name, "1.0")
        for days_ago in range(nights):
            absent = {"nvidia-library0-cu12": "12.9.0"} if variant == "cu128" and days_ago < 5 else {}
            channel.build(variant, newest + days_ago, requires=[*PURE, *linux_pins(absent, pins)])
    for path in [path for path in host.files if path.endswith("/")]:
        host.content(path)
    host.latency = 0.03
    host.seen = deque(maxlen=0)  # a host that slows down as it goes would be unfair to whoever asks more
    gc.freeze()
    return channel


def three_scans(folder, config, command=MONITOR):
    """The first has no cache and no history."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    for path in folder.glob("history.db*"):
        path.unlink()
    return [scan(config, command) for _ in STATES]


def with_uv(channel, cache):
    """Return the seconds that all cells take, by the clock and of CPU."""

    def compile_cell(variant, platform, python):
        command = ["uv", "pip", "compile", "-", "--no-config", "--prerelease=allow", f"--python={sys.executable}"]
        command += [f"--cache-dir={cache}", f"--default-index={channel[variant].url}"]
        command += [f"--python-platform={TRIPLES[platform]}", f"--python-version={python}"]
        subprocess.run(command, input=b"engine\nvision", capture_output=True, check=True)

    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    with ThreadPoolExecutor(8) as pool:
        cells = [
            (variant, platform, python) for variant in MATRIX for platform in MATRIX[variant] for python in PYTHONS
        ]
        list(pool.map(lambda cell: compile_cell(*cell), cells))
    return time.perf_counter() - started, sum(os.times()[2:4]) - cpu


def summary(name, runs):
    """Prints the median run of each state, and returns their times."""
    middles = [sorted(each)[len(each) // 2] for each in zip(*runs, strict=True)]
    for state, middle in zip(STATES, middles, strict=True):
        report = middle.report
        bad = sum(cell["verdict"] != "ok" for cell in report["cells"])
        print(f"{name}, {state}: {middle}, {report['requests']} requests; {bad} of {len(report['cells'])} cells not ok")
    return [middle.seconds for middle in middles]


def compare(name, times, usual):
    print(
        f"{name}: " + ", ".join(f"{a / b:.1f} times {state}" for a, b, state in zip(times, usual, STATES, strict=True))
    )


def main(parts, folder):
    with FileHost() as host:
        channel = publish(host, 60)
        config = Scanning(folder).configure(channel.watch)
        scan(config)  # the host makes its files, and Python its bytecode
        ours, theirs, earlier = [], [], []
        for number in range(ROUNDS):
            ours.append(three_scans(folder, config))
            if command := earlier_release():
                earlier.append(three_scans(folder, config, command))
            if "uv" in parts:
                theirs.append([with_uv(channel, folder / f"uv{number}") for _ in STATES])
        usual = summary("60 nights", ours)
        if earlier:
            compare("the other checkout takes", summary("the other checkout", earlier), usual)
        if theirs:
            middles = [median_low(runs) for runs in zip(*theirs, strict=True)]
            for state, (seconds, cpu) in zip(STATES, middles, strict=True):
                print(f"uv, 8 at a time, {state}: {seconds:.2f} s, {cpu:.2f} s of CPU")
            compare("uv takes", [seconds for seconds, _ in middles], usual)
        if "failing" in parts:
            for variant in MATRIX:
                for version in range(1, 7):
                    channel[variant].wheel(PURE[0], f"{version}.0", requires=["absent"])
            compare("failing takes", summary("failing", [three_scans(folder, config) for _ in range(ROUNDS)]), usual)
    if "long" in parts:
        with FileHost() as host:
            config = Scanning(folder).configure(publish(host, 600).watch)
            compare(
                "600 nights take", summary("600 nights", [three_scans(folder, config) for _ in range(ROUNDS)]), usual
            )
    if "help" in parts:
        print(f"--help: {sorted(run([*MONITOR, '--help']) for _ in range(9))[4]}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["uv", "failing", "long", "help"], Path(scratch))
