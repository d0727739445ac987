"""What a source distribution requires, by its `PKG-INFO`. It is read, never built."""

import bz2
import gzip
import hashlib
import lzma
from collections.abc import Callable
from io import BufferedIOBase
from typing import IO, Any, cast

from checks.model.build import Build
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import LocalContent, temporary_file
from monitor.binaries.packages.tar import tar_members
from monitor.binaries.packages.zip import Zip, corruption_as_damage
from monitor.fetch.hosts import Host
from monitor.fetch.ranges import TooLarge, download
from monitor.sources.files import Files, version_of
from monitor.sources.pip.builds import is_web_address
from monitor.text import redact

COSTLY_TO_UNPACK = 16 << 20

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def pkg_info(files: Files, build: Build) -> bytes:
    """Fetch the fields of PKG-INFO, unless the archive is known by a verified hash, or else by its ETag and size.

    Past a limit it counts as an archive with none, since an installer would still take it. Raises BadFile and Unknown.
    """
    if (build.size or 0) > limits.SDIST or not is_web_address(build.url):
        return b""
    cache, version = files.http.cache, build.digest or version_of(files.probe(build).result())
    if version and (known := cache.get(_key(build, version))) is not None:
        return known
    algorithm = (build.digest or "").partition("=")[0]
    with files.as_faults(build), cache.disk_errors(), temporary_file(cache, limits.SDIST) as file:
        try:
            version = version_of(download(files.http, build.url, file.write, limit=limits.SDIST))
            file.seek(0)
            if algorithm:
                version = f"{algorithm}={hashlib.file_digest(cast(BufferedIOBase, file), algorithm).hexdigest()}"
            headers = _extract(file, files.http.host_of(build.url), build.url)
        except TooLarge:
            return b""
        except PastLimit:
            headers = b""
        except InvalidArchive:
            files.require_listed_bytes(build)
            return b""
    headers = headers.replace(b"\r\n", b"\n").partition(b"\n\n")[0]
    headers = headers if len(headers) <= limits.FIELDS else b""
    if version:
        cache.put(_key(build, version), headers)
    return headers


def _extract(file: IO[bytes], host: Host, url: str) -> bytes:
    """Extract the top folder's PKG-INFO. A host whose archives are costly and have none is soon left alone."""
    file.seek(0)
    magic, unpacked = file.read(2), 0
    file.seek(0)
    if magic == b"PK":
        archive = Zip(LocalContent(file))
        return next((archive.read(entry) for entry in archive.entries if _is_pkg_info(entry.name)), b"")
    try:
        with corruption_as_damage():
            stream = _UNPACKERS[magic](file) if magic in _UNPACKERS else file
            for member, content in tar_members(stream, limits.SDIST_UNPACKED):
                if content and _is_pkg_info(member.name):
                    unpacked = 0
                    return content.read(limits.FIELDS + 1)
                host.admit(url, unpacked := member.offset_data + member.size)
    finally:
        if unpacked > COSTLY_TO_UNPACK:
            host.wasted.add(url)
    return b""


def _key(build: Build, version: str) -> str:
    return f"PKG-INFO/2 {redact(build.url)} {version}"


def _is_pkg_info(path: str) -> bool:
    return path.removeprefix("./").split("/")[1:] == ["PKG-INFO"]
