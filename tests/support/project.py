"""One project, acme, with real code that this machine can install; and the commands, run in the test's process."""

import hashlib
import io
import json
import signal
import sys
import zipfile
from typing import NamedTuple

from monitor.cli.app import run
from monitor.compat import zstd
from monitor.machine import local_platform, local_python
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.libraries import tar
from tests.support.nightlies import day, night

CELL = f"default/{local_platform()}/{local_python()}"


def version(days_ago=0):
    return f"1.0.dev{night(days_ago)}"


def encoded(members):
    return {path: content.encode() if isinstance(content, str) else content for path, content in members.items()}


class PipProject:
    def __init__(self, host, **watch):
        self.index = Index(host)
        self.watch = {"kind": "pip", "index": self.index.url, "install": ["acme"], "ready_by": "15:00", **watch}

    def publish(self, days_ago, members=None, requires=(), name="acme", **options):
        members = {f"{name}/__init__.py": "", **(members or {})}
        return self.dependency(name, version(days_ago), days_ago, members, requires, **options)

    def dependency(self, name, version, days_ago=400, members=None, requires=(), tag="py3-none-any", **options):
        members, uploaded = encoded(members or {f"{name}.py": ""}), f"{day(days_ago)}T09:00:00Z"
        return self.index.wheel(name, version, tag, requires, members=members, uploaded=uploaded, **options)


class CondaProject:
    """Its packages hold no Python, so that the channel needs no interpreter."""

    def __init__(self, host):
        self.host, self.channel = host, Channel(host, "nightly")
        self.watch = {"kind": "conda", "channels": [self.channel.url], "install": ["acme"], "pythons": ["any"]}

    def publish(self, days_ago, members=None, depends=(), build="0"):
        self.dependency("acme", version(days_ago), days_ago, members, depends, build)

    def dependency(self, name, version, days_ago=400, members=None, depends=(), build="0"):
        file = f"{name}-{version}-{build}.conda"
        content = conda_file(file, members or {f"share/{name}": version}, depends)
        listed = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        self.channel.package(name, version, build, depends, built=str(day(days_ago)), **listed)
        self.host.files[f"{self.channel.root}/linux-64/{file}"] = content


def conda_file(file, members, depends=()):
    """Make a `.conda` file that conda itself would install."""
    stem, members = file.removesuffix(".conda"), encoded(members)
    record = dict(zip(("name", "version", "build"), stem.rsplit("-", 2), strict=True))
    record |= {"build_number": 0, "subdir": "linux-64", "depends": list(depends)}
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for path, data in members.items()
    ]
    info = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"pkg-{stem}.tar.zst", zstd.compress(tar(members)))
        archive.writestr(f"info-{stem}.tar.zst", zstd.compress(tar(encoded(info))))
    return content.getvalue()


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Commands:
    """Call it with a watch, or None for no configuration, and the command's words. `--now` is tonight."""

    def __init__(self, scan, monkeypatch, capfd):
        self._scan, self._monkeypatch, self._capfd = scan, monkeypatch, capfd
        self.folder = scan.folder
        monkeypatch.chdir(scan.folder)
        monkeypatch.setenv("COLUMNS", "120")

    def __call__(self, watch, command, *words, more=""):
        if watch:
            self._scan.configure(watch, more)
        now = [] if command in ("export", "history") else ["--now", f"{day()}T20:00Z"]
        self._monkeypatch.setattr(sys, "argv", ["nightly-monitor", command, *now, *map(str, words)])
        self._capfd.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        try:
            return Ran(run(), *self._capfd.readouterr())
        finally:
            signal.signal(signal.SIGTERM, handler)
