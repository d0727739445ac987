"""Reports as the database holds them: deflated JSON."""

import hashlib
import json
import zlib
from typing import Any

from checks.model.report import WatchReport

_DIFFERENT_IN_EVERY_SCAN = ("scanned_at", "seconds", "requests")


def pack(stored: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(stored).encode())


def unpack(packed: bytes) -> WatchReport:
    return WatchReport.from_stored(json.loads(zlib.decompress(packed)))


def pack_with_digest(stored: dict[str, Any]) -> tuple[bytes, str]:
    """Also hash the report without its time and cost, so that two scans which found the same agree."""
    found = {key: value for key, value in stored.items() if key not in _DIFFERENT_IN_EVERY_SCAN}
    return pack(stored), hashlib.sha256(json.dumps(found).encode()).hexdigest()
