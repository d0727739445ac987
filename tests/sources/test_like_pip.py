"""Random small indexes, resolved here and by the real pip: the same files, or the same failure."""

import json
import os
import subprocess
import sys

from monitor.config.watch import Watch
from tests.sources.random_indexes import INDEXES, random_watch, resolved
from tests.support.index import Index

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


def files_chosen(watches, tmp_path):
    """The addresses that the monitor and pip choose, for each watch whose command succeeds."""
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
    return ours, theirs


def test_the_same_files_as_pip(host, tmp_path):
    watches = {seed: random_watch(host, seed, "pip") for seed in range(INDEXES)}
    ours, theirs = files_chosen(watches, tmp_path)
    assert {seed: (ours.get(seed), theirs.get(seed)) for seed in watches if ours.get(seed) != theirs.get(seed)} == {}
    assert len(watches) / 2 < len(theirs) < len(watches), "some commands must resolve, and some must not"


def test_a_url_that_cannot_be_installed_stops_pip_though_an_older_build_would_do(host, tmp_path):
    private, watches = Index(host, "/private"), {}
    urls = {
        "sound": host.url + private.wheel("sdk", "1.0"),
        "misnamed": host.url + private.wheel("other", "1.0"),
        "foreign": host.url + private.wheel("sdk", "1.0", "py3-none-win_amd64"),
        "dead": f"{host.url}/gone/sdk-1.0-py3-none-any.whl",
        "local": (tmp_path / "gone").as_uri(),
    }
    for name, url in urls.items():
        index = Index(host, f"/{name}")
        index.wheel("engine", "1.0")
        index.wheel("engine", "2.0", requires=[f"sdk @ {url}"])
        watches[name] = Watch(name=name, kind="pip", index=index.url, extra_indexes=[index.url], install=["engine"])
    ours, theirs = files_chosen(watches, tmp_path)
    assert ours == theirs
    assert list(ours) == ["sound"]
