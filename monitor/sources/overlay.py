"""Local files laid over a watch's own source, as if they had just been uploaded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from checks.model.build import Build, Origin
from checks.model.cell import Cell, fits_variant, variant_in_name

GIVEN = Origin("the given files", "file:///given/", own=True)  # no index or channel can have this label

_FINISHED = re.compile(r"[\d.!]+(post\d+)?(\+.*)?")


class LocalFile(NamedTuple):
    name: str  # of the package, normalised
    path: Path  # absolute
    size: int
    sha256: str
    uploaded_at: datetime  # as it is taken to be
    index_json: Mapping[str, Any] | None = None  # a conda package's own record


@dataclass(frozen=True)
class Overlay:
    """How a source differs from what is published. By default it does not."""

    files: tuple[LocalFile, ...] = ()
    prefers_releases: bool = False  # a project's dated builds are hidden if it has finished releases beside them
    packages: Mapping[Cell, Sequence[str]] = field(default_factory=dict)  # the only tracked ones that a cell installs

    def names(self, variant: str) -> list[str]:
        """Name the given packages that can be for a variant. They count as tracked."""
        return [file.name for file in self.files if fits_variant(variant_in_name(file.name), variant)]

    def apply(self, variant: str, builds: Sequence[Build]) -> Sequence[Build]:
        """Filter one project's files. The given ones replace those published for their night or version, or later."""
        if self.prefers_releases and any(_FINISHED.fullmatch(build.version) and not build.dated for build in builds):
            return [build for build in builds if not build.dated]
        given = next(filter(is_given, builds), None) if self.files else None
        if given is None:
            return builds
        return [
            build
            for build in builds
            if (fits_variant(build.variant, variant) if is_given(build) else not _is_replaced(build, given))
        ]


def _is_replaced(build: Build, given: Build) -> bool:
    if not build.origin.own:
        return build.file == given.file  # a mirror's copy
    if build.dated and given.dated and build.night and given.night:
        return build.night >= given.night
    return not given.dated and (build.dated or bool(build.release >= given.release))


def is_given(build: Build) -> bool:
    return build.origin is GIVEN


def local_path(build: Build) -> Path | None:
    """Return where a given file lies. A `file:` link on an index is never one."""
    return Path(url2pathname(urlsplit(build.url).path)) if is_given(build) else None
