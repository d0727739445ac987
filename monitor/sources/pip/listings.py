"""Fetching index pages, each once a scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from packaging.version import Version

from checks.model.build import Build, Origin, RefusedFile
from checks.model.evidence import Unknown
from monitor.fetch.client import ABSENT, Http
from monitor.fetch.hosts import LARGE, Host
from monitor.fetch.pages import Document, forget, get_page
from monitor.fetch.threads import Once
from monitor.secrets import with_login_of
from monitor.sources.health import EMPTY, HealthLedger
from monitor.sources.overlay import GIVEN, LocalFile
from monitor.sources.pip.builds import Release, linked_builds, refused_files, to_releases
from monitor.sources.pip.links import Ending, InvalidIndexPage, PageLink, ending_of, read_links, read_projects
from monitor.sources.pip.machines import Machines
from monitor.text import redact

T = TypeVar("T")

MAX_PAGE = 64 << 20
MAX_LINKS = 500_000  # that one scan reads from one host
MAX_VERSIONS = 100_000  # among those links; a new version costs eight times as much as a link
ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"

_VERSION = re.compile(r"-\d[^-/]*")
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


class IndexPage(NamedTuple):
    status: int
    projects: Mapping[str, Mapping[Version, Release]] = {}
    names: Sequence[str] = ()  # of all linked files, also those that installers pass over
    ending: Ending | None = None  # None if no link names a file


class Listings:
    def __init__(self, http: Http, once: Once, machines: Machines, health: HealthLedger | None = None) -> None:
        self._http, self._once, self._machines, self._health = http, once, machines, health or HealthLedger()
        self._links, self._versions = Counter[Host](), defaultdict[Host, set[str]](set)

    def start(self, place: Location, project: str) -> Future[IndexPage]:
        return self._once.start(("page", place.page(project), place.own), self._read, place, project)

    def releases(self, place: Location, project: str) -> Mapping[Version, Release]:
        return self.start(place, project).result().projects.get(project, {})

    def files(self, place: Location, project: str, versions: Iterable[Version] | None = None) -> list[Build]:
        """List a project's files, or only those of some versions."""
        releases = self.releases(place, project)
        wanted = releases.values() if versions is None else filter(None, map(releases.get, versions))
        return [build for release in wanted for build in release.builds()]

    def refused(self, place: Location, project: str) -> list[RefusedFile]:
        taken = {build.file for build in self.files(place, project)}
        return refused_files((name for name in self.start(place, project).result().names if name not in taken), project)

    def given(self, files: Sequence[LocalFile]) -> Location:
        """Make a find-links page of local files."""
        links = (
            PageLink(f"{path.as_uri().removeprefix('file://')}#sha256={sha256}", upload_time=str(moment), size=size)
            for _, path, size, sha256, moment, _ in files
        )
        self._once.offer(("page", GIVEN.base, True), IndexPage(200, to_releases(links, GIVEN, self._machines)))
        return Location(GIVEN.base, own=True, flat=True)

    def linked(self, name: str, url: str) -> Sequence[Build]:
        """Return the file that a requirement names by its address."""
        return self._once.here(("linked", name, url), linked_builds, name, url, self._machines)

    def projects(self, place: Location) -> set[str]:
        """Return the names on the root page; none if that cannot be read."""
        try:
            if not place.root:
                return {name for name in self.start(place, "").result().projects if self.files(place, name)}
            return set(self._once.start(("root", place.root), _read_root, self._http, place.root).result())
        except Unknown:
            return set()

    def _read(self, place: Location, project: str) -> IndexPage:
        """Fetch a page, and note what it shows of its source's health. Raises Unknown."""
        url, label, health = place.page(project), redact(place.url), self._health
        try:
            page = _get(self._http, url, partial(self._parse, place, project))
        except InvalidIndexPage as error:
            forget(self._http, url)
            if place.own and not error.past_limit and health.has_been_without_files(url):
                return IndexPage(200)
            raise Unknown(redact(url), str(error)) from None
        except Unknown:
            health.unanswered(url)
            raise
        if page.status in ABSENT:
            health.absent(label, url, page.status, place.root)
        elif page.ending is None:
            forget(self._http, url)
            if not (place.own and health.has_been_without_files(url)):
                health.absent(label, url, EMPTY, place.root)
        else:
            if page.ending is Ending.OPEN:
                forget(self._http, url)
                health.unclosed(label, url)
            health.served(label, url, page.ending is Ending.CLOSED)
        return page

    def _parse(self, place: Location, project: str, document: Document) -> IndexPage:
        if document.status != 200:
            return IndexPage(document.status)
        url, any_type = place.page(project), place.flat and self._machines.installer.reads_any_content_type
        base, links = read_links(document, None if place.flat else project, any_type)
        self._count(url, names := [link.filename for link in links])
        if not links:
            return IndexPage(200)
        if "@" in place.url:  # so that a lock can be installed
            base = with_login_of(place.url, base)
            for link in links:
                link.url = with_login_of(place.url, link.url)
        origin = Origin(redact(place.url), base, place.own)
        return IndexPage(200, to_releases(links, origin, self._machines), names, ending_of(document))

    def _count(self, url: str, names: Sequence[str]) -> None:
        """Add a page to its host's totals, or raise Unknown. A page that is refused leaves room for smaller ones."""
        host, too_many = self._http.host_of(url), "with it, the host's pages have more than the limit of"
        if self._links[host] + len(names) > MAX_LINKS:
            raise Unknown(redact(url), f"{too_many} {MAX_LINKS:,} links")
        versions = set(_VERSION.findall("/".join(names))) - self._versions[host]
        if len(self._versions[host]) + len(versions) > MAX_VERSIONS:
            raise Unknown(redact(url), f"{too_many} {MAX_VERSIONS:,} versions")
        self._links[host] += len(names)
        self._versions[host] |= versions


def lists_files(http: Http, url: str) -> bool:
    """Ask again whether a page links to files or, as a root page does, to projects."""

    def has_links(page: Document) -> bool:
        try:
            return bool(read_links(page, None, any_type=True)[1])
        except InvalidIndexPage:
            return bool(read_projects(page))

    try:
        return _get(http, url, lambda page: page.status == 200 and has_links(page), store=False)
    except Unknown:
        return False


def _get(http: Http, url: str, parse: Callable[[Document], T], store: bool = True) -> T:
    def unless_refused(page: Document) -> T:
        host = http.host_of(url)
        host.admit(url, len(page.body))
        try:
            return parse(page)
        except (InvalidIndexPage, Unknown):
            if len(page.body) > LARGE:
                host.wasted.add(url)
            raise

    def in_parser_thread(page: Document) -> T:
        return _PARSER.submit(unless_refused, page).result() if page.body else parse(page)

    return get_page(http, url, ACCEPT, MAX_PAGE, "an index page", in_parser_thread, store=store)


def _read_root(http: Http, url: str) -> set[str]:
    if not (projects := _get(http, url, read_projects)):
        forget(http, url)
    return projects
