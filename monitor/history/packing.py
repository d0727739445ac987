"""Reports as the database holds them: deflated JSON."""

import hashlib
import json
import zlib
from typing import Any

from checks.model.report import WatchReport

_DIFFERENT_IN_EVERY_SCAN = dict.fromkeys(("scanned_at", "seconds", "requests"))


def pack(stored: dict[str, Any], level: int = 1) -> bytes:
    return zlib.compress(json.dumps(stored).encode(), level)


def unpack(packed: bytes) -> WatchReport:
    return WatchReport.from_json(json.loads(zlib.decompress(packed)))


def content_digest(stored: dict[str, Any]) -> str:
    """Hash a stored report without its time and cost, so that two scans which found the same agree."""
    return hashlib.sha256(json.dumps(stored | _DIFFERENT_IN_EVERY_SCAN).encode()).hexdigest()
