"""How often `files-lost` warns on consecutive builds of real nightlies: python -m benchmarks.lost_files [PROJECT…]"""

import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

from benchmarks.listing import listed_files
from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.store import CacheStore
from monitor.binaries.tracer import Tracer
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http

PROJECTS = [
    "tf-nightly", "keras-nightly", "keras-hub-nightly", "tb-nightly", "tfp-nightly", "pyg-nightly",
    "ai-edge-litert-nightly", "torchrl-nightly", "tensordict-nightly",
]  # fmt: skip
MOST_PAIRS = 25  # of one project


def last_builds(project):
    """One wheel of each version: a pure one, or that for Python 3.12 on Linux x86-64."""
    files = {}
    for file in listed_files(project):
        name, url = file["filename"], file["url"]
        if name.endswith("-any.whl") or ("-cp312-" in name and "linux" in name and name.endswith("x86_64.whl")):
            version = name.split("-")[1]
            files[Version(version)] = PackageFile(project, version, name, url, url, file["size"])
    return [files[version] for version in sorted(files)][-MOST_PAIRS - 1 :]


def main(projects):
    pairs = warned = 0
    with TemporaryDirectory() as scratch, Http(cache := Cache(Path(scratch))) as http:
        reader = MemberReader(Packages(http), store := CacheStore(cache))
        tracer = Tracer(reader, store)
        for project in projects:
            builds = list(pairwise(last_builds(project)))
            for before, after in builds:
                assert not (reader.members(before).problem or reader.members(after).problem)
                if losses := tracer.losses(before, after):
                    warned += 1
                    print(f"  {after.file}: {'; '.join(loss.evidence for loss in losses[:3])}")
            pairs += len(builds)
            print(f"{project}: {len(builds)} pairs", flush=True)
    print(f"{warned} of {pairs} pairs get a warning")


if __name__ == "__main__":
    main(sys.argv[1:] or PROJECTS)
