"""Fetching metadata. A wheel's comes from its sidecar (PEP 658), else by ranges, else from the whole file.

A source distribution's is its `PKG-INFO`: it is read, never built.
"""

import bz2
import gzip
import hashlib
import json
import lzma
import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from io import BufferedIOBase
from typing import IO, Any, NamedTuple, cast

from checks.model.build import Build
from checks.model.evidence import BadFile, Defect, Probe, Unknown
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import LocalContent, RemoteContent, temporary_file
from monitor.binaries.packages.tar import tar_members
from monitor.binaries.packages.wheel import Wheel
from monitor.binaries.packages.zip import Zip, corruption_as_damage
from monitor.fetch.client import ABSENT, InvalidResponse, Response, as_probe, read_whole
from monitor.fetch.hosts import Host
from monitor.fetch.ranges import TooLarge, download
from monitor.sources.files import FINGERPRINTED, VERIFIED, Files, fingerprint, hash_mismatch, unreachable, version_of
from monitor.sources.overlay import local_path
from monitor.sources.pip.builds import is_web_address
from monitor.sources.pip.machines import Installer
from monitor.sources.pip.metadata import Metadata, flaw_in
from monitor.text import redact

TAIL = 192 << 10  # holds the directory and the METADATA of most wheels
COSTLY_TO_UNPACK = 16 << 20

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


class Fetched(NamedTuple):
    headers: bytes  # METADATA without its description
    size: int  # of the whole METADATA
    version: str | None  # of the file that it came from, where the host tells


def sidecar_url(build: Build) -> str:
    path, mark, query = build.url.partition("?")
    return f"{path}.metadata{mark}{query}"


class MetadataReader:
    """One scan's reading of metadata, through the cache. All methods but `start` may raise BadFile and Unknown."""

    def __init__(self, files: Files, installer: Installer) -> None:
        self._files, self._once, self._cache, self._installer = files, files.once, files.http.cache, installer
        self._cached, self.read, self.start = cache(self._from_cache), cache(self._read), cache(self._start)

    def _read(self, build: Build) -> tuple[Metadata, BadFile | None]:
        """Return the metadata, and how a wheel's contradicts its name."""
        once, installer = self._once, self._installer
        if build.sdist:
            return Metadata(once.here(("pkg-info", build.url), _from_sdist, self._files, build), installer), None
        headers = self._get(build).headers
        metadata = once.here(("fields", headers), Metadata, headers, installer)
        if metadata.is_past_limit:
            raise Unknown(build.file, f"has more than the limit of {limits.REQUIREMENTS:,} requirements and extras")
        return metadata, flaw_in(build, metadata, installer)

    def _start(self, build: Build) -> None:
        """Begin the request that reading a wheel will wait for."""
        if build.sdist:
            return
        if build.native.sidecar:
            self._start_by_hash(build)
        elif not (cached := self._cached(build)):
            self._start_alone(build)
        elif cached.version != VERIFIED and build.native.sidecar is None:
            self._files.start_version(build)
        elif cached.version != VERIFIED:
            self._files.probe_url(sidecar_url(build))

    def _get(self, build: Build) -> Fetched:
        """A wheel's listed hash says nothing of the ranges that were read, since a CDN may send an older upload."""
        if build.native.sidecar:
            with suppress(BadFile, Unknown):  # the fault may be a twin's
                return self._start_by_hash(build).result()
        elif (cached := self._cached(build)) and (cached.version == VERIFIED or cached.version == self._version(build)):
            return cached
        return self._start_alone(build).result()

    def require_sidecar(self, build: Build) -> None:
        """Ask whether a sidecar is there and alike, since its content may have come from the cache or from a twin."""
        probe = self._files.probe_url(sidecar_url(build)).result()
        if probe.absent:
            raise unreachable(build, sidecar_url(build), probe.status)
        if probe.size != self._get(build).size:
            self._start_alone(build).result()

    def _start_by_hash(self, build: Build) -> Future[Fetched]:
        """Start one request for all twins: most of a night's wheels share one METADATA."""
        return self._once.start(("metadata", build.native.sidecar), lambda: self._cached(build) or self._fetch(build))

    def _start_alone(self, build: Build) -> Future[Fetched]:
        return self._once.start(("metadata of", build), self._fetch, build)

    def _version(self, build: Build) -> str | None:
        if build.native.sidecar is None:
            return self._files.versions([build])[0]
        return version_of(self._files.probe_url(sidecar_url(build)).result())

    def _from_cache(self, build: Build) -> Fetched | None:
        head, _, headers = (self._cache.get(_cache_key(build)) or b"").partition(b"\n")
        return Fetched(headers, *json.loads(head)) if head else None

    def _fetch(self, build: Build) -> Fetched:
        def fetch() -> Fetched:
            fetched = (_from_wheel if build.native.sidecar is None else _from_sidecar)(self._files, build)
            if fetched.version:
                self._cache.put(_cache_key(build), json.dumps(fetched[1:]).encode() + b"\n" + fetched.headers)
            return fetched

        return self._once.here(("metadata request", build), fetch)


def _cache_key(build: Build) -> str:
    if build.native.sidecar:
        return f"METADATA/2 {build.native.sidecar}"
    return f"METADATA/2 of {redact(build.url if build.native.sidecar is None else sidecar_url(build))} {build.digest}"


def _from_sidecar(files: Files, build: Build) -> Fetched:
    listed, url = build.native.sidecar, sidecar_url(build)

    def read(answer: Response) -> tuple[Probe, bytes]:
        if answer.status in ABSENT:
            raise unreachable(build, url, answer.status)
        if answer.status != 200:
            raise InvalidResponse(f"HTTP {answer.status} to a request for the whole file")
        return as_probe(answer), read_whole(answer, limits.TEXT, "a metadata file", memory)

    with ExitStack() as memory:
        probe, content = files.http.request("GET", url, {"Accept-Encoding": "identity"}, read)
        is_metadata = re.search(rb"(?im)^(metadata-version|name):", content[:4096]) and content.lstrip()[:1] != b"<"
        algorithm = listed.partition("=")[0]
        if listed and (served := f"{algorithm}={hashlib.new(algorithm, content).hexdigest()}") != listed:
            if is_metadata and not _may_be_cut(content):
                raise hash_mismatch(build, url, listed, served)
            raise files.malformed_mismatch(build, url, listed, served)
        if not (listed or is_metadata):
            raise Unknown(redact(url), "is empty or not metadata; is it a login or error page?")
        files.answered(url, probe := replace(probe, size=len(content)))
        return _fetched(url, content, VERIFIED if listed else version_of(probe))


def _may_be_cut(content: bytes) -> bool:
    """Tell whether metadata ends inside a field, or before its version."""
    ends_in_field = not (content.endswith(b"\n") or b"\n\n" in content or b"\n\r\n" in content)
    return ends_in_field or not re.search(rb"(?im)^version:", content)


def _from_wheel(files: Files, build: Build) -> Fetched:
    try:
        if path := local_path(build):
            return _fetched(build.url, Wheel(build.name, LocalContent.at(path)).info("METADATA"), VERIFIED)
        with files.as_faults(build):
            remote = RemoteContent(files.http, build.url, build.size, tail=TAIL, limit=limits.WHOLE_FOR_METADATA)
            content = Wheel(build.name, remote).info("METADATA")
            files.answered(build.url, remote.probe)
            return _fetched(build.url, content, _version_read(files, build, remote))
    except PastLimit as error:
        raise Unknown(redact(build.url), str(error)) from None
    except InvalidArchive as error:
        files.require_listed_hash(build)
        raise BadFile(build, Defect.MALFORMED, str(error), redact(build.url)) from None


def _version_read(files: Files, build: Build, content: RemoteContent) -> str:
    """The hash of a wheel that happened to come whole is checked, which spares later scans a request."""
    if build.digest and content.is_whole:
        digest = hashlib.new(algorithm := build.digest.partition("=")[0])
        content.stream(0, content.size, digest.update)
        if f"{algorithm}={digest.hexdigest()}" == build.digest:
            files.note_verified(build)
            return VERIFIED
    end = content.read(max(0, content.size - FINGERPRINTED), FINGERPRINTED)
    return version_of(content.probe) or fingerprint(content.size, end)


def _fetched(url: str, content: bytes, version: str | None) -> Fetched:
    end = re.search(rb"\r?\n\r?\n", content[: limits.FIELDS + 2])
    headers = content[: end.start()] if end else content
    if len(headers) > limits.FIELDS:
        raise Unknown(redact(url), f"its metadata has more than the limit of {limits.FIELDS >> 20} MiB of fields")
    return Fetched(headers.replace(b"\r\n", b"\n"), len(content), version)


def _from_sdist(files: Files, build: Build) -> bytes:
    """Fetch the fields of PKG-INFO, unless the archive is known by a verified hash, or else by its ETag and size.

    Past a limit it counts as an archive with none, since an installer would still take it. Raises BadFile and Unknown.
    """
    if (build.size or 0) > limits.SDIST or not is_web_address(build.url):
        return b""
    cache, version = files.http.cache, build.digest or version_of(files.probe(build).result())
    if version and (known := cache.get(_sdist_key(build, version))) is not None:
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
        cache.put(_sdist_key(build, version), headers)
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


def _sdist_key(build: Build, version: str) -> str:
    return f"PKG-INFO/2 {redact(build.url)} {version}"


def _is_pkg_info(path: str) -> bool:
    return path.removeprefix("./").split("/")[1:] == ["PKG-INFO"]
