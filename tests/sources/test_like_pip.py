"""Random small indexes, resolved here and by the real pip: the same files, or the same failure."""

import json
import os
import subprocess
import sys

import pytest

from tests.sources.random_indexes import INDEXES, random_watch, resolved

# One process runs pip for every index, since starting it is most of its time.
PIP = """
import json, sys
from pip._internal.cli.main import main
for line in sys.stdin:
    main(json.loads(line))
"""


def pip_arguments(watch, report):
    sources = ["--index-url", watch.index, "--extra-index-url", *watch.extra_indexes]
    machine = ["--platform=manylinux_2_28_x86_64", "--only-binary=:all:", f"--target={report.with_suffix('')}"]
    options = ["--isolated", "--dry-run", "-qqq", "--no-cache-dir", "--disable-pip-version-check", f"--report={report}"]
    return ["install", *options, *sources, *machine, *["--pre"] * watch.pre, *watch.install]


@pytest.mark.parametrize("half", [0, 1])
def test_the_same_files_as_pip(host, tmp_path, half):
    watches = {seed: random_watch(host, seed, "pip") for seed in range(half, INDEXES, 2)}
    lines = "\n".join(json.dumps(pip_arguments(watch, tmp_path / f"{seed}.json")) for seed, watch in watches.items())
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull}
    subprocess.run(
        [sys.executable, "-c", PIP], input=lines, text=True, env=environment, check=True, capture_output=True
    )

    ours, theirs = {}, {}
    for seed, watch in watches.items():
        report = tmp_path / f"{seed}.json"
        if report.exists():
            theirs[seed] = {file["download_info"]["url"] for file in json.loads(report.read_text())["install"]}
        if builds := resolved(watch, tmp_path / "cache"):
            ours[seed] = {build.url for build in builds}
    assert {seed: (ours.get(seed), theirs.get(seed)) for seed in watches if ours.get(seed) != theirs.get(seed)} == {}
    assert len(watches) / 2 < len(theirs) < len(watches), "some commands must resolve, and some must not"
