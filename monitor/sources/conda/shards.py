"""Sharded repodata (CEP 16): a small index of names, and one file of records for each name, known by its hash."""

import hashlib
import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urljoin

import msgpack
from rattler import Channel, SparseRepoData

from checks.model.binary import name_in
from checks.model.evidence import Unknown
from monitor.compat import zstd
from monitor.fetch.client import Http, Response, read_whole
from monitor.fetch.pages import Document, forget, get_page
from monitor.secrets import protect_link
from monitor.text import redact

MAX_PACKED = 16 << 20  # an index or a shard
MAX_UNPACKED = 32 << 20
MAX_VALUES = 3_000_000
_SMALL = 512 << 10  # unpacked; its objects take up to a hundred times that

_large_document = threading.Lock()

_MALFORMED = (zstd.ZstdError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Shard(NamedTuple):
    """One name's records, as pieces of JSON that can be joined without parsing them."""

    needs: list[str]  # the names that any of them depends on
    sections: list[bytes]  # the members of `packages`, `packages.conda`, and `tar.bz2` and `conda` under `v3`


@dataclass(frozen=True)
class ShardIndex:
    url: str
    files_url: str
    shards_url: str
    hashes: Mapping[str, bytes]

    def package_names(self) -> list[str]:
        return list(self.hashes)

    def address_of(self, name: str) -> str | None:
        return f"{self.shards_url}{self.hashes[name].hex()}.msgpack.zst" if name in self.hashes else None

    def as_repodata(self, channel: Channel, subdir: str, shards: Iterable[Shard]) -> SparseRepoData:
        columns = zip([b""] * 4, *(shard.sections for shard in shards), strict=True)
        sections = [b",".join(filter(None, column)) for column in columns]
        info = json.dumps({"subdir": subdir, "base_url": self.files_url}).encode()
        layout = b'{"info":%s,"packages":{%s},"packages.conda":{%s},"v3":{"tar.bz2":{%s},"conda":{%s}}}'
        try:
            return SparseRepoData.from_bytes(channel, subdir, layout % (info, *sections))
        except OSError as error:
            raise Unknown(redact(self.url), f"has a malformed shard: {str(error)[:200]}") from None


def fetch_index(http: Http, channel: Channel, subdir: str) -> ShardIndex | None:
    """Fetch a subdirectory's index of shards. None if it has none that can be used, since repodata.json then serves."""
    url = f"{channel.base_url}{subdir}/repodata_shards.msgpack.zst"

    def parse(page: Document) -> ShardIndex | None:
        if page.status != 200:
            return None
        with _unpacked(url, page.body) as document:
            return _index(http, url, document)

    try:
        index = get_page(http, url, "*/*", MAX_PACKED, "an index of shards", parse)
    except (Unknown, *_MALFORMED):
        index = None
    if not (index and index.hashes):
        forget(http, url)
        return None
    return index


def fetch_shard(http: Http, url: str) -> Shard:
    """Fetch the shard at an index's `address_of`, or take it from the cache. Raises Unknown."""
    digest = url.rpartition("/")[2].partition(".")[0]
    if stored := http.cache.get(f"shard {digest}"):
        needs, *sections = stored.split(b"\n")
        return Shard(needs.decode().split(), sections)

    def read(answer: Response) -> bytes:
        if answer.status != 200:
            raise Unknown(redact(url), f"the index lists this shard, which answers HTTP {answer.status}")
        return read_whole(answer, MAX_PACKED, "a shard", memory)

    with ExitStack() as memory:
        packed = http.request("GET", url, {}, read)
    if hashlib.sha256(packed).hexdigest() != digest:
        raise Unknown(redact(url), "does not match its hash; is it an error page, or cut short?")
    try:
        shard = _shard(url, packed)
    except _MALFORMED as error:
        raise Unknown(redact(url), f"is not a shard of repodata: {str(error)[:200]}") from None
    http.cache.put(f"shard {digest}", b"\n".join([" ".join(shard.needs).encode(), *shard.sections]))
    return shard


def _index(http: Http, url: str, document: Any) -> ShardIndex:
    given = [document["info"].get(key) or "." for key in ("base_url", "shards_base_url")]
    protected = list(map(protect_link, given))
    if protected != given:  # the cache cannot see a secret in a compressed page
        forget(http, url)
    files_url, shards_url = (urljoin(url, address.rstrip("/") + "/") for address in protected)
    hashes = {name.lower(): _as_bytes(digest) for name, digest in document["shards"].items()}
    return ShardIndex(url, files_url, shards_url, hashes)


def _shard(url: str, packed: bytes) -> Shard:
    with _unpacked(url, packed) as document:
        newer = document.get("v3") or {}
        sections = [document.get("packages"), document.get("packages.conda"), newer.get("tar.bz2"), newer.get("conda")]
        records = [record for section in sections for record in (section or {}).values()]
        for record in records:
            record.update((key, _as_bytes(record[key]).hex()) for key in ("sha256", "md5") if record.get(key))
        specs = {spec for record in records for spec in record.get("depends") or ()}
        texts = [json.dumps(section or {}, separators=(",", ":"), default=bytes.hex) for section in sections]
        return Shard(sorted(set(map(name_in, specs)) - {""}), [text[1:-1].encode() for text in texts])


@contextmanager
def _unpacked(url: str, packed: bytes) -> Iterator[Any]:
    """Parse an index or a shard. One large one is in memory at a time, until the block ends."""
    if len(content := zstd.ZstdDecompressor().decompress(packed, _SMALL)) < _SMALL:
        yield msgpack.unpackb(content)
        return
    values = 0

    def counted(container: Sized) -> Sized:
        nonlocal values
        if (values := values + 1 + len(container)) > MAX_VALUES:
            raise Unknown(redact(url), f"has more than the limit of {MAX_VALUES:,} values for a shard")
        return container

    with _large_document:
        content = zstd.ZstdDecompressor().decompress(packed, MAX_UNPACKED + 1)
        if len(content) > MAX_UNPACKED:
            raise Unknown(redact(url), f"unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB for a shard")
        limits = {"max_array_len": MAX_VALUES, "max_map_len": MAX_VALUES}
        yield msgpack.unpackb(content, object_hook=counted, list_hook=counted, **limits)


def _as_bytes(digest: Any) -> bytes:
    """Read a hash, which writers store as bytes, as a list of them, or in hexadecimal."""
    return bytes.fromhex(digest) if isinstance(digest, str) else bytes(list(digest))
