"""A channel's subdirectory, fetched to disk and read sparsely: parsing all of it would take five times the memory."""

import json
import re
import shutil
import threading
from pathlib import Path
from typing import NamedTuple

from rattler import Channel, SparseRepoData

from checks.model.build import Origin
from checks.model.evidence import Unknown
from monitor.compat import zstd
from monitor.fetch.client import ABSENT, Http, Response
from monitor.fetch.pages import cached_conditions, download, forget
from monitor.fetch.ranges import range_headers
from monitor.secrets import holds_secret
from monitor.sources.conda import shards
from monitor.sources.conda.shards import ShardIndex
from monitor.sources.health import EMPTY, HealthLedger
from monitor.text import redact

MAX_REPODATA = 1 << 30
MAX_RATIO = 1000  # of unpacked to packed size
ANY_RATIO_UP_TO = 64 << 20
_TAIL = 16 << 20
_START = 256 << 10  # more than a block of zstd
_KEYS = {"info", "packages", "packages.conda", "removed", "repodata_version", "v3"}

SUBDIRS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "windows-x86_64": "win-64",
    "windows-arm64": "win-arm64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-64",
}
NOARCH = "noarch"

_unpacking = threading.Semaphore(2)


class InvalidRepodata(Unknown):
    """The host answered 200 with something else."""


class Subdir(NamedTuple):
    status: int
    url: str
    records: SparseRepoData | ShardIndex | None = None

    @property
    def has_records(self) -> bool:
        if isinstance(self.records, SparseRepoData):
            return self.records.record_count() > 0
        return bool(self.records and self.records.package_names())


def read_subdir(http: Http, health: HealthLedger, origin: Origin, subdir: str) -> Subdir:
    """Fetch a subdirectory, and note what it shows of its channel's health. Raises Unknown."""
    label, own, channel = origin.label, origin.own, Channel(origin.base)
    url = f"{origin.base}{subdir}/repodata.json"
    try:
        with http.cache.scratch() as folder:  # rattler maps the file, so it outlasts its name
            index = shards.fetch_index(http, channel, subdir)
            found = Subdir(200, index.url, index) if index else _whole(http, folder, channel, subdir)
    except InvalidRepodata:
        if own and health.has_been_without_files(url):
            return Subdir(200, url)
        raise
    except Unknown:
        health.unanswered(url)
        raise
    if found.has_records:
        health.served(label, found.url)
    elif found.status == 403:
        health.absent(label, url, 403)
    elif found.status == 200:
        forget(http, found.url)
        if not (own and health.has_been_without_files(url)):
            health.absent(label, found.url, EMPTY)
    return found


def lists_files(http: Http, url: str) -> bool:
    """Ask again whether repodata or an index of shards holds any record, reading only its start."""

    def read(answer: Response) -> bytes | None:
        start = b""
        for chunk in answer.chunks() if answer.status in (200, 206) else ():
            if len(start := start + chunk) >= _START:
                break
        return None if answer.status == 304 else start

    try:
        start = http.request("GET", url, range_headers(0, _START) | cached_conditions(http, url), read)
        if start is None:
            return True  # only what holds records stays in the cache
        if url.endswith(".zst"):
            start = zstd.ZstdDecompressor().decompress(start, _START)
    except (Unknown, zstd.ZstdError):
        return False
    return bool(re.search(rb'"build"\s*:|\xa6shards[\x81-\x8f\xde\xdf]', start))


def _whole(http: Http, folder: Path, channel: Channel, subdir: str) -> Subdir:
    plain = f"{channel.base_url}{subdir}/repodata.json"
    path = folder / "repodata"
    for url in (f"{plain}.zst", plain):
        if (status := download(http, url, path, MAX_REPODATA, "repodata")) not in ABSENT:
            break
    else:
        return Subdir(status, plain)
    try:
        path = _without_removals(path if url == plain else _unpacked(http, url, path))
        if "$" in url and _quotes_a_secret(path):
            forget(http, url)
        return Subdir(200, url, _opened(url, path, channel, subdir))
    except Unknown:
        forget(http, url)
        raise


def _quotes_a_secret(path: Path) -> bool:
    """Tell whether a private channel's repodata holds a secret, as its `base_url` may."""
    with path.open("rb") as file:
        return any(map(holds_secret, iter(lambda: file.read(_TAIL) + file.readline(_START), b"")))


def _opened(url: str, path: Path, channel: Channel, subdir: str) -> SparseRepoData:
    if path.stat().st_size == 0:  # CEP 36: an empty file is an empty subdirectory
        return SparseRepoData.from_bytes(channel, subdir, b"{}")
    try:
        records = SparseRepoData(channel, subdir, path)
    except OSError as error:
        path.stat()  # if the cache has been deleted, that is no fault of the channel's
        raise InvalidRepodata(redact(url), f"is not repodata: {str(error)[:200]}") from None
    if records.record_count() == 0 and path.stat().st_size < _START and not _is_empty_repodata(path.read_bytes()):
        raise InvalidRepodata(redact(url), "is JSON, but not repodata; is it an error message?")
    return records


def _is_empty_repodata(content: bytes) -> bool:
    """Tell empty repodata from other JSON. Every key is optional, so rattler takes any object for it."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(document, dict) and (not document or (bool(_KEYS & set(document)) and "error" not in document))


def _without_removals(path: Path) -> Path:
    """Rename the key `removed`: rattler drops a record whose file is named there, while conda and mamba take it."""
    with path.open("rb") as file:  # publishers write the key last
        start = file.seek(max(0, path.stat().st_size - _TAIL))
        found = re.search(rb'"removed"\s*:\s*\[\s*"', file.read())
    if found:
        if path.stat().st_nlink > 1:  # the cache holds these same bytes
            path = shutil.copyfile(path, path.with_suffix(".copy"))
        with path.open("r+b") as file:
            file.seek(start + found.start())
            file.write(b'"ignored"')
    return path


def _unpacked(http: Http, url: str, packed: Path) -> Path:
    path, host = packed.with_suffix(".json"), http.host_of(url)
    limit = min(MAX_REPODATA, max(ANY_RATIO_UP_TO, MAX_RATIO * packed.stat().st_size))
    try:
        with _unpacking, zstd.open(packed) as source, path.open("wb") as target:
            while chunk := source.read(1 << 20):
                host.check_size(url, target.tell() + len(chunk), limit, "repodata of this packed size")
                target.write(chunk)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidRepodata(redact(url), f"is not a whole zstd file: {error}") from None
    packed.unlink()
    return path
