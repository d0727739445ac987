"""Resolutions of made-up wheels and conda packages on a FileHost."""

import hashlib
import io
import json
import tarfile
from urllib.parse import quote

from checks.model.build import Resolution, ResolvedFile
from checks.model.cell import Cell
from monitor.machine import local_platform, local_python
from tests.support.index import make_wheel, wheel_name

CELL = Cell("default", local_platform(), local_python())


def encoded(members):
    return {path: content.encode() if isinstance(content, str) else content for path, content in members.items()}


def served(host, name, version, file, content):
    host.files[f"/{file}"] = content
    digest = f"sha256={hashlib.sha256(content).hexdigest()}"
    return ResolvedFile(name, version, file, f"{host.url}/{quote(file)}", digest, len(content), False, ())


def wheel(host, name, members, version="1.0"):
    return served(host, name, version, wheel_name(name, version), make_wheel(name, version, members=encoded(members)))


def conda_package(host, name, members, version="1.0", **index):
    members = encoded(members)
    paths = [{"_path": path, "path_type": "hardlink", "size_in_bytes": len(data)} for path, data in members.items()]
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch", **index}
    info = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for path, content in (encoded(info) | members).items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return served(host, name, version, f"{name}-{version}-0.tar.bz2", buffer.getvalue())


def resolution(*files, kind="pip", cell=CELL):
    """The first file is the tracked one."""
    return Resolution(kind, cell, (files[0].name,), tuple(sorted(files)))
