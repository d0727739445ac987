"""Links as Builds. A page has thousands, so all that files share is worked out once."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from checks.matrix.nights import night_in_version
from checks.model.build import Build, Origin
from checks.model.variant import split_label, variant_in_name
from monitor.sources.pip.links import Link
from monitor.sources.pip.tags import Machines, Tags

_WHEEL = re.compile(r"([\w.]+)-([^-]+)(?:-(\d{1,18})([\w.]*))?-([\w.]{1,60}-[\w.]{1,60}-[\w.]{1,250})\.whl", re.ASCII)
_SDIST = re.compile(r"([\w.-]+?)-(\d[^-]*?)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)", re.ASCII)
_SCHEME = re.compile(r"[^/?#]*:")
_ODD = re.compile(r"[^\w./%+-]", re.ASCII)  # an address with none of these is a plain path
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")


class Release(NamedTuple):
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
    build_tag: tuple[()] | tuple[int, str]
    sidecar: str | None  # the metadata file's digest; empty if it is advertised without one


def to_builds(links: Iterable[Link], origin: Origin, machines: Machines) -> dict[str, list[Build]]:
    """By project, in the page's order. Links that installers pass over are left out."""
    projects: dict[str, list[Build]] = {}
    for link in links:
        address, _, fragment = link.href.partition("#")
        path, mark, query = address.partition("?")
        file = path.rpartition("/")[2].replace("%2B", "+")
        if "%" in file:
            file = unquote(file)
        if wheel := _WHEEL.fullmatch(file):
            name, version, number, suffix, tag = wheel.groups()
        elif sdist := _SDIST.fullmatch(file):
            (name, version), number, suffix, tag = sdist.groups(), None, "", ""
        else:
            continue
        if not (release := _release(version)) or (_ODD.search(address) and not _is_web_address(address)):
            continue
        if "+" in path and machines.installer.quotes_plus:
            address = path.replace("+", "%2B") + mark + query
        name = _name(name)
        tags = machines.tags(tag, link.requires_python)
        sidecar = _sidecar(link.sidecar) if wheel and link.sidecar else None
        uploaded = _moment(link.uploaded) if link.uploaded else None
        build = Build(
            name,
            release.text,
            file,
            address,
            origin,
            tags,
            release.unlabelled,
            PipFile(release.version, release.public, tags, (int(number), suffix) if number else (), sidecar),
            release.label or variant_in_name(name),
            release.night,
            release.night is not None,
            uploaded and uploaded.date(),
            _digest(link.digest or fragment) if link.digest or fragment else None,
            link.size,
            link.yanked,
            not wheel,
            uploaded,
        )
        projects.setdefault(name, []).append(build)
    return projects


_name = lru_cache(maxsize=4096)(canonicalize_name)


@lru_cache(maxsize=16384)
def _release(text: str) -> Release | None:
    try:
        version = Version(text)
    except (InvalidVersion, ValueError):
        return None
    if text != text.strip():
        return None
    label, rest = split_label(version.local or "")
    public = Version(version.public) if version.local else version
    unlabelled = Version(f"{public}+{'.'.join(filter(None, rest.split('.')))}") if rest else public
    return Release(str(version), version, public, unlabelled, label, night_in_version(version.public))


def _is_web_address(address: str) -> bool:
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
