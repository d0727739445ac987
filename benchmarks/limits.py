"""Scans of 16 cells that meet input past a limit: python -m benchmarks.limits [NAME]...

Each should end within 10 s and 1 GB. A scan that takes 20 s of CPU or 2.5 GB is killed.
"""

import bz2
import gzip
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgpack

from benchmarks.measure import MONITOR, scan
from monitor.compat import zstd
from tests.sources.test_conda import CondaNightlies
from tests.support.host import FileHost
from tests.support.index import make_wheel, zip_of_many_members
from tests.support.nightlies import ARM, LINUX, Nightlies
from tests.support.scanning import Scanning

CAPPED = ["bash", "-c", 'ulimit -t 20 -d 2500000; exec "$@"', "-", *MONITOR]
NAMES = [f"needed{number}" for number in range(40)]
CASES = {}


def case(function):
    CASES[function.__name__] = function


def needing_all(host):
    """A channel whose newest night requires each of NAMES."""
    channel = Nightlies(host, {"cpu": [LINUX, ARM]}, [f"3.{minor}" for minor in range(8, 16)], nights=2)
    channel.build("cpu", requires=NAMES)
    return channel


def pages(host, body, headers=None):
    answer = gzip.compress(body, 1), {"Content-Type": "text/html", "Content-Encoding": "gzip", **(headers or {})}
    host.faults["*/needed*/"] = lambda request: request.send(200, *answer)
    return needing_all(host).watch


def files(host, suffix, content):
    channel = needing_all(host)
    for name in NAMES:
        channel["cpu"].add(name, f"{name}-1.0{suffix}", content)
    return channel.watch


def metadata(host, fields):
    channel = needing_all(host)
    for name in NAMES:
        text = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{fields(name)}".encode()
        channel["cpu"].add(name, f"{name}-1.0-py3-none-any.whl", make_wheel(name, "1.0"), text)
    return channel.watch


def repodata(host, name, content):
    channel = CondaNightlies(host)
    channels = [f"{host.url}/more{number}" for number in range(4)]
    host.faults[f"/more?/*/{name}"] = lambda request: request.send(200, content)
    host.faults["/more?/*/repodata.json"] = lambda request: request.send(200, b"{}")
    return channel.watch | {"channels": [*channel.watch["channels"], *channels]}


@case
def oversized_pages(host):
    return pages(host, bytes(200 << 20))


@case
def pages_just_within_the_size(host):
    return pages(host, b"<html>" + b"x " * (30 << 20))


@case
def stray_end_tags(host):
    return pages(host, b"<html><body>" + b"<div>" * 50_000 + b"</p>" * 50_000)


@case
def many_links(host):
    return pages(host, b"".join(b'<a href="x-%d-py3-none-any.whl">x</a>' % number for number in range(150_000)))


@case
def many_json_values(host):
    return pages(host, json.dumps({"files": [{}] * 1_400_000}).encode(), {"Content-Type": "application/json"})


@case
def many_requirements(host):
    return metadata(host, lambda name: "".join(f"Requires-Dist: d{number}\n" for number in range(60_000)))


@case
def requirements_just_within_the_limit(host):
    return metadata(host, lambda name: "".join(f"Requires-Dist: {name}x{number}\n" for number in range(9_900)))


@case
def many_fields(host):
    return metadata(host, lambda name: "".join(f"X-{number}: y\n" for number in range(50_000)))


@case
def bzip2_metadata(host):
    channel, packed = needing_all(host), bz2.compress(bytes(45 << 20))
    for name in NAMES:
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            archive.writestr(f"{name}-1.0.dist-info/METADATA", packed)
            archive.filelist[0].compress_type = zipfile.ZIP_BZIP2
        channel["cpu"].add(name, f"{name}-1.0-py3-none-any.whl", data.getvalue())
    return channel.watch


@case
def wheels_of_many_members(host):
    return files(host, "-py3-none-any.whl", zip_of_many_members(1_300_000))


@case
def zipped_sources_of_many_members(host):
    return files(host, ".zip", zip_of_many_members(650_000))


@case
def sources_of_many_members(host):
    return files(host, ".tar.gz", gzip.compress(tarfile.TarInfo("a/b").tobuf() * 100_000, 1))


@case
def sources_that_swell(host):
    member = tarfile.TarInfo("a/b")
    member.size = 250 << 20
    return files(host, ".tar.bz2", bz2.compress(member.tobuf()) + bz2.compress(bytes(10 << 20)) * 26)


@case
def repodata_that_swells(host):
    return repodata(host, "repodata.json.zst", zstd.compress(b" " * (64 << 20)) * 64)


@case
def repodata_just_within_the_size(host):
    return repodata(host, "repodata.json.zst", zstd.compress(b" " * (60 << 20)) * 16 + zstd.compress(b"{}"))


@case
def shard_indexes_that_swell(host):
    return repodata(host, "repodata_shards.msgpack.zst", zstd.compress(msgpack.packb([{}] * (30 << 20))))


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CASES:
        with TemporaryDirectory() as folder, FileHost() as server:
            done = scan(Scanning(Path(folder)).configure(CASES[chosen](server)), CAPPED)
            said = [[*finding["evidence"], ""][0] for finding in done.report["findings"]] if done.output else ["KILLED"]
            print(f"{chosen}: {done}; {[*said, 'no finding'][0][-110:]}", flush=True)
