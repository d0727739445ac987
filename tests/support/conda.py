"""Conda channels on a FileHost."""

import hashlib
import json
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import msgpack

from monitor.compat import zstd


class Channel:
    def __init__(self, host, name, compressed=False, sharded=False):
        self.sharded = sharded
        self.host, self.root, self.compressed = host, f"/{name}", compressed
        self.url = host.url + self.root
        self.subdirs = {"noarch": {}}
        self._publish("noarch")

    def package(self, name, version, build="0", depends=(), *, subdir="linux-64", built="2020-01-01", **fields):
        stamp = datetime.fromisoformat(built).replace(tzinfo=UTC).timestamp() * 1000
        record = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir, "size": 7}
        file = f"{name}-{version}-{build}.conda"
        self.subdirs.setdefault(subdir, {})[file] = record | {
            "depends": list(depends),
            "timestamp": int(stamp),
            **fields,
        }
        self.host.files[f"{self.root}/{subdir}/{file}"] = b"package"
        self._publish(subdir)

    def remove(self, glob):
        for subdir, records in self.subdirs.items():
            self.subdirs[subdir] = {file: record for file, record in records.items() if not fnmatchcase(file, glob)}
            self._publish(subdir)

    def _publish(self, subdir):
        def repodata():
            content = json.dumps({"info": {"subdir": subdir}, "packages.conda": self.subdirs[subdir]}).encode()
            return zstd.compress(content) if self.compressed else content

        self.host.files[f"{self.root}/{subdir}/repodata.json{'.zst' * self.compressed}"] = repodata
        if self.sharded:
            folder = f"{self.root}/{subdir}"
            self.host.files[f"{folder}/repodata_shards.msgpack.zst"] = lambda: write_shards(
                self.host.files, folder, {"packages.conda": self.subdirs[subdir]}
            )


def write_shards(files, folder, repodata):
    """Put a shard for each name of `repodata` among a host's files, and return the index of them."""
    shards, hashes = {}, {}
    for section in ("packages", "packages.conda"):
        for file, record in repodata.get(section, {}).items():
            digests = {key: bytes.fromhex(record[key]) for key in ("sha256", "md5") if record.get(key)}
            shards.setdefault(record["name"], {"packages": {}, "packages.conda": {}})[section][file] = record | digests
    for name, shard in shards.items():
        content = zstd.compress(msgpack.packb(shard))
        hashes[name] = hashlib.sha256(content).digest()
        files[f"{folder}/shards/{hashes[name].hex()}.msgpack.zst"] = content
    info = {"subdir": folder.rpartition("/")[2], "base_url": "", "shards_base_url": "./shards/"}
    return zstd.compress(msgpack.packb({"version": 1, "info": info, "shards": hashes}))
