"""Conda channels on a FileHost."""

import json
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from monitor.compat import zstd


class Channel:
    def __init__(self, host, name, compressed=False):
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
