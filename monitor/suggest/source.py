"""From what a user typed to a source and its projects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from rattler import Channel

from checks.model.build import Build, Origin
from checks.model.cell import SUBDIRS
from checks.model.evidence import Unknown
from checks.model.policy import Policy
from monitor.config.addresses import default_index, public_index
from monitor.config.files import preset_names
from monitor.config.settings import Config
from monitor.config.watch import PYPI
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.fetch.threads import Once
from monitor.secrets import protect, redact
from monitor.sources.conda.records import NOARCH, to_build
from monitor.sources.conda.repodata import ChannelRecords
from monitor.sources.pip.listings import Listings, Location
from monitor.sources.pip.machines import Machines

MOST_PROJECTS = 300  # whose listings are read to choose among them
FOLDERS_TRIED = 5
BASE_CHANNEL = "conda-forge"

_ANY_MACHINES = Machines(Policy.glibc, Policy.macos)
_SUBDIRECTORY = re.compile(rf"/({'|'.join([NOARCH, *SUBDIRS.values()])})(/repodata[\w.]*)?/?$")

Projects = Mapping[str, Sequence[Build]]


class FoundSource(NamedTuple):
    keys: dict[str, Any]  # of a watch: `kind`, and `index`, `find_links` or `channels`
    projects: Projects
    address: str | None = None  # that was read, with its secrets; None for the default index
    has_variant_folders: bool = False  # the index is the page above one index for each variant


class TooManyProjects(UsageError):
    def __init__(self, source: str) -> None:
        self.question = f"{redact(source)} has too many packages to guess from. Which package should be watched?"
        super().__init__(f"{self.question} Name it with --package NAME.")


def find_source(typed: str, packages: Sequence[str]) -> FoundSource:
    """Read a project's name or page, `CHANNEL::PACKAGE`, or the address of an index, page of files or channel.

    Only `packages` are read, if there are any. Raises TooManyProjects, UsageError and MonitorError.
    """
    default = default_index(prefer_uv=False)
    with _connected(default, typed) as (http, once):
        found = _find(typed, packages, protect(default).rstrip("/"), Listings(http, once, _ANY_MACHINES))
    if not found.projects:
        raise MonitorError(f"{redact(typed)} is not a simple index, a page of wheels or a conda channel with any file")
    return found


def list_on(kind: str, address: str, packages: Sequence[str], is_page: bool = False) -> Projects:
    """Read those of the packages that one index, page of files or channel has. Raises MonitorError."""
    if kind == "conda":
        return _channel(address, packages).projects
    with _connected(address) as (http, once):
        return _read(Listings(http, once, _ANY_MACHINES), Location(protect(address), own=True, flat=is_page), packages)


@contextmanager
def _connected(*addresses: str) -> Iterator[tuple[Http, Once]]:
    try:
        with Http(Cache(Config().cache), Credentials(addresses)) as http, Once() as once:
            yield http, once
    except Unknown as read_error:
        raise MonitorError(f"could not read {read_error}") from None


def _find(typed: str, packages: Sequence[str], default: str, listings: Listings) -> FoundSource:
    if conda := re.fullmatch(r"(.+)::([\w.-]+)", typed):
        return _named(_channel(conda[1], [conda[2], *packages]), [conda[2], *packages], conda[1])
    if typed.lower() == BASE_CHANNEL:
        return _named(_channel(BASE_CHANNEL, packages), packages, BASE_CHANNEL)
    if "://" not in typed:
        hint = f" The presets are {', '.join(preset_names())}; for a conda package, write CHANNEL::PACKAGE."
        projects = _read(listings, Location(default, own=True), [typed, *packages])
        found = FoundSource({"kind": "pip", "index": PYPI}, projects)
        return _named(found, [typed, *packages], "your default index", hint)
    url = protect(typed, is_channel="/t/" in typed)
    host, path = urlsplit(url).hostname or "", urlsplit(url).path
    if f"conda.{host}" == urlsplit(Channel(BASE_CHANNEL).base_url).hostname and (
        page := re.match(r"/(?:channels/)?([\w.-]+)/(?:packages/)?([\w.-]+)", path)
    ):
        return _find(f"{page[1]}::{page[2]}", packages, default, listings)
    if page := re.fullmatch(r"(.*?://[^/]+)/(?:project|p)/([\w.-]+)(?:/\d[^/]*)?/?", url.partition("#")[0]):
        url = f"{page[1]}/simple/{canonicalize_name(page[2])}/"  # the page for people, on a PyPI-like site
    for address in (default, public_index()):
        if page := re.fullmatch(rf"{re.escape(address)}(?:/([\w.-]+))?/?", url):
            if not (names := [*filter(None, [page[1]]), *packages]):
                raise TooManyProjects(url)
            return _find(names[0], names[1:], default, listings)
    found = _pip(listings, url, packages)._replace(address=typed)
    found = found if found.projects else _channel(typed, packages)
    return _named(found, packages, url)


def _named(found: FoundSource, packages: Sequence[str], where: str, hint: str = "") -> FoundSource:
    """Check that the source has all the packages that were asked for."""
    listed = set(map(canonicalize_name, found.projects))
    if absent := [name for name in packages if canonicalize_name(name) not in listed]:
        raise UsageError(f"{redact(where)} has no package named {absent[0]!r}.{hint}")
    return found


def _pip(listings: Listings, url: str, packages: Sequence[str]) -> FoundSource:
    """Try the address as an index's root, then as one of its project pages or a flat page of files."""
    root = url.rstrip("/")
    parent, _, last = root.rpartition("/")
    if not last.endswith(".html"):
        names = packages or sorted(listings.projects(Location(root, own=True)))
        if len(names) > MOST_PROJECTS:
            raise TooManyProjects(url)
        if projects := _read(listings, Location(root, own=True), names, skip_unread=not packages):
            return FoundSource({"kind": "pip", "index": root}, projects, None, _has_variants(listings, root, projects))
    wanted = set(map(canonicalize_name, packages))
    for page in dict.fromkeys([url, f"{root}/"]):
        flat = Location(page, own=True, flat=True)
        if names := sorted(listings.projects(flat)):
            is_project = names == [canonicalize_name(last)] and urlsplit(parent).hostname
            keys = {"kind": "pip", **({"index": parent} if is_project else {"find_links": [page]})}
            return FoundSource(keys, {name: listings.files(flat, name) for name in names if name in (wanted or names)})
    return FoundSource({}, {})


def _has_variants(listings: Listings, root: str, projects: Projects) -> bool:
    """Tell whether `ROOT/VARIANT` is an index too, for a few of the newest files whose versions name a variant."""
    labelled = (build for builds in projects.values() for build in builds if build.variant and "+" in build.version)
    newest = sorted(labelled, key=lambda build: build.night or build.uploaded or date.min, reverse=True)
    for variant, name in list(dict.fromkeys((build.variant, build.name) for build in newest))[:FOLDERS_TRIED]:
        with suppress(Unknown):
            if listings.files(Location(f"{root}/{variant}", own=True), name):
                return True
    return False


def _read(listings: Listings, place: Location, names: Sequence[str], skip_unread: bool = False) -> Projects:
    """Read projects' pages. A root page also links to folders that are no projects, hence `skip_unread`."""
    pages = {str(name): listings.start(place, name) for name in map(canonicalize_name, names)}
    read = (name for name, page in pages.items() if not (skip_unread and isinstance(page.exception(), Unknown)))
    return {name: files for name in read if (files := listings.files(place, name))}


def _channel(address: str, packages: Sequence[str]) -> FoundSource:
    """Read a channel's Linux and noarch packages, or failing those the other platforms'."""
    address = _SUBDIRECTORY.sub("", address)
    name = protect(address, is_channel=True).rstrip("/")
    channel, projects = Channel(name), dict[str, list[Build]]()
    origin = Origin(name, channel.base_url, own=True)
    linux, *others = SUBDIRS.values()
    with _connected(address) as (http, once):
        listed = ChannelRecords(http, once)
        for subdir in (linux, NOARCH, *others):
            if subdir in others and len(projects) >= max(1, len(packages)):
                break
            names = [package.lower() for package in packages] or listed.names((origin, subdir))
            if len(names) > MOST_PROJECTS:
                raise TooManyProjects(name)
            for package in names:
                for build in listed.records((origin, subdir), package, partial(to_build, origin=origin, subdir=subdir)):
                    projects.setdefault(build.name, []).append(build)
    is_base = channel.base_url == Channel(BASE_CHANNEL).base_url
    channels = [BASE_CHANNEL] if is_base else [name, BASE_CHANNEL]
    return FoundSource({"kind": "conda", "channels": channels}, projects, address)
