"""Getting a wheel's METADATA: from its sidecar (PEP 658), else by ranges, else from the whole file."""

import hashlib
import json
import zipfile
import zlib
from typing import IO, Any, NamedTuple

from packaging.utils import canonicalize_name

from checks.model.build import Build
from checks.model.evidence import BadFile, Probe, Unknown
from monitor.fetch.client import ABSENT, Http, as_probe, limited
from monitor.fetch.ranges import BLOCK, FileNotServed, NoRanges, RemoteFile, range_headers
from monitor.fetch.wire import Exchange
from monitor.sources.files import unreachable
from monitor.sources.overlay import local_path
from monitor.text import redact

MAX_METADATA = 16 << 20
MAX_DIRECTORY = 64 << 20
MAX_WHOLE_WHEEL = 1 << 30


class Fetched(NamedTuple):
    headers: bytes  # METADATA without its description
    size: int  # of the whole METADATA
    url: str | None = None  # what answered in this scan, if anything had to be asked
    probe: Probe | None = None  # what it answered


def sidecar_url(build: Build) -> str:
    path, mark, query = build.url.partition("?")
    return f"{path}.metadata{mark}{query}"


def from_sidecar(http: Http, build: Build, use_cache: bool = True) -> Fetched:
    """Raises BadFile or Unknown."""
    digest, url = build.native.sidecar, sidecar_url(build)
    key = f"sidecar {digest or build.digest or ''}"
    lasting = bool(digest or build.digest)  # without a hash, the same address may hold new bytes
    if lasting and use_cache and (known := _load(http, key)):
        return known[0]

    def read(answer: Exchange) -> bytes:
        if answer.status != 200:
            raise unreachable(build, url, answer.status)
        return b"".join(limited(answer, MAX_METADATA, "a metadata file"))

    content = http.request("GET", url, {}, read)
    _refuse_web_page(url, content)
    algorithm, _, listed = digest.partition("=")
    if listed and (actual := hashlib.new(algorithm, content).hexdigest()) != listed:
        hashes = f"Listed: {digest}", f"Served: {algorithm}={actual}", redact(url)
        raise BadFile(build, "hash-mismatch", "has a metadata file that does not match its listed hash", *hashes)
    fetched = Fetched(_headers(content), len(content), url, Probe(200, len(content)))
    if lasting:
        _store(http, key, fetched, None)
    return fetched


def from_wheel(http: Http, build: Build) -> Fetched:
    """Raises BadFile or Unknown. A wheel with no listed hash is asked whether it has changed."""
    if path := local_path(build):
        with path.open("rb") as file:
            content = _extract(build, file)
        return Fetched(_headers(content), len(content))
    url = build.url
    key = f"metadata {build.file} {build.digest or url}"
    known, etag = _load(http, key) or (None, None)
    if known and build.digest:
        return known
    try:
        if build.digest and build.size:
            try:
                content = _extract(build, RemoteFile(http, url, build.size, MAX_DIRECTORY))
                return _store(http, key, Fetched(_headers(content), len(content), url, Probe(200, build.size)), None)
            except NoRanges:
                pass
        probe, fresh = _ask(http, build, etag)
    except FileNotServed as gone:
        raise unreachable(build, url, gone.status) from None
    if fresh is None:
        if known is None:
            raise Unknown(redact(url), "HTTP 304 to a request with no condition")
        return known._replace(url=url)
    return _store(http, key, Fetched(_headers(fresh), len(fresh), url, probe), probe.etag)


def _ask(http: Http, build: Build, etag: str | None) -> tuple[Probe, bytes | None]:
    """One request learns the size, reads a small wheel whole, and tells whether the host serves ranges."""
    url = build.url

    def read(answer: Exchange) -> tuple[Probe, bytes | None, bytes]:
        probe = as_probe(answer)
        if answer.status in ABSENT:
            raise FileNotServed(url, answer.status)
        if answer.status == 304 or (etag and probe.etag == etag):
            return probe, None, b""
        if answer.status != 200:
            return probe, None, b"".join(limited(answer, 1 << 20, "a range")) or b"\0"
        with http.cache.scratch() as folder, (folder / "wheel").open("w+b") as file:
            file.writelines(limited(answer, MAX_WHOLE_WHEEL, "a wheel on a host that ignores ranges"))
            return probe, _extract(build, file), b""

    condition = {"If-None-Match": etag} if etag and etag.isascii() and etag.endswith('"') else {}
    probe, content, head = http.request("GET", url, range_headers(0, BLOCK) | condition, read)
    if head:
        try:
            content = _extract(build, RemoteFile(http, url, probe.size or 0, MAX_DIRECTORY, head))
        except NoRanges:
            raise Unknown(redact(url), "the host serves some ranges and ignores others") from None
    return probe, content


def _extract(build: Build, file: IO[bytes] | RemoteFile) -> bytes:
    try:
        with zipfile.ZipFile(file) as archive:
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
            with archive.open(found[0]) as member:
                return member.read(MAX_METADATA)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        file.seek(0)
        _refuse_web_page(build.url, file.read(256))
        raise BadFile(build, "bad-metadata", "is not a readable zip archive", f"{error}", redact(build.url)) from None


def _refuse_web_page(url: str, content: bytes) -> None:
    if content[:256].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise Unknown(redact(url), "answered with a web page; is it a login or error page?")


def _headers(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").partition(b"\n\n")[0]


def _load(http: Http, key: str) -> tuple[Fetched, Any] | None:
    if not (stored := http.cache.get(key)):
        return None
    head, _, headers = stored.partition(b"\n")
    size, etag = json.loads(head)
    return Fetched(headers, size), etag


def _store(http: Http, key: str, fetched: Fetched, etag: str | None) -> Fetched:
    http.cache.put(key, json.dumps([fetched.size, etag]).encode() + b"\n" + fetched.headers)
    return fetched
