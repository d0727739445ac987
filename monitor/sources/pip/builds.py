"""Links as Builds. A page has thousands, so all that files share is worked out once."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import BuildTag, canonicalize_name
from packaging.version import Version

from checks.matrix.nights import night_in_version
from checks.model.build import Build, Origin
from checks.model.variant import split_label, variant_in_name
from checks.model.wheel_name import MAX_FILE_NAME, parse_wheel_name
from monitor.sources.pip.links import Link
from monitor.sources.pip.tags import Machines, Tags

UNKNOWN_VERSION = "unknown"  # of a repository or archive that a requirement names by its address

_SDIST = re.compile(r"([\w.-]+?)-(\d[^\s-]*?)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)", re.ASCII)
_SCHEME = re.compile(r"[^/?#]*:")
_ODD = re.compile(r"[^\w./%+-]", re.ASCII)  # an address with none of these is a plain path
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")


class VersionParts(NamedTuple):
    text: str
    version: Version
    public: Version
    unlabelled: Version
    label: str | None
    night: date | None


class PipFile(NamedTuple):
    """A Build's `native`."""

    version: Version
    public: Version
    tags: Tags
    build_tag: BuildTag
    sidecar: str | None  # the metadata file's digest; empty if it is advertised without one


def to_builds(links: Iterable[Link], origin: Origin, machines: Machines) -> dict[str, list[Build]]:
    """Group the links' files by project, in the page's order. Links that installers pass over are left out."""
    projects: dict[str, list[Build]] = {}
    name: str
    for link in links:
        address, _, fragment = link.href.partition("#")
        path, mark, query = address.partition("?")
        file = path.rpartition("/")[2].replace("%2B", "+")
        if "%" in file:
            file = unquote(file)
        if wheel := parse_wheel_name(file):
            name, version, build_tag, tag_text, _ = wheel
        elif sdist := _parse_sdist_name(file):
            (name, version), build_tag, tag_text = sdist, (), ""
        else:
            continue
        if _ODD.search(address) and not is_web_address(address):
            continue
        if "+" in path and machines.installer.quotes_plus:
            address = path.replace("+", "%2B") + mark + query
        parts = _version_parts(version)
        tags = machines.tags(tag_text, link.requires_python)
        sidecar = _sidecar(link.sidecar) if wheel and link.sidecar else None
        uploaded = _moment(link.uploaded) if link.uploaded else None
        build = Build(
            name,
            parts.text,
            file,
            address,
            origin,
            tags,
            parts.unlabelled,
            PipFile(parts.version, parts.public, tags, build_tag, sidecar),
            parts.label or variant_in_name(name),
            parts.night,
            parts.night is not None,
            uploaded and uploaded.date(),
            _digest(link.digest or fragment) if link.digest or fragment else None,
            link.size,
            link.yanked,
            not wheel,
            uploaded,
        )
        projects.setdefault(name, []).append(build)
    return projects


def unversioned_source(name: str, address: str, origin: Origin, machines: Machines) -> Build:
    """Make the Build of a repository or archive whose version only building it would tell."""
    tags, version = machines.tags("", None), Version("0")
    file = address.partition("#")[0].partition("?")[0].rstrip("/").rpartition("/")[2]
    native = PipFile(version, version, tags, (), None)
    return Build(name, UNKNOWN_VERSION, file, address.partition("#")[0], origin, tags, version, native, sdist=True)


def _parse_sdist_name(file: str) -> tuple[str, str] | None:
    """Parse a source archive's name. packaging's parser knows fewer kinds of archive than pip takes."""
    match = _SDIST.fullmatch(file) if len(file) <= MAX_FILE_NAME else None
    try:
        return (canonicalize_name(match[1]), str(Version(match[2]))) if match else None
    except ValueError:
        return None


@lru_cache(maxsize=16384)
def _version_parts(text: str) -> VersionParts:
    version = Version(text)
    label, rest = split_label(version.local or "")
    public, night = _public_parts(version.public)
    unlabelled = Version(f"{public}+{'.'.join(filter(None, rest.split('.')))}") if rest else public
    return VersionParts(text, version, public, unlabelled, label, night)


@lru_cache(maxsize=16384)
def _public_parts(text: str) -> tuple[Version, date | None]:
    return Version(text), night_in_version(text)


def is_web_address(address: str) -> bool:
    """Tell whether a link is relative or http(s), and can be parsed."""
    if _SCHEME.match(address) and not address[:8].lower().startswith(("http://", "https://")):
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
