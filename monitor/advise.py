"""Advice from a fresh look at a watch, reading only the cells that could serve the machine."""

import hashlib
from dataclasses import replace

from checks.advice import locks
from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.offers import search
from checks.model.build import ResolvedFile
from checks.model.evidence import Unknown
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError, explained
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed, download
from monitor.lookup import Query, open_lookup
from monitor.progress import Progress
from monitor.text import redact


def advise_on(config: Config, watch: Watch, machine: Machine) -> Advice | NothingFits:
    """Name the newest build that works on a machine. Raises MonitorError if a source cannot be read."""
    return advice_for(Query(config, watch, machine))


def advice_for(query: Query, max_age: int | None = None, read_binaries: bool = True) -> Advice | NothingFits:
    watch, machine = query.watch, query.machine
    depth = {"inspect": ("*",) if read_binaries else (), "smoke": ("*",) if watch.smoke == "sample" else watch.smoke}
    # Which GPUs the builds must support is the publisher's concern; here only the machine's counts.
    watch = watch.model_copy(update={**depth, "gpus": {"*": ()} if machine.gpu else watch.gpus})
    with open_lookup(replace(query, watch=watch)) as context:
        return search(context, machine, max_age)


def write_lock(config: Config, watch: Watch, advice: Advice, format: str, progress: Progress) -> str:
    """Write the advised install as `requirements`, `explicit` or `pylock`, which downloads files to hash them."""
    resolution = advice.offer.resolution
    assert resolution  # only stored offers lack one
    night = f", night of {advice.offer.night}" if advice.offer.night else ""
    notes = [f"The newest good build of {watch.name}, {resolution.cell.name}{night}.", advice.why, *advice.held_back]
    if format != "pylock":
        return redact((locks.as_explicit if format == "explicit" else locks.as_requirements)(resolution, notes))
    with Http(Cache(config.cache), Addresses(watch).credentials()) as http:
        computed = {file.name: _sha256(http, file, progress) for file in resolution.files if locks.needs_hash(file)}
    return redact(locks.as_pylock(resolution, computed, notes))


def _sha256(http: Http, file: ResolvedFile, progress: Progress) -> str:
    digest, done = hashlib.sha256(), 0

    def add(chunk: bytes) -> None:
        nonlocal done
        digest.update(chunk)
        progress(f"Hashing {file.file}", done := done + len(chunk), size)

    with explained((Unknown, FileNotServed), MonitorError, f"cannot download {file.file} for pylock's hash"):
        if not (size := file.size or http.probe(file.url).size):
            raise Unknown(redact(file.url), "the host does not serve it, or does not tell its size")
        download(http, file.url, add, 0, size)
    return digest.hexdigest()
