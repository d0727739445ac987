"""Random small indexes, resolved here and by the real pip: the same files, or the same failure."""

import json
import os
import random
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from checks.model.cell import Cell
from checks.model.memory import Memory
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.sources.opening import ReadingOptions, open_source
from tests.support.index import Index

WORLDS = int(os.environ.get("DIFFERENTIAL_WORLDS", "60"))
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"  # pip evaluates markers for its own interpreter
ABI = f"cp{PYTHON.replace('.', '')}"
NAMES = ("ant", "bee", "cat", "dog", "eel", "fox")
VERSIONS = ("1.0", "1.1", "2.0", "2.0+cpu", "2.1rc1", "3.0.dev20260101", "3.0")
TAGS = ("py3-none-any",) * 5 + (
    f"{ABI}-{ABI}-manylinux_2_28_x86_64",
    "cp39-abi3-manylinux_2_28_x86_64",
    f"2-{ABI}-none-any",
    f"{ABI}-{ABI}-win_amd64",
    f"{ABI}-{ABI}t-manylinux_2_28_x86_64",
)

# One process runs pip for every world, since starting it is most of its time.
PIP = """
import json, sys
from pip._internal.cli.main import main
for line in sys.stdin:
    main(json.loads(line))
"""


def random_requirement(rng, name):
    version = rng.choice(VERSIONS).partition("+")[0]
    specifier = rng.choice(
        ["", "", "", f"=={version}", f">={version}", f"<{version}", f"!={version}", "==1.*", "~=1.0"]
    )
    return name + rng.choice(["", "", "", "[more]"]) + specifier


def random_world(host, seed):
    rng = random.Random(seed)
    indexes = [Index(host, f"/{seed}/{part}", as_json=rng.random() < 0.3) for part in ("own", "extra")]
    for position, name in enumerate(NAMES):
        for version in rng.sample(VERSIONS, rng.randint(3, 6)):
            others = NAMES[position + 1 :] if rng.random() < 0.9 else NAMES[:position]
            markers = ["", "", "", "; extra == 'more'", "; python_version < '3'", "; python_version >= '3'"]
            needs = [
                random_requirement(rng, other) + rng.choice(markers)
                for other in rng.sample(others, min(len(others), rng.randint(0, 3)))
            ]
            fields = rng.choice([{}] * 20 + [{"Version": "0.1"}, {"Requires-Python": "<3"}])
            for tag in set(rng.choices(TAGS, k=rng.randint(1, 2))):
                link = {"yanked": rng.random() < 0.08, "python": rng.choice([None] * 12 + [">=4", ">=3"])}
                index = indexes[rng.random() < 0.2]
                index.wheel(name, version, tag, needs, fields=fields, sidecar=rng.random() < 0.8, **link)
    install = [
        random_requirement(rng, name) if rng.random() < 0.3 else name
        for name in rng.sample(NAMES[:4], rng.randint(1, 3))
    ]
    return Watch(
        name="random",
        kind="pip",
        index=indexes[0].url,
        extra_indexes=[indexes[1].url],
        install=install,
        pre=rng.random() < 0.5,
    )


def pip_arguments(watch, report):
    sources = ["--index-url", watch.index, "--extra-index-url", *watch.extra_indexes]
    machine = ["--platform=manylinux_2_28_x86_64", "--only-binary=:all:", f"--target={report.with_suffix('')}"]
    options = ["--isolated", "--dry-run", "-qqq", "--no-cache-dir", "--disable-pip-version-check", f"--report={report}"]
    return ["install", *options, *sources, *machine, *["--pre"] * watch.pre, *watch.install]


@pytest.mark.parametrize("half", [0, 1])
def test_the_same_files_as_pip(host, tmp_path, half):
    watches = {seed: random_world(host, seed) for seed in range(half, WORLDS, 2)}
    lines = "\n".join(json.dumps(pip_arguments(watch, tmp_path / f"{seed}.json")) for seed, watch in watches.items())
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull}
    subprocess.run(
        [sys.executable, "-c", PIP], input=lines, text=True, env=environment, check=True, capture_output=True
    )

    ours, theirs = {}, {}
    for seed, watch in watches.items():
        report = tmp_path / f"{seed}.json"
        if report.exists():
            theirs[seed] = {each["download_info"]["url"] for each in json.loads(report.read_text())["install"]}
        with open_source(
            Cache(tmp_path / "cache"), watch, datetime.now(UTC), False, Memory(), ReadingOptions()
        ) as source:
            if install := source.resolve(Cell("default", "linux-x86_64", PYTHON)):
                ours[seed] = {build.url for build in install.builds.values()}
    assert {seed: (ours.get(seed), theirs.get(seed)) for seed in watches if ours.get(seed) != theirs.get(seed)} == {}
    assert len(watches) / 2 < len(theirs) < len(watches), "some worlds must resolve, and some must not"
