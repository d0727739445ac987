"""What a source distribution requires, by its `PKG-INFO`. It is read, never built."""

import bz2
import gzip
import hashlib
import lzma
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from checks.model.build import Build
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import LocalContent, temporary_file
from monitor.binaries.packages.zip import Zip, corruption_as_damage
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.fetch.ranges import FileNotServed, TooLarge, download
from monitor.sources.files import Files, unreachable, version_of
from monitor.sources.pip.builds import is_web_address
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.metadata import Metadata
from monitor.text import redact

COSTLY_TO_UNPACK = 16 << 20

_UNRELIABLE_VERSIONS = ("", "1.0", "1.1", "1.2", "2.0", "2.1")  # PEP 643 made PKG-INFO binding from 2.2 on
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


class PkgInfo(NamedTuple):
    metadata: Metadata
    complete: bool  # building the archive can add no requirement


class SdistReader:
    def __init__(self, http: Http, once: Once, files: Files, installer: Installer) -> None:
        self._http, self._once, self._files, self._installer = http, once, files, installer

    def read(self, build: Build) -> PkgInfo:
        """Read a source distribution's metadata, which is empty if it has none. Raises BadFile and Unknown."""
        return self._once.here(("pkg-info", build.url), self._read, build)

    def _read(self, build: Build) -> PkgInfo:
        try:
            headers = self._fetch(build) if is_web_address(build.url) else b""
        except ErrorPage:
            raise self._files.error_page_fault(build) from None
        except FileNotServed as gone:
            raise unreachable(build, build.url, gone.status) from None
        metadata = Metadata(headers, self._installer)
        dynamic = {name.strip().lower() for name in metadata.fields.get("dynamic", ())}
        binding = metadata.fields.get("metadata_version", "").strip() not in _UNRELIABLE_VERSIONS
        return PkgInfo(metadata, binding and metadata.usable and not dynamic & {"requires-dist", "provides-extra"})

    def _fetch(self, build: Build) -> bytes:
        """Fetch the headers of PKG-INFO, unless the archive is known by a verified hash, or else its ETag and size.

        Past a limit it counts as an archive with none, since an installer would still take it.
        """
        if (build.size or 0) > limits.SDIST:
            return b""
        cache = self._http.cache
        if build.digest and (known := cache.get(_key(build, build.digest))) is not None:
            return known
        if not build.digest:
            version = version_of(self._files.probe(build).result())
            if version and (known := cache.get(_key(build, version))) is not None:
                return known
        digest = hashlib.new(algorithm := (build.digest or "sha256").partition("=")[0])

        def write(data: bytes) -> None:
            file.write(data)
            digest.update(data)

        with cache.disk_errors(), temporary_file(cache, limits.SDIST) as file:
            try:
                probe = download(self._http, build.url, write, limit=limits.SDIST)
                version = f"{algorithm}={digest.hexdigest()}" if build.digest else version_of(probe)
                headers = self._pkg_info(file, build.url).replace(b"\r\n", b"\n").partition(b"\n\n")[0]
            except TooLarge:
                return b""
            except PastLimit:
                headers = b""
            except InvalidArchive:
                self._files.require_listed_bytes(build)
                return b""
        headers = headers if len(headers) <= limits.FIELDS else b""
        if version:
            cache.put(_key(build, version), headers)
        return headers

    def _pkg_info(self, file: IO[bytes], url: str) -> bytes:
        """Extract the top folder's PKG-INFO. A host whose archives are costly and have none is soon left alone."""
        from monitor.binaries.packages.tar import tar_members

        file.seek(0)
        magic, host = file.read(2), self._http.host_of(url)
        file.seek(0)
        if magic == b"PK":
            archive = Zip(LocalContent(file))
            return next((archive.read(entry) for entry in archive.entries if _is_pkg_info(entry.name)), b"")
        unpacked = 0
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
