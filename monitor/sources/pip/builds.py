"""Links as Builds. A page has thousands, so all that files share is worked out once."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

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
from monitor.sources.pip.links import PageLink
from monitor.sources.pip.tags import Machines, Tags
from monitor.text import redact

UNKNOWN_VERSION = "unknown"  # of a repository or archive that a requirement names by its address

_SDIST = re.compile(r"([\w.-]+?)-(\d[^\s-]*?)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)", re.ASCII)
_SCHEME = re.compile(r"[^/?#]*:")
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")


class ParsedName(NamedTuple):
    """What a file's name says before its tags."""

    name: str
    text: str  # the version, normalised
    version: Version
    public: Version
    unlabelled: Version
    variant: str | None
    night: date | None
    build_tag: BuildTag


@dataclass(slots=True)
class PipFile:
    """A Build's `native`."""

    version: Version
    public: Version
    tags: Tags
    build_tag: BuildTag
    sidecar: str | None  # the metadata file's digest; empty if it is advertised without one


def to_builds(
    links: Iterable[PageLink], origin: Origin, machines: Machines
) -> tuple[dict[str, list[Build]], list[str]]:
    """Group the links' files by project, in the page's order, and name the wheels that installers pass over."""
    passed_over: list[str] = []
    projects: defaultdict[str, list[Build]] = defaultdict(list)
    quotes_plus = machines.installer.quotes_plus
    for href, digest, sidecar, requires_python, yanked, upload_time, size in links:
        address, _, fragment = href.partition("#")
        path, mark, query = address.partition("?")
        if "%" in (file := path.rpartition("/")[2].replace("%2B", "+")):
            file = unquote(file)
        head, tag_text = split_wheel_name(file)
        release = parse_wheel_tags(tag_text) and _wheel_release(head) if head else _sdist_release(file)
        if not (release and is_web_address(address)):
            passed_over += [file] if not release and file.endswith(".whl") else []
            continue
        if quotes_plus and "+" in path:
            address = path.replace("+", "%2B") + mark + query
        name, text, version, public, unlabelled, variant, night, build_tag = release
        tags = machines.tags(tag_text, requires_python)
        uploaded = _moment(upload_time) if upload_time else None
        build = Build(
            name,
            text,
            file,
            address,
            origin,
            tags,
            unlabelled,
            PipFile(version, public, tags, build_tag, _sidecar(sidecar) if head and sidecar else None),
            variant,
            night,
            night is not None,
            uploaded and uploaded.date(),
            _digest(digest or fragment) if digest or fragment else None,
            size,
            yanked,
            not head,
            uploaded,
        )
        projects[name].append(build)
    return dict(projects), passed_over


def refused_files(files: Iterable[str], project: str) -> list[RefusedFile]:
    """Pick a project's wheels among those that were passed over, and say why each was."""
    start = re.compile(r"[-_.]+".join(map(re.escape, project.split("-"))) + r"-(v?\d[^-]*)", re.IGNORECASE)
    return [
        RefusedFile(file[:MAX_FILE_NAME], reason, bool(variant_label(file)), night_in_version(found[1]))
        for file in files
        if (found := start.match(file[:MAX_FILE_NAME])) and (reason := why_refused(file))
    ]


def linked_builds(name: str, url: str, machines: Machines) -> list[Build]:
    """Make the Build that a requirement names by URL. Only building a repository would tell its version."""
    origin = Origin(redact(url), url, own=True)
    if builds := to_builds([PageLink(url)], origin, machines)[0].get(name):
        return builds
    tags, version, address = machines.tags("", None), Version("0"), url.partition("#")[0]
    file = address.partition("?")[0].rstrip("/").rpartition("/")[2]
    native = PipFile(version, version, tags, (), None)
    return [Build(name, UNKNOWN_VERSION, file, address, origin, tags, version, native, sdist=True)]


@lru_cache(maxsize=16384)
def _wheel_release(head: str) -> ParsedName | None:
    parts = parse_wheel_head(head)
    return _release(*parts) if parts else None


def _sdist_release(file: str) -> ParsedName | None:
    """Parse a source archive's name. packaging's parser knows fewer kinds of archive than pip takes."""
    match = _SDIST.fullmatch(file) if len(file) <= MAX_FILE_NAME else None
    try:
        return _release(canonicalize_name(match[1]), Version(match[2]), ()) if match else None
    except ValueError:
        return None


def _release(name: str, version: Version, build_tag: BuildTag) -> ParsedName:
    text = str(version)
    public_text, _, local = text.partition("+")
    (label, rest), public, night = split_label(local), Version(public_text), night_in_version(text)
    unlabelled = Version(f"{public}+{'.'.join(filter(None, rest.split('.')))}") if rest else public
    return ParsedName(name, text, version, public, unlabelled, label or variant_in_name(name), night, build_tag)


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


def _digest(text: str) -> str | None:
    name, _, value = text.strip().lower().partition("&")[0].partition("=")
    return f"{name}={value}" if name in _HASHES and value.isalnum() else None


@lru_cache(maxsize=4096)
def _sidecar(text: str) -> str | None:
    return None if text.strip().lower() == "false" else _digest(text) or ""


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
