"""Taking over the last trace of a cell when a new install would answer all that it asked in the same way.

Many nights change a package's libraries, and of its Python at most the bodies of functions that importing never calls.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from isal import isal_zlib

from checks.imports.finder import Finder, Source
from checks.imports.state import UnreadableMember
from checks.imports.steps import without_lines
from checks.model.binary import required_name
from checks.model.imports import ImportTrace
from monitor.binaries.members.code import InstallCode


class LastTrace(NamedTuple):
    """A trace with what it rested on, beside the paths of the install and the cell, which are in its key."""

    trace: Any  # as JSON
    members: list[tuple[str, str, str, bool]]  # package, path, content key, and whether only its steps mattered
    versions: Mapping[str, list[str | None]]  # those that the code asked for

    @classmethod
    def of(cls, trace: ImportTrace, code: InstallCode, finder: Finder, versions: Mapping[str, str]) -> "LastTrace":
        chains = (found.chain for part in (trace.faults, trace.loads) for found in part)
        quoted = {Source(frame.package, frame.path) for chain in chains for frame in chain}  # with their lines
        exact = quoted | code.looked_into
        members = [(*source, key, source not in exact) for source, key in code.keys.items()]
        return cls(trace.to_json(), members, {name: _version(name, finder, versions) for name in finder.asked_versions})

    def encode(self) -> bytes:
        return isal_zlib.compress(json.dumps(self).encode())

    @classmethod
    def decode(cls, data: bytes) -> "LastTrace":
        return cls(*json.loads(isal_zlib.decompress(data)))

    def holds_for(self, code: InstallCode, finder: Finder, versions: Mapping[str, str]) -> bool:
        if any(_version(name, finder, versions) != version for name, version in self.versions.items()):
            return False
        try:
            now = ((Source(package, path), key, only_steps) for package, path, key, only_steps in self.members)
            changed = [(source, key, only_steps) for source, key, only_steps in now if code.key(source) != key]
            return all(only_steps for _, _, only_steps in changed) and all(
                _has_same_steps(code, source, key) for source, key, _ in changed
            )
        except UnreadableMember:
            return False


def _version(name: str, finder: Finder, versions: Mapping[str, str]) -> list[str | None]:
    return [finder.distribution(name), versions.get(required_name(name))]


def _has_same_steps(code: InstallCode, source: Source, earlier_key: str) -> bool:
    if (old := code.earlier_module(earlier_key)) is None:
        return False
    new = code.module(source)
    return old[1:] == new[1:] and without_lines(old.steps) == without_lines(new.steps)
