"""Fetching index pages, each once a scan."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from checks.model.build import Build, Origin
from checks.model.evidence import Unknown
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.fetch.pages import Page, get_page
from monitor.sources.overlay import GIVEN, LocalFile
from monitor.sources.pip.builds import to_builds
from monitor.sources.pip.links import InvalidIndexPage, Link, read_links, read_projects
from monitor.sources.pip.tags import Machines
from monitor.text import redact

MAX_PAGE = 64 << 20
ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"

# More threads would parse no faster, and each would keep the memory of the largest tree that it had built.
_PARSER = ThreadPoolExecutor(1, thread_name_prefix="parse")


class Place(NamedTuple):
    """An index, or a find-links page."""

    url: str
    own: bool
    flat: bool = False

    def page(self, project: str) -> str:
        return self.url if self.flat else f"{self.url.rstrip('/')}/{project}/"


class Listing(NamedTuple):
    status: int
    projects: Mapping[str, Sequence[Build]]


class Listings:
    def __init__(self, http: Http, once: Once, machines: Machines) -> None:
        self._http, self._once, self._machines = http, once, machines

    def start(self, place: Place, project: str) -> Future[Listing]:
        url = place.page(project)
        return self._once.start(("page", url, place.own), self._read, place, url, None if place.flat else project)

    def files(self, place: Place, project: str) -> Sequence[Build]:
        return self.start(place, project).result().projects.get(project, ())

    def given(self, files: Sequence[LocalFile]) -> Place:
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
        self._once.settle(("page", GIVEN.base, True), Listing(200, to_builds(links, GIVEN, self._machines)))
        return Place(GIVEN.base, own=True, flat=True)

    def linked(self, url: str) -> Mapping[str, Sequence[Build]]:
        """The file that a requirement names by its address."""
        origin = Origin(redact(url), url, own=True)
        return self._once.here(("linked", url), to_builds, [Link(url)], origin, self._machines)

    def projects(self, place: Place) -> set[str]:
        """The names on the root page; none if that cannot be read."""
        try:
            if place.flat:
                return set(self.start(place, "").result().projects)
            page = self._get(place.url.rstrip("/") + "/")
            return read_projects(page) if page.status == 200 else set()
        except (Unknown, InvalidIndexPage):
            return set()

    def _get(self, url: str) -> Page:
        return get_page(self._http, url, ACCEPT, MAX_PAGE, "an index page")

    def _read(self, place: Place, url: str, project: str | None) -> Listing:
        page = self._get(url)
        if page.status != 200:
            return Listing(page.status, {})
        return _PARSER.submit(self._parse, place, url, page, project).result()

    def _parse(self, place: Place, url: str, page: Page, project: str | None) -> Listing:
        try:
            base, links = read_links(
                page, project, any_type=place.flat and self._machines.installer.reads_any_content_type
            )
        except InvalidIndexPage as nonsense:
            raise Unknown(redact(url), str(nonsense)) from None
        return Listing(200, to_builds(links, Origin(redact(place.url), base, place.own), self._machines))
