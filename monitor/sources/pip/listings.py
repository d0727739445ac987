"""Fetching index pages, each once a scan."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

from checks.model.build import Build, Origin
from checks.model.evidence import Unknown
from monitor.fetch.client import ABSENT, Http
from monitor.fetch.hosts import LARGE
from monitor.fetch.liveness import EMPTY
from monitor.fetch.once import Once, Question
from monitor.fetch.pages import Conditions, Page, forget, get_page
from monitor.sources.overlay import GIVEN, LocalFile
from monitor.sources.pip.builds import to_builds
from monitor.sources.pip.links import Ending, InvalidIndexPage, Link, ending_of, names_a_file, read_links, read_projects
from monitor.sources.pip.tags import Machines
from monitor.text import redact

T = TypeVar("T")
Projects = Mapping[str, Sequence[Build]]

MAX_PAGE = 64 << 20
MAX_LINKS = 500_000  # on all the pages that one scan reads from one host
MAX_VERSIONS = 100_000  # among those links; a new version costs eight times as much as a link
ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"

_VERSION = re.compile(r"-\d[^-#]*")  # the first in a link's file name

# More threads would parse no faster, and each would keep the memory of the largest tree that it had built.
_PARSER = ThreadPoolExecutor(1, thread_name_prefix="parse")


class Location(NamedTuple):
    """An index, or a find-links page."""

    url: str
    own: bool
    flat: bool = False

    def page(self, project: str) -> str:
        return self.url if self.flat else f"{self.url.rstrip('/')}/{project}/"

    @property
    def root(self) -> str | None:
        return None if self.flat else f"{self.url.rstrip('/')}/"


@dataclass(frozen=True)
class Listing:
    """Two are equal if they have the same links. One that comes out of the cache has no `projects`."""

    status: int
    projects: Callable[[], Projects] = field(default=dict, compare=False)
    fingerprint: bytes | None = None  # None if no link names a file
    ending: Ending = Ending.BARE
    conditions: Conditions | None = field(default=None, compare=False)
    checksum: int | None = field(default=None, compare=False)  # of the page

    def __reduce__(self) -> tuple[type["Listing"], tuple[object, ...]]:
        return Listing, (self.status, dict, self.fingerprint, self.ending, None, self.checksum)


class Listings:
    def __init__(self, http: Http, once: Once, machines: Machines) -> None:
        self._http, self._once, self._machines = http, once, machines

    def start(self, place: Location, project: str) -> Future[Listing]:
        key = "page", place.page(project), place.own
        return self._once.get(key) or self._once.ask(
            key, Question(partial(_read_listing, place, project, self._machines)), self._http
        )

    def files(self, place: Location, project: str) -> Sequence[Build]:
        return self.start(place, project).result().projects().get(project, ())

    def given(self, files: Sequence[LocalFile]) -> Location:
        """Make a find-links page of local files."""
        links = (
            Link(
                file.path.as_uri().removeprefix("file://"),
                f"sha256={file.sha256}",
                uploaded=file.uploaded_at.isoformat(),
                size=file.size,
            )
            for file in files
        )
        self._once.offer(("page", GIVEN.base, True), Listing(200, to_builds(links, GIVEN, self._machines).copy))
        return Location(GIVEN.base, own=True, flat=True)

    def linked(self, url: str) -> Mapping[str, Sequence[Build]]:
        """Return the file that a requirement names by its address."""
        origin = Origin(redact(url), url, own=True)
        return self._once.here(("linked", url), to_builds, [Link(url)], origin, self._machines)

    def projects(self, place: Location) -> set[str]:
        """Return the names on the root page; none if that cannot be read."""
        try:
            if not place.root:
                return set(self.start(place, "").result().projects())
            question = Question(partial(_read_root, place.root))
            return set(self._once.ask(("root", place.root), question, self._http).result())
        except Unknown:
            return set()


def lists_files(http: Http, url: str) -> bool:
    """Ask again whether a page links to files or, as a root page does, to projects."""

    def has_links(page: Page) -> bool:
        try:
            return any(map(names_a_file, read_links(page, None, any_type=True)[1]))
        except InvalidIndexPage:
            return bool(_projects_on(page))

    try:
        return _get(http, url, lambda page: page.status == 200 and has_links(page), store=False)
    except Unknown:
        return False


def _get(http: Http, url: str, parse: Callable[[Page], T], held: Conditions | None = None, store: bool = True) -> T:
    def unless_refused(page: Page) -> T:
        host = http.host_of(page.url)
        host.admit(url, len(page.body))
        try:
            return parse(page)
        except (InvalidIndexPage, Unknown):
            if len(page.body) > LARGE:
                host.wasted.add(url)
            raise

    def in_parser_thread(page: Page) -> T:
        return _PARSER.submit(unless_refused, page).result() if page.body else parse(page)

    return get_page(http, url, ACCEPT, MAX_PAGE, "an index page", in_parser_thread, held, store=store)


def _read_root(url: str, http: Http, earlier: object) -> set[str]:
    if not (projects := _get(http, url, _projects_on)):
        forget(http, url)
    return projects


def _projects_on(page: Page) -> set[str]:
    try:
        return read_projects(page) if page.status == 200 else set()
    except InvalidIndexPage:
        return set()


def _read_listing(place: Location, project: str, machines: Machines, http: Http, earlier: Listing | None) -> Listing:
    """Fetch a page, and tell the scan's `Liveness` what it shows of its source. Raises Unknown."""
    url, label, liveness = place.page(project), redact(place.url), http.liveness

    def parse(page: Page) -> Listing:
        if page.status != 200:
            return earlier if earlier and page.status == 304 else Listing(page.status)
        checksum = zlib.crc32(page.body, zlib.crc32(f"{page.url} {page.content_type}".encode(errors="replace")))
        if earlier and earlier.projects is dict and earlier.checksum == checksum:  # parse it only if it is needed
            parsed = cache(partial(read, page, checksum))
            return replace(earlier, projects=lambda: _PARSER.submit(parsed).result().projects())
        return read(page, checksum)

    def read(page: Page, checksum: int) -> Listing:
        any_type = place.flat and machines.installer.reads_any_content_type
        base, links = read_links(page, None if place.flat else project, any_type)
        _count_links(http, url, links)
        if not any(map(names_a_file, links)):
            return Listing(200)
        ending = ending_of(page)
        conditions = None if ending is Ending.OPEN else page.conditions
        fingerprint = hashlib.sha256(json.dumps([base, links]).encode()).digest()
        listing = Listing(200, dict, fingerprint, ending, conditions, checksum)
        # Publishers write a page anew, with a time stamp, when no link has changed.
        if earlier and listing == earlier and earlier.projects is not dict:
            return replace(listing, projects=earlier.projects)
        return replace(listing, projects=to_builds(links, Origin(label, base, place.own), machines).copy)

    try:
        listing = _get(http, url, parse, earlier.conditions if earlier else None)
    except InvalidIndexPage as error:
        forget(http, url)
        if place.own and not error.past_limit and liveness.has_been_without_files(url):
            return Listing(200)
        raise Unknown(redact(url), str(error)) from None
    except Unknown:
        liveness.unanswered(url)
        raise
    if listing.status in ABSENT:
        liveness.absent(label, url, listing.status, place.root)
    elif listing.fingerprint is None:
        forget(http, url)
        if not (place.own and liveness.has_been_without_files(url)):
            liveness.absent(label, url, EMPTY, place.root)
    else:
        if listing.ending is Ending.OPEN:
            forget(http, url)
            liveness.unclosed(label, url)
        liveness.served(label, url, listing.ending is Ending.CLOSED)
    return listing


def _count_links(http: Http, url: str, links: Sequence[Link]) -> None:
    """Add a page's links to its host's, or raise Unknown. A page that is refused leaves room for smaller ones."""
    host = http.host_of(url)
    addresses = [link.href for link in links]
    if host.links + len(links) <= min(MAX_LINKS, MAX_VERSIONS):  # too few to have too many versions
        host.links += len(links)
        host.unparsed_links += addresses
        return
    host.versions |= _versions_in(host.unparsed_links)
    host.unparsed_links.clear()
    versions = _versions_in(addresses) - host.versions
    for what, total, limit in (
        ("links", host.links + len(links), MAX_LINKS),
        ("versions", len(host.versions) + len(versions), MAX_VERSIONS),
    ):
        if total > limit:
            raise Unknown(redact(url), f"with it, the host's pages have more than the limit of {limit:,} {what}")
    host.links += len(links)
    host.versions |= versions


def _versions_in(addresses: Sequence[str]) -> set[str]:
    found = (_VERSION.search(address, address.rfind("/")) for address in addresses)
    return {version[0] for version in found if version}
