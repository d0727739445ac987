"""Channels with sharded repodata."""

import asyncio

import pytest
from rattler.index import index_fs

from tests.sources.test_conda import CondaNightlies
from tests.support.libraries import conda_package
from tests.support.nightlies import night


@pytest.fixture
def channel(host):
    channel = CondaNightlies(host, sharded=True)
    channel.base.package("unrelated", "1.0")
    channel.base.package("library", "2.0", depends=["deeper[version='>=1']"], sha256="ab" * 32)
    channel.base.package("deeper", "1.0", subdir="noarch")
    channel.build(0, "cuda128", ["library >=2"])
    return channel


def shards_asked(host):
    return [request for request in host.seen if "/shards/" in request.path]


def test_only_the_shards_that_an_install_can_reach_are_fetched_and_only_once(host, channel, scan):
    result = scan(channel.watch, at="19:00")
    assert result.is_quiet()
    library = next(file for file in result.cells["cu128/linux-x86_64/any"].resolution.files if file.name == "library")
    assert (library.url, library.digest) == (f"{channel.base.url}/linux-64/library-2.0-0.conda", "sha256=" + "ab" * 32)
    assert result.gets("cu128/linux-x86_64/any", "deeper") == "1.0"
    assert len(shards_asked(host)) == len(["python", "toolkit", "library", "deeper"])
    assert not [request for request in host.seen if request.path.startswith("/base/") and ".json" in request.path]
    host.seen.clear()
    channel.base.remove("deeper*")
    assert scan(channel.watch).causes == [("unresolvable-pin", "deeper")]
    assert not shards_asked(host)


@pytest.mark.parametrize("fault", [404, lambda request: request.send(200, b"<html>Busy</html>")])
def test_a_shard_that_cannot_be_had_is_unknown(host, channel, scan, fault):
    host.faults["*/shards/*"] = fault
    assert scan(channel.watch, at="19:00").causes == [("source-unreachable", None)]
    host.faults.clear()
    assert scan(channel.watch).is_quiet()


@pytest.mark.parametrize("fault", [401, lambda request: request.send(200, b"<html>No such file</html>")])
def test_without_a_usable_index_of_shards_the_whole_repodata_serves(host, channel, scan, fault):
    host.faults["*/repodata_shards.msgpack.zst"] = fault
    assert scan(channel.watch).is_quiet()


def test_shards_as_rattler_writes_them(host, scan, tmp_path):
    folder = tmp_path / "channel"
    (folder / "linux-64").mkdir(parents=True)
    for file, depends in [(f"engine-1.0.dev{night()}-0.conda", ["library"]), ("library-2.0-0.tar.bz2", [])]:
        (folder / "linux-64" / file).write_bytes(conda_package(file, {"data": b""}, depends, build_number=0))
    asyncio.run(index_fs(folder, write_shards=True))
    files = (path for path in folder.rglob("*") if path.is_file() and ".json" not in path.name)
    host.files.update({f"/{path.relative_to(tmp_path).as_posix()}": path.read_bytes() for path in files})
    result = scan({"kind": "conda", "channels": [f"{host.url}/channel"], "install": ["engine"]})
    assert result.is_quiet()
    assert result.cells["default/linux-x86_64/any"].gets["library"].file == "library-2.0-0.tar.bz2"
