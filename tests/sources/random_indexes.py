"""Random small indexes, for holding the resolvers against the real installers."""

import os
import random
import sys
from datetime import UTC, datetime

from checks.model.cell import Cell
from checks.model.evidence import BadFile
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit
from tests.support.index import Index

INDEXES = int(os.environ.get("DIFFERENTIAL_INDEXES", "40"))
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


def random_requirement(rng, name):
    version = rng.choice(VERSIONS).partition("+")[0]
    specifier = rng.choice(
        ["", "", "", f"=={version}", f">={version}", f"<{version}", f"!={version}", "==1.*", "~=1.0"]
    )
    return name + rng.choice(["", "", "", "[more]"]) + specifier


def random_watch(host, seed, installer, strategy="first-index"):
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
            for tag in dict.fromkeys(rng.choices(TAGS, k=rng.randint(1, 2))):
                link = {"yanked": rng.random() < 0.08, "python": rng.choice([None] * 12 + [">=4", ">=3"])}
                stops_at_extra = installer == "uv" and strategy == "first-index"
                index = indexes[rng.random() < (0.02 if stops_at_extra else 0.2)]
                index.wheel(name, version, tag, needs, fields=fields, sidecar=rng.random() < 0.8, **link)
    install = [
        random_requirement(rng, name) if rng.random() < 0.3 else name
        for name in rng.sample(NAMES[:4], rng.randint(1, 3))
    ]
    return Watch(
        name="random",
        kind="pip",
        installer=installer,
        index_strategy=strategy,
        index=indexes[0].url,
        extra_indexes=[indexes[1].url],
        install=install,
        pre=rng.random() < 0.5,
    )


def tangled_watch(host, seed, installer):
    """Sound files whose requirements often conflict and run in circles, so that the order of choices decides."""
    rng, index = random.Random(seed), Index(host, f"/{seed}/tangled")
    for name in NAMES:
        for version in range(1, rng.randint(3, 9)):
            others = rng.sample([other for other in NAMES if other != name], rng.randint(0, 3))
            needs = [
                other + rng.choice(["", f"{rng.choice(['==', '<', '<', '>='])}{rng.randint(1, 5)}"]) for other in others
            ]
            index.wheel(name, str(version), requires=needs)
    return Watch(name="tangled", kind="pip", installer=installer, index=index.url, install=rng.sample(NAMES, 3))


def resolved(watch, cache_folder):
    """The files that the monitor says the command installs; None if it says that the command fails."""
    with open_source(Visit(Cache(cache_folder), Config(), watch, datetime.now(UTC))) as source:
        try:
            install = source.resolve(Cell("default", "linux-x86_64", PYTHON))
        except BadFile:
            return None
        return install and list(install.builds.values())
