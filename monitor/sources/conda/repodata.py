"""The records of a scan's channels, whether a subdirectory comes whole or in shards.

A whole one is fetched to disk and read sparsely: parsing all of it would take five times the memory.
"""

import json
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, TypeVar

from rattler import Channel, RepoDataRecord, SparseRepoData

from checks.model.binary import name_in
from checks.model.build import Origin
from checks.model.evidence import Unknown
from monitor.compat import zstd
from monitor.fetch.client import ABSENT, Http, Response
from monitor.fetch.pages import cached_conditions, download, forget
from monitor.fetch.ranges import range_headers
from monitor.fetch.threads import Once
from monitor.secrets import holds_secret
from monitor.sources.conda.shards import Shard, ShardIndex, fetch_index, fetch_shard
from monitor.sources.health import EMPTY, HealthLedger
from monitor.sources.overlay import GIVEN, LocalFile
from monitor.text import redact

T = TypeVar("T")
ChannelSubdir = tuple[Origin, str]  # a channel and one of its subdirectories

MAX_NAMES = 10_000  # that one install's records lead to, in all their versions
MAX_REPODATA = 1 << 30
MAX_RATIO = 1000  # of unpacked to packed size
ANY_RATIO_UP_TO = 64 << 20
_TAIL = 16 << 20
_START = 256 << 10  # more than a block of zstd
_KEYS = {"info", "packages", "packages.conda", "removed", "repodata_version", "v3"}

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


class ChannelRecords:
    """All methods but `start` may raise Unknown."""

    def __init__(
        self, http: Http, once: Once, given: Sequence[LocalFile] = (), health: HealthLedger | None = None
    ) -> None:
        self._http, self._once, self._given, self._health = http, once, given, health or HealthLedger()

    def start(self, place: ChannelSubdir) -> Future[Subdir]:
        channel, subdir = place
        key = "repodata", channel.base, subdir
        if channel is GIVEN:
            return self._once.start(key, lambda: Subdir(200, channel.base, _given_repodata(self._given, subdir)))
        return self._once.start(key, _read_subdir, self._http, self._health, channel, subdir)

    def names(self, place: ChannelSubdir) -> Sequence[str]:
        listed = self.start(place).result().records
        return listed.package_names() if listed else ()

    def records(self, place: ChannelSubdir, name: str, convert: Callable[[RepoDataRecord], T]) -> list[T]:
        listed = self.start(place).result().records
        if isinstance(listed, ShardIndex):
            listed = self._joined(place, listed, [name])
        try:
            return list(map(convert, listed.load_records(name))) if listed else []
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # rattler panics at a `base_url` that is no address
            url = f"{redact(place[0].base)}{place[1]}/repodata.json"
            raise Unknown(url, f"has a malformed record of {name}: {str(error)[:200]}") from None

    def for_solver(self, places: Sequence[ChannelSubdir], roots: frozenset[str]) -> list[SparseRepoData]:
        """Return repodata for each place that holds at least all that `roots` can lead to."""
        listed = {place: records for place in places if (records := self.start(place).result().records)}
        has_shards = any(isinstance(records, ShardIndex) for records in listed.values())
        names = self._reachable(listed, roots) if has_shards else set()
        return [
            self._joined(place, records, sorted(names)) if isinstance(records, ShardIndex) else records
            for place, records in listed.items()
        ]

    def _reachable(self, listed: dict[ChannelSubdir, SparseRepoData | ShardIndex], roots: frozenset[str]) -> set[str]:
        """Follow dependencies level by level, with each level's shards fetched side by side."""
        names, level = set(roots), set(roots)
        while level:
            needs: set[str] = set()
            started = [self._start_shards(index, level) for index in listed.values() if isinstance(index, ShardIndex)]
            for place in (place for place, records in listed.items() if not isinstance(records, ShardIndex)):
                needs.update(*(self._once.here(("needs", place, name), self._needs, place, name) for name in level))
            needs.update(*(shard.result().needs for shards in started for shard in shards))
            level = {name for name in needs - names if name and not name.startswith("__")}
            names |= level
            if len(names) > MAX_NAMES:
                raise Unknown(", ".join(sorted(roots)), f"lead to more than the limit of {MAX_NAMES:,} packages")
        return names

    def _needs(self, place: ChannelSubdir, name: str) -> set[str]:
        return set(map(name_in, set().union(*self.records(place, name, lambda record: record.depends))))

    def _start_shards(self, index: ShardIndex, names: Iterable[str]) -> list[Future[Shard]]:
        urls = filter(None, map(index.address_of, names))
        return [self._once.start(("shard", url), fetch_shard, self._http, url) for url in urls]

    def _joined(self, place: ChannelSubdir, index: ShardIndex, names: Iterable[str]) -> SparseRepoData:
        shards = [shard.result() for shard in self._start_shards(index, names)]
        return index.as_repodata(Channel(place[0].base), place[1], shards)


def _given_repodata(files: Sequence[LocalFile], subdir: str) -> SparseRepoData:
    tables: dict[str, dict[str, object]] = {"packages": {}, "packages.conda": {}}
    for file in files:
        if file.index_json and file.index_json["subdir"] == subdir:
            listed = {"size": file.size, "sha256": file.sha256, "timestamp": int(file.uploaded_at.timestamp() * 1000)}
            table = tables["packages.conda" if file.path.suffix == ".conda" else "packages"]
            table[file.path.name] = {**file.index_json, **listed}
    return SparseRepoData.from_bytes(Channel(GIVEN.base), subdir, json.dumps(tables).encode())


def _read_subdir(http: Http, health: HealthLedger, origin: Origin, subdir: str) -> Subdir:
    """Fetch a subdirectory, and note what it shows of its channel's health. Raises Unknown."""
    label, own, channel = origin.label, origin.own, Channel(origin.base)
    url = f"{origin.base}{subdir}/repodata.json"
    try:
        with http.cache.scratch() as folder:  # rattler maps the file, so it outlasts its name
            index = fetch_index(http, channel, subdir)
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
