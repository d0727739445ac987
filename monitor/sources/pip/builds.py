"""Links as Builds. A page has thousands and a cell needs the newest few, so each version's are made on demand."""

import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.utils import BuildTag, canonicalize_name
from packaging.version import Version

from checks.matrix.nights import night_in_version
from checks.model.build import Build, Origin, RefusedFile
from checks.model.cell import split_label, variant_in_name
from checks.model.wheel_name import (
    MAX_FILE_NAME,
    parse_wheel_head,
    parse_wheel_tags,
    split_wheel_name,
    variant_label,
    why_refused,
)
from monitor.sources.pip.links import MAX_FIELD, PageLink
from monitor.sources.pip.machines import Machines, Tags
from monitor.text import redact

UNKNOWN_VERSION = "unknown"  # of a repository or archive that a requirement names by its address

_SDIST = re.compile(r"([\w.-]+?)-(\d[^\s-]*?)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)", re.ASCII)
_SCHEME = re.compile(r"[^/?#]*:")
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")

_making = threading.Lock()  # a Build is known by its identity, so no link may become two
_version = lru_cache(maxsize=16384)(Version)


class Head(NamedTuple):
    """What a file's name says before its tags."""

    name: str
    text: str  # the version, normalised
    version: Version
    public: Version
    unlabelled: Version
    variant: str | None
    night: date | None
    build_tag: BuildTag


@dataclass
class PipFile:
    """A Build's `native`."""

    version: Version
    public: Version
    tags: Tags
    build_tag: BuildTag = ()
    listed_sidecar: Any = None

    @cached_property
    def sidecar(self) -> str | None:
        """The metadata file's digest; empty if it is advertised without one."""
        listed = self.listed_sidecar
        return _digest(listed) or "" if listed and str(listed).strip().lower() != "false" else None


class Release:
    """The files of one version on one page, in the page's order."""

    def __init__(self, origin: Origin, machines: Machines) -> None:
        self._origin, self._machines = origin, machines
        self.links: list[PageLink] = []  # that have not become Builds yet
        self._builds: Sequence[Build] = ()

    def builds(self) -> Sequence[Build]:
        with _making:
            if self.links:
                self._builds, self.links = list(filter(None, map(self._build, self.links))), []
        return self._builds

    def _build(self, link: PageLink) -> Build | None:
        start, tag_text = split_wheel_name(link.filename)
        head = parse_wheel_tags(tag_text) and _wheel_head(start) if start else _sdist_head(link.filename)
        address, _, fragment = link.url.partition("#")
        requires_python = link.requires_python if isinstance(link.requires_python, str) else None
        if not (head and is_web_address(address)) or len(requires_python or "") > MAX_FIELD:
            return None
        if "+" in address and self._machines.installer.quotes_plus:
            path, mark, query = address.partition("?")
            address = path.replace("+", "%2B") + mark + query
        name, text, version, public, unlabelled, variant, night, build_tag = head
        tags = self._machines.tags(tag_text, requires_python)
        uploaded = _moment(link.upload_time) if isinstance(link.upload_time, str) else None
        sidecar, digest = link.core_metadata or link.dist_info_metadata, link.hashes or fragment
        return Build(
            name,
            text,
            link.filename,
            address,
            self._origin,
            tags,
            unlabelled,
            PipFile(version, public, tags, build_tag, sidecar if tag_text else None),
            variant,
            night,
            night is not None,
            uploaded and uploaded.date(),
            _digest(digest) if digest else None,
            link.size if isinstance(link.size, int) and 0 <= link.size < 1 << 60 else None,
            bool(link.yanked),
            not tag_text,
            uploaded,
        )


def to_releases(links: Iterable[PageLink], origin: Origin, machines: Machines) -> dict[str, dict[Version, Release]]:
    """Group the links by project and version. The rest of a name is parsed when its Build is made."""
    projects: dict[str, dict[Version, Release]] = {}
    for stated, run in groupby(links, _name_and_version):
        with suppress(ValueError):  # it states no version, or an invalid one
            name, version = stated
            releases = projects.setdefault(canonicalize_name(name), {})
            releases.setdefault(_version(version), Release(origin, machines)).links += run
    return projects


def _name_and_version(link: PageLink) -> Sequence[str]:
    """Cut them from a file's name; nothing if it is not a package's."""
    file: str = link.filename
    if len(file) > MAX_FILE_NAME:
        return ()
    if file.endswith(".whl"):
        return file.split("-", 2)[:2]
    return match.groups() if (match := _SDIST.fullmatch(file)) else ()


def refused_files(files: Iterable[str], project: str) -> list[RefusedFile]:
    """Pick a project's wheels that installers pass over for their names, and say why they do."""
    start = re.compile(r"[-_.]+".join(map(re.escape, project.split("-"))) + r"-(v?\d[^-]*)", re.IGNORECASE)
    return [
        RefusedFile(file[:MAX_FILE_NAME], reason, bool(variant_label(file)), night_in_version(found[1]))
        for file in files
        if file.endswith(".whl") and (found := start.match(file[:MAX_FILE_NAME])) and (reason := why_refused(file))
    ]


def linked_builds(name: str, url: str, machines: Machines) -> Sequence[Build]:
    """Make the Build that a requirement names by URL. Only building a repository would tell its version."""
    origin = Origin(redact(url), url, own=True)
    for release in to_releases([PageLink(url)], origin, machines).get(name, {}).values():
        if builds := release.builds():
            return builds
    tags, version, address = machines.tags("", None), Version("0"), url.partition("#")[0]
    file = address.partition("?")[0].rstrip("/").rpartition("/")[2]
    native = PipFile(version, version, tags)
    return [Build(name, UNKNOWN_VERSION, file, address, origin, tags, version, native, sdist=True)]


@lru_cache(maxsize=16384)
def _wheel_head(text: str) -> Head | None:
    parts = parse_wheel_head(text)
    return _head(*parts) if parts else None


def _sdist_head(file: str) -> Head | None:
    """Parse a source archive's name. packaging's parser knows fewer kinds of archive than pip takes."""
    match = _SDIST.fullmatch(file)
    return match and _head(canonicalize_name(match[1]), _version(match[2]), ())


def _head(name: str, version: Version, build_tag: BuildTag) -> Head:
    text = str(version)
    public_text, _, local = text.partition("+")
    (label, rest), night = split_label(local), night_in_version(text)
    public = Version(public_text) if local else version
    unlabelled = Version(f"{public}+{'.'.join(filter(None, rest.split('.')))}") if rest else public
    return Head(name, text, version, public, unlabelled, label or variant_in_name(name), night, build_tag)


def is_web_address(address: str) -> bool:
    """Tell whether a link is relative or http(s), and can be parsed."""
    if ":" in address and not address[:8].lower().startswith(("http://", "https://")) and _SCHEME.match(address):
        return False
    if "[" in address or "]" in address or not address.isascii():
        try:
            urlsplit(address)
        except ValueError:
            return False
    return address.isprintable()


def _digest(listed: Any) -> str | None:
    """Read `sha256=…`, or the best of JSON's hashes."""
    if isinstance(listed, dict):
        best = "sha256" if "sha256" in listed else next(iter(listed))
        listed = f"{best}={listed[best]}"[:MAX_FIELD]
    name, _, value = str(listed).strip().lower().partition("&")[0].partition("=")
    return f"{name}={value}" if name in _HASHES and value.isalnum() else None


def _moment(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
