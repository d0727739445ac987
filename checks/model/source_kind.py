"""The ways in which pip indexes and conda channels differ, as far as checks are concerned."""

from typing import NamedTuple


class SourceKind(NamedTuple):
    plural: str  # what its sources are called
    is_always_a_list: bool  # a command names several sources of equal standing, rather than one main one
    installs_python: bool  # so that a command need not name one: the cell `any`
    locks_all_platforms_from_one_file: bool  # so a version's files must agree with each other
    reads_one_member_alone: bool  # rather than fetching the whole archive for it


KINDS = {
    "pip": SourceKind(
        "indexes",
        is_always_a_list=False,
        installs_python=False,
        locks_all_platforms_from_one_file=True,
        reads_one_member_alone=True,
    ),
    "conda": SourceKind(
        "channels",
        is_always_a_list=True,
        installs_python=True,
        locks_all_platforms_from_one_file=False,
        reads_one_member_alone=False,
    ),
}
