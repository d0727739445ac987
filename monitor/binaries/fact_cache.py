"""The stored facts of files, by part, with those in recent use kept decoded."""

from datetime import UTC, datetime

from checks.model.binary import Binary, Fault
from monitor.binaries import codec
from monitor.binaries.codec import Facts
from monitor.binaries.recent import Recent
from monitor.binaries.store import FactStore
from monitor.binaries.versions import current_version, earlier_versions

DECODED = 24 << 20  # bytes as stored; decoded, they take about four times that


class FactCache:
    """Stores and finds facts. It is safe to use from many threads.

    Damage is remembered for the day only. A key may be the hash that an index lists, and a bad copy on the host
    can be replaced by the right one without that changing.
    """

    def __init__(self, store: FactStore) -> None:
        self._store = store
        self._today = datetime.now(UTC).date().isoformat()
        self._recent: Recent[str, tuple[Facts]] = Recent(DECODED)

    def get(self, key: str, part: str) -> tuple[Facts] | None:
        """Return stored facts in a tuple, since None is a fact too: that the file is no library."""
        name = _name(current_version(part), key, part)
        if held := self._recent.get(name):
            return held
        data = self._store.get(name) or self._store.get(f"{name} {self._today}") or self._earlier(key, part)
        if data is None:
            return None
        facts = codec.decode(data)
        self._recent.put(name, (facts,), len(data))
        return (facts,)

    def put(self, key: str, part: str, facts: Facts) -> None:
        name, data = _name(current_version(part), key, part), codec.encode(facts)
        damaged = isinstance(facts, Fault) or (isinstance(facts, Binary) and not all(f.path for f in facts.faults))
        self._store.put(f"{name} {self._today}" if damaged else name, data)
        self._recent.put(name, (facts,), len(data))

    def _earlier(self, key: str, part: str) -> bytes | None:
        for version, still_holds in earlier_versions(part):
            if (data := self._store.get(_name(version, key, part))) and still_holds(codec.decode(data)):
                return data
        return None


def _name(version: str, key: str, part: str) -> str:
    return f"binaries/{version} {key} {part!a}"
