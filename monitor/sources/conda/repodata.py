"""A channel's subdirectory, fetched to disk and read sparsely: parsing all of it would take five times the memory."""

import re
import shutil
import uuid
from pathlib import Path

from rattler import Channel, SparseRepoData

from checks.model.evidence import Unknown
from monitor.compat import zstd
from monitor.fetch.client import Http
from monitor.fetch.pages import download
from monitor.text import redact

MAX_REPODATA = 1 << 30
_TAIL = 16 << 20

SUBDIRS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "windows-x86_64": "win-64",
    "windows-arm64": "win-arm64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-64",
}
NOARCH = "noarch"


def load(http: Http, folder: Path, channel: Channel, subdir: str) -> SparseRepoData | None:
    """None if the channel has no such subdirectory. The file stays in `folder`, since rattler maps it."""
    url = f"{channel.base_url}{subdir}/repodata.json"
    path = folder / f"{uuid.uuid4().hex}.json"
    packed = path.with_suffix(".zst")
    with http.cache.disk_errors():
        if download(http, f"{url}.zst", packed, MAX_REPODATA, "repodata"):
            _unpack(f"{url}.zst", packed, path)
        elif not download(http, url, path, MAX_REPODATA, "repodata"):
            return None
        path = _without_removals(path)
    try:
        if path.stat().st_size == 0:  # CEP 36: an empty file is an empty subdirectory
            return SparseRepoData.from_bytes(channel, subdir, b"{}")
        return SparseRepoData(channel, subdir, path)
    except OSError as error:
        raise Unknown(redact(url), f"is not repodata: {str(error)[:200]}") from None


def _without_removals(path: Path) -> Path:
    """rattler drops a record whose file is also under `removed`, while conda and mamba take it. So rename that key."""
    if not path.stat().st_size:
        return path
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


def _unpack(url: str, packed: Path, path: Path) -> None:
    try:
        with zstd.open(packed) as source, path.open("wb") as target:
            while chunk := source.read(1 << 20):
                target.write(chunk)
                if target.tell() > MAX_REPODATA:
                    raise Unknown(
                        redact(url), f"unpacks to more than the limit of {MAX_REPODATA >> 20} MiB for repodata"
                    )
    except (zstd.ZstdError, EOFError) as error:
        raise Unknown(redact(url), f"is not a whole zstd file: {error}") from None
    packed.unlink()
