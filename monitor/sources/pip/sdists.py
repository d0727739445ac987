"""What a source distribution requires, by its `PKG-INFO`. It is read, never built."""

import lzma
import tarfile
import zipfile
import zlib
from typing import IO, NamedTuple

from checks.model.build import Build
from checks.model.evidence import BadFile, Unknown
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import ABSENT, Http, whole_size
from monitor.fetch.hosts import Host
from monitor.fetch.once import Once
from monitor.fetch.transport import Response
from monitor.sources.files import Files, unreachable
from monitor.sources.pip.builds import is_web_address
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.metadata import Metadata
from monitor.sources.pip.wheels import version_of
from monitor.sources.pip.zips import open_zip

# Past these, the archive counts as one without a PKG-INFO: an installer would still take it.
MAX_ARCHIVE = 32 << 20
MAX_UNPACKED = 256 << 20
MAX_MEMBERS = 50_000
MAX_HEADERS = 256 << 10

COSTLY_TO_UNPACK = 16 << 20

_UNRELIABLE_VERSIONS = ("", "1.0", "1.1", "1.2", "2.0", "2.1")  # PEP 643 made PKG-INFO binding from 2.2 on
_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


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
        except (BadFile, Unknown):
            self._once.repeatable = False
            raise
        metadata = Metadata(headers, self._installer)
        dynamic = {name.strip().lower() for name in metadata.fields.get("dynamic", ())}
        binding = metadata.fields.get("metadata_version", "").strip() not in _UNRELIABLE_VERSIONS
        return PkgInfo(metadata, binding and metadata.usable and not dynamic & {"requires-dist", "provides-extra"})

    def _fetch(self, build: Build) -> bytes:
        """Fetch the headers of PKG-INFO, unless the archive is known by its listed hash, or else its ETag and size."""
        if (build.size or 0) > MAX_ARCHIVE:
            return b""
        version = build.digest or version_of(self._files.probe(build).result())
        key = f"PKG-INFO {build.file if build.digest else build.url} {version}"
        if version and (known := self._http.cache.get(key)) is not None:
            return known

        def read(answer: Response) -> bool:
            if answer.status in ABSENT:
                raise unreachable(build, build.url, answer.status)
            return _download(answer, file)

        with self._http.cache.scratch() as folder, (folder / "archive").open("w+b") as file:
            is_whole = self._http.request("GET", build.url, {"Accept-Encoding": "identity"}, read)
            headers = _pkg_info(file, self._http.host_of(build.url), build.url) if is_whole else b""
        if headers is None:
            self._files.require_listed_bytes(build)
        if headers is None or not version:
            self._once.repeatable = False
        else:
            self._http.cache.put(key, headers)
        return headers or b""


def _download(answer: Response, file: IO[bytes]) -> bool:
    """Save the body, and tell whether it was within the limit."""
    if (whole_size(answer) or 0) > MAX_ARCHIVE:
        return False
    file.truncate(file.seek(0))
    for chunk in answer.chunks():
        file.write(chunk)
        if file.tell() > MAX_ARCHIVE:
            return False
    return True


def _pkg_info(file: IO[bytes], host: Host, url: str) -> bytes | None:
    """Extract the headers of the top folder's PKG-INFO. None if the file is no readable archive."""
    try:
        file.seek(0)
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        content = (_from_zip if is_zip else _from_tar)(file, host, url)
    except (*_ARCHIVE_ERRORS, RuntimeError):
        return None
    headers, blank_line, _ = content.replace(b"\r\n", b"\n").partition(b"\n\n")
    return headers if blank_line or len(content) < MAX_HEADERS else b""


def _from_zip(file: IO[bytes], host: Host, url: str) -> bytes:
    with open_zip(file, host, url) as archive:
        for member in archive.infolist():
            # zipfile inflates the other methods without bound.
            if _is_pkg_info(member.filename) and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                with archive.open(member) as content:
                    return content.read(MAX_HEADERS)
    return b""


def _from_tar(file: IO[bytes], host: Host, url: str) -> bytes:
    unpacked = 0
    with tarfile.open(fileobj=file, tarinfo=_BoundedTarInfo) as archive:
        for count, member in enumerate(archive):
            if member.isfile() and _is_pkg_info(member.name) and (content := archive.extractfile(member)):
                return content.read(MAX_HEADERS)
            unpacked = member.offset_data + member.size
            if count >= MAX_MEMBERS or unpacked > MAX_UNPACKED:
                break
            host.admit(url, unpacked)
    if unpacked > COSTLY_TO_UNPACK:
        host.wasted.add(url)
    return b""


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size > MAX_HEADERS and not self.isfile():
            raise tarfile.ReadError("a header is too large")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


def _is_pkg_info(path: str) -> bool:
    return path.removeprefix("./").split("/")[1:] == ["PKG-INFO"]
