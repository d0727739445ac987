"""Requests of a first scan when a fault has lasted for months, beside pip's: python -m benchmarks.long_fault

The channel has the shape of torchrl-nightly, whose macOS wheels went on after torch had left Intel Macs. With a
project's name and a time, that project is scanned on your default index instead.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import MONITOR, run, scan
from tests.support.host import FileHost
from tests.support.index import Index
from tests.support.nightlies import day
from tests.support.scanning import Scanning

NIGHTS, PYTHONS = 120, ("310", "311", "312", "313", "314")
PLATFORMS = ("manylinux_2_28_x86_64", "win_amd64", "macosx_10_15_universal2")


def publish(host):
    """No metadata files, as on many mirrors. Only the oldest night accepts the last `tensors` for Intel Macs."""
    index = Index(host, as_json=True)
    for days_ago in range(NIGHTS):
        version, listed = f"{day(days_ago):%Y.%-m.%-d}", {"sidecar": False, "sha256": True, "sized": True}
        listed["uploaded"] = f"{day(days_ago)}T06:00:00Z"
        needs = ["tensors" if days_ago == NIGHTS - 1 else "tensors>=2"]
        index.wheel("dicts", version, requires=needs, **listed)
        for python in PYTHONS:
            for platform in PLATFORMS:
                index.wheel("agents", version, f"cp{python}-cp{python}-{platform}", ["dicts", *needs], **listed)
    index.wheel("tensors", "1.0", "py3-none-macosx_10_9_x86_64")
    for platform in (*PLATFORMS[:2], "macosx_11_0_arm64"):
        index.wheel("tensors", "2.0", f"py3-none-{platform}")
    return {"kind": "pip", "index": index.url, "install": ["agents"], "ready_by": "08:00"}


def with_pip(watch, folder):
    """Resolve the five cells that have the fault."""
    for python in PYTHONS:
        machine = ["--platform=macosx_14_0_x86_64", f"--python-version={python}", "--only-binary=:all:"]
        options = ["--isolated", "--dry-run", "-q", f"--cache-dir={folder}/pip", f"--target={folder}/target"]
        command = [sys.executable, "-m", "pip", "install", *options, *machine, "-i", watch["index"], "agents"]
        subprocess.run(command, check=True, env={"PIP_CONFIG_FILE": os.devnull})


def describe(done):
    report = done.report
    causes = ", ".join(f"{finding['check']} since {finding['since']}" for finding in report["findings"])
    return f"{len(report['cells'])} cells, {report['requests']} requests, {done}; {causes}"


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, FileHost() as server:
        scanning = Scanning(Path(scratch))
        if sys.argv[1:]:
            project, now = sys.argv[1:]
            config = scanning.configure({"kind": "pip", "index": "pypi", "install": [project]})
            print("scan:", describe(run([*MONITOR, "scan", "--config", config, "--now", now, "--format", "json"])))
        else:
            watch = publish(server)
            print("scan:", describe(scan(scanning.configure(watch))))
            server.seen.clear()
            with_pip(watch, scratch)
            print(f"pip, for the {len(PYTHONS)} cells with the fault: {len(server.seen)} requests")
