"""What earlier scans of a watch knew."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from checks.model.finding import Finding


@dataclass(frozen=True)
class Memory:
    """Each field in SECTIONS maps a key to plain JSON, and is stored as it changes."""

    # cell name -> the last night (ISO) on which every tracked package was built for it
    cells: Mapping[str, str] = field(default_factory=dict)
    # source and name of a file that carries no date -> [fingerprint of its bytes, day first seen (ISO)]
    first_seen: Mapping[str, Any] = field(default_factory=dict)
    # tracked package -> [newest night, target night, target version]
    latest: Mapping[str, Any] = field(default_factory=dict)
    # cell name -> tracked package -> its last two files, each as [identity, size]
    sizes: Mapping[str, Any] = field(default_factory=dict)
    # dependency that only the own source had -> true
    private: Mapping[str, bool] = field(default_factory=dict)
    # cell name -> the GPUs that its builds were seen to cover
    cover: Mapping[str, Any] = field(default_factory=dict)
    # what is needed to tell a host's bad day from an absence: pages that a source served, and since when faults last
    sources: Mapping[str, Any] = field(default_factory=dict)
    # variant that had been replaced before the watch first saw it -> its last night (ISO)
    superseded: Mapping[str, str] = field(default_factory=dict)

    scanned_at: datetime | None = None
    # (check, package) of each open finding -> its `since`
    since: Mapping[tuple[str, str | None], date | None] = field(default_factory=dict)
    cells_in_open_issues: tuple[str, ...] = ()  # globs; looked up only when they would keep a variant from retiring
    open_findings: tuple[Finding, ...] = ()  # as last reported
    # cell name -> check -> what that check keeps from one scan to the next
    check_state: Mapping[str, Any] = field(default_factory=dict)


SECTIONS = ("cells", "first_seen", "latest", "sizes", "private", "cover", "check_state", "superseded", "sources")
