"""A nightly project, acme, whose wheels hold real code."""

from tests.smoke.packages import CELL, encoded
from tests.support.index import Index
from tests.support.nightlies import night

GOOD = "def add(a, b):\n    return a + b\n"
RAISES = "LIMIT = {}['device_count']\n"


class Project:
    def __init__(self, host, root="/simple", **watch):
        self.index = Index(host, root)
        cell = {"platforms": [CELL.platform], "pythons": [CELL.python]}
        source = {"kind": "pip", "index": self.index.url, "install": ["acme"], "ready_by": "00:00"}
        self.watch = source | cell | {"smoke": True, "inspect": False} | watch

    def publish(self, source, days_ago=0, **options):
        """Return the night's version."""
        version = f"1.0.dev{night(days_ago)}"
        self.index.wheel("acme", version, members=encoded({"acme/__init__.py": source}), **options)
        return version
