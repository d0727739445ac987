"""The records of a scan's channels, whether a subdirectory comes whole or in shards."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import Future

from rattler import Channel, RepoDataRecord, SparseRepoData

from checks.model.build import Origin
from checks.model.evidence import Unknown
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.sources.conda.repodata import Subdir, read_subdir
from monitor.sources.conda.shards import Shard, ShardIndex, fetch_shard, name_in
from monitor.sources.health import HealthLedger
from monitor.sources.overlay import GIVEN, LocalFile
from monitor.text import redact

MAX_NAMES = 10_000  # that one install's records lead to, in all their versions

ChannelSubdir = tuple[Origin, str]  # a channel and one of its subdirectories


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
        return self._once.start(key, read_subdir, self._http, self._health, channel, subdir)

    def names(self, place: ChannelSubdir) -> Sequence[str]:
        listed = self.start(place).result().records
        return listed.package_names() if listed else ()

    def records(self, place: ChannelSubdir, name: str) -> Sequence[RepoDataRecord]:
        listed = self.start(place).result().records
        if isinstance(listed, ShardIndex):
            listed = self._joined(place, listed, [name])
        try:
            return listed.load_records(name) if listed else ()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # rattler panics at a `base_url` that is no address
            raise malformed_record(place, name, error) from None

    def for_solver(self, places: Sequence[ChannelSubdir], roots: Iterable[str]) -> list[SparseRepoData]:
        """Return repodata for each place that holds at least all that `roots` can lead to."""
        key = "for solver", tuple(places), frozenset(roots)
        return self._once.here(key, self._for_solver, places, key[2])

    def _for_solver(self, places: Sequence[ChannelSubdir], roots: frozenset[str]) -> list[SparseRepoData]:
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
        return set(map(name_in, {spec for record in self.records(place, name) for spec in record.depends}))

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


def malformed_record(place: ChannelSubdir, name: str, error: BaseException) -> Unknown:
    url = f"{redact(place[0].base)}{place[1]}/repodata.json"
    return Unknown(url, f"has a malformed record of {name}: {str(error)[:200]}")
