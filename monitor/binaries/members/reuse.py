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


class _Member(NamedTuple):
    package: str
    path: str
    key: str  # of its content
    is_exact: bool  # any change to it may change the trace
    was_summarized: bool
    words: dict[str, bool]  # whether it held each that was asked for


class LastTrace(NamedTuple):
    """A trace with what it rested on, beside the paths of the install and the cell, which are in its key."""

    trace: Any  # as JSON
    members: list[_Member]
    answers: list[tuple[str, str, Any]]  # to what the finder was asked

    @classmethod
    def of(cls, trace: ImportTrace, code: InstallCode, finder: Finder, versions: Mapping[str, str]) -> "LastTrace":
        chains = (found.chain for part in (trace.faults, trace.loads) for found in part)
        quoted = {Source(frame.package, frame.path) for chain in chains for frame in chain}  # with their lines
        exact = quoted | code.looked_into
        members = [
            _Member(*source, key, source in exact, source in code.summarized, code.words.get(source, {}))
            for source, key in code.keys.items()
        ]
        return cls(
            trace.to_json(), members, [(*asked, _answer(finder, versions, *asked)) for asked in sorted(finder.asked)]
        )

    def encode(self) -> bytes:
        return isal_zlib.compress(json.dumps(self).encode())

    @classmethod
    def decode(cls, data: bytes) -> "LastTrace":
        trace, members, answers = json.loads(isal_zlib.decompress(data))
        return cls(trace, list(map(_Member._make, members)), answers)

    def holds_for(self, code: InstallCode, finder: Finder, versions: Mapping[str, str]) -> bool:
        if any(_answer(finder, versions, method, subject) != answer for method, subject, answer in self.answers):
            return False
        changed = [member for member in self.members if code.key(Source(member.package, member.path)) != member.key]
        if any(member.is_exact for member in changed):
            return False
        try:
            return all(_serves_alike(member, code) for member in changed)
        except UnreadableMember:
            return False


def _answer(finder: Finder, versions: Mapping[str, str], method: str, subject: str) -> Any:
    if method == "distribution":
        return [finder.distribution(subject), versions.get(required_name(subject))]
    return finder.is_folder(subject) if method == "is_folder" else finder.other_places(subject)


def _serves_alike(member: _Member, code: InstallCode) -> bool:
    """Tell whether a member whose content has changed still gives the answers that the trace had of it."""
    source = Source(member.package, member.path)
    if any(code.holds(source, word) != answer for word, answer in member.words.items()):
        return False
    if not member.was_summarized:
        return True
    old, new = code.earlier_module(member.key), code.module(source)
    return old is not None and old[1:] == new[1:] and without_lines(old.steps) == without_lines(new.steps)
