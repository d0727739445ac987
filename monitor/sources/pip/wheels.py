"""Getting a wheel's METADATA: from its sidecar (PEP 658), else by ranges, else from the whole file."""

import bz2
import copy
import hashlib
import json
import lzma
import re
import zipfile
import zlib
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, NamedTuple

from packaging.utils import canonicalize_name

from checks.model.build import Build
from checks.model.evidence import BadFile, Probe, Unknown
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import ABSENT, Http, InvalidResponse, as_probe, limited, read_whole
from monitor.fetch.ranges import BLOCK, FileNotServed, NoRanges, RemoteFile, range_headers
from monitor.fetch.transport import Response
from monitor.sources import files
from monitor.sources.overlay import local_path
from monitor.sources.pip.zips import MAX_DIRECTORY, open_zip
from monitor.text import redact

MAX_METADATA = 16 << 20
MAX_HEADERS = 2 << 20  # the part of METADATA before the description
MAX_WHOLE_WHEEL = 1 << 30
TAIL = 3 * BLOCK  # holds the directory and the METADATA of most wheels

_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, RuntimeError)


class Fetched(NamedTuple):
    headers: bytes  # METADATA without its description
    size: int  # of the whole METADATA
    version: str | None  # of the file that it came from, where the host tells
    probe: Probe | None = None  # what the host said in this scan


def sidecar_url(build: Build) -> str:
    path, mark, query = build.url.partition("?")
    return f"{path}.metadata{mark}{query}"


def metadata_url(build: Build) -> str:
    return build.url if build.native.sidecar is None else sidecar_url(build)


def has_hash(build: Build) -> bool:
    """Tell whether the listing fixes the metadata's content. Otherwise the same address may hold new bytes."""
    return bool(build.native.sidecar or build.digest)


def version_of(probe: Probe) -> str | None:
    return f"{probe.etag} {probe.size}" if probe.etag and not probe.error_page else None


def cached(http: Http, build: Build) -> Fetched | None:
    if not (stored := http.cache.get(_cache_key(build))):
        return None
    head, _, headers = stored.partition(b"\n")
    return Fetched(headers, *json.loads(head))


def fetch(http: Http, build: Build) -> Fetched:
    """Fetch a wheel's metadata and cache it. Raises BadFile or Unknown."""
    fetched = _from_wheel(http, build) if build.native.sidecar is None else _from_sidecar(http, build)
    if fetched.version or has_hash(build):
        head = json.dumps([fetched.size, fetched.version]).encode()
        http.cache.put(_cache_key(build), head + b"\n" + fetched.headers)
    return fetched


def _cache_key(build: Build) -> str:
    if build.native.sidecar:
        return f"METADATA {build.native.sidecar}"
    return f"METADATA of {build.file} {build.digest or build.url} {build.native.sidecar}"


def _from_sidecar(http: Http, build: Build) -> Fetched:
    listed, url = build.native.sidecar, sidecar_url(build)

    def read(answer: Response) -> tuple[Probe, bytes]:
        if answer.status in ABSENT:
            raise files.unreachable(build, url, answer.status)
        if answer.status != 200:
            raise InvalidResponse(f"HTTP {answer.status} to a request for the whole file")
        return as_probe(answer), read_whole(answer, MAX_METADATA, "a metadata file", memory)

    with ExitStack() as memory:
        probe, content = http.request("GET", url, {"Accept-Encoding": "identity"}, read)
        is_metadata = re.search(rb"(?im)^(metadata-version|name):", content[:4096]) and content.lstrip()[:1] != b"<"
        algorithm = listed.partition("=")[0]
        if listed and (served := f"{algorithm}={hashlib.new(algorithm, content).hexdigest()}") != listed:
            if is_metadata and not _may_be_cut(content):
                raise files.hash_mismatch(build, url, listed, served)
            raise files.malformed_mismatch(http, build, url, listed, served)
        if not (listed or is_metadata):
            raise Unknown(redact(url), "is empty or not metadata; is it a login or error page?")
        return _fetched(url, content, replace(probe, size=len(content)))


def _may_be_cut(content: bytes) -> bool:
    """Tell whether metadata ends inside a field, or before its version."""
    ends_in_field = not (content.endswith(b"\n") or b"\n\n" in content or b"\n\r\n" in content)
    return ends_in_field or not re.search(rb"(?im)^version:", content)


def _from_wheel(http: Http, build: Build) -> Fetched:
    if path := local_path(build):
        with path.open("rb") as file:
            return _fetched(build.url, _extract(http, build, file), Probe(200, build.size))
    try:
        probe, content = _read_wheel(http, build)
    except FileNotServed as gone:
        raise files.unreachable(build, build.url, gone.status) from None
    except NoRanges:
        raise Unknown(redact(build.url), "the host serves some ranges and ignores others") from None
    except ErrorPage:
        raise files.error_page_fault(http, build) from None
    except BadFile:
        files.require_listed_bytes(http, build)
        raise
    return _fetched(build.url, content, probe)


def _read_wheel(http: Http, build: Build, trust_size: bool = True) -> tuple[Probe, bytes]:
    """Read METADATA. The first request learns the size, gets a small wheel whole, and shows whether ranges work.

    Where the listing gives a size, it asks for the wheel's end instead, and so is mostly the only one.
    """
    tail = BLOCK if http.saves_bytes else TAIL
    url, start = build.url, max(0, (build.size or 0) - tail) if trust_size else 0
    end = build.size if build.size and trust_size else BLOCK

    def read(answer: Response) -> tuple[Probe, bytes | IO[bytes]]:
        if answer.status in ABSENT:
            raise FileNotServed(url, answer.status)
        if start and answer.status != 200 and as_probe(answer).size != build.size:
            return as_probe(answer), b""
        if answer.status == 416:  # not even a first byte
            raise ErrorPage(url)
        if answer.status == 206 and as_probe(answer).size is not None:
            return as_probe(answer), b"".join(limited(answer, 1 << 20, "a range"))
        if answer.status != 200:
            raise InvalidResponse("answered with other bytes than were asked for")
        file = scratch_files.enter_context((scratch_files.enter_context(http.cache.scratch()) / "wheel").open("w+b"))
        file.writelines(limited(answer, MAX_WHOLE_WHEEL, "a wheel on a host that ignores ranges"))
        return replace(as_probe(answer), size=file.tell()), file

    with ExitStack() as scratch_files:
        probe, content = http.request("GET", url, range_headers(start, end), read)
        if not isinstance(content, bytes):
            return probe, _extract(http, build, content)
    if start and len(content) != tail:  # the host has something other than the listed file
        return _read_wheel(http, build, trust_size=False)
    return probe, _extract(http, build, RemoteFile(http, url, probe.size or 0, MAX_DIRECTORY, content, start))


def _extract(http: Http, build: Build, file: IO[bytes] | RemoteFile) -> bytes:
    try:
        with open_zip(file, http.host_of(build.url), build.url) as archive:
            found = [
                member
                for member in archive.infolist()
                if member.filename.endswith(".dist-info/METADATA") and member.filename.count("/") == 1
            ]
            if len(found) != 1 or not canonicalize_name(found[0].filename).startswith(build.name):
                names = ", ".join(member.filename for member in found[:3]) or "none"
                raise BadFile(build, "bad-metadata", "does not hold exactly one METADATA of its own", f"Found: {names}")
            if found[0].file_size > MAX_METADATA:
                raise Unknown(redact(build.url), f"its METADATA is larger than the limit of {MAX_METADATA >> 20} MiB")
            return _start_of(archive, found[0], MAX_HEADERS + 2)
    except _ARCHIVE_ERRORS as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):  # the disk's fault; 22 is a seek before 0
            raise
        raise BadFile(build, "bad-metadata", "is not a readable zip archive", f"{error}", redact(build.url)) from None


def _start_of(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int) -> bytes:
    """Read the first bytes of a member. zipfile would unpack bzip2 and LZMA without bound, whatever size they claim."""
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with archive.open(member) as content:
            return content.read(size)
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # it is that of the unpacked bytes
    with archive.open(stored) as content:
        packed = content.read(size)
    if member.compress_type == zipfile.ZIP_BZIP2:
        return bz2.BZ2Decompressor().decompress(packed, size)
    # Zip has 4 bytes before LZMA's 5 of properties; the .lzma format has 8 of size after them.
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=128 << 20)
    return unpacker.decompress(packed[4:9] + b"\xff" * 8 + packed[9:], size)


def _fetched(url: str, content: bytes, probe: Probe) -> Fetched:
    end = re.search(rb"\r?\n\r?\n", content[: MAX_HEADERS + 2])
    headers = content[: end.start()] if end else content
    if len(headers) > MAX_HEADERS:
        raise Unknown(redact(url), f"its metadata has more than the limit of {MAX_HEADERS >> 20} MiB of fields")
    return Fetched(headers.replace(b"\r\n", b"\n"), len(content), version_of(probe), probe)
