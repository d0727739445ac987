"""The dashboard as a folder of static files.

Only a few pages hold the time of a scan. The others learn it from `scans.js`, so a scan that finds the same leaves them
as they are, and they are not even made again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from pathlib import Path

from checks.model.report import report_json, timestamp
from monitor import __version__
from monitor.errors import StorageError
from monitor.history import queries
from monitor.history.cell_nights import DAY, NOT_JUDGED
from monitor.web import badges
from monitor.web.export_folder import ExportFolder
from monitor.web.exported_advice import answer_files
from monitor.web.feed import feed
from monitor.web.links import watch_route
from monitor.web.locks import exported_pins
from monitor.web.pages.board import overview_page, watch_page
from monitor.web.pages.cell import cell_page
from monitor.web.pages.checks import checks_page
from monitor.web.pages.gpus import gpus_page
from monitor.web.pages.incidents import count_incident_pages, incident_page, incidents_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import NIGHTS_A_PAGE, count_nights_pages, nights_page
from monitor.web.render import STATIC, Page, render
from monitor.web.site import Site
from monitor.web.status import WatchStatus


def export_site(site: Site, folder: Path) -> int:
    """Bring an export up to date, touching no other file. Return how many files it wrote."""
    try:
        export = _Export(site, ExportFolder(folder))
        export.gather()
        return export.folder.write()
    except OSError as error:
        raise StorageError(f"cannot write to {error.filename or folder}: {error.strerror}") from None


class _Export:
    def __init__(self, site: Site, folder: ExportFolder) -> None:
        self.site, self.folder = site, folder
        public = site.config.service.public_url
        self._shared = _code_digest(), site.names, public, site.config_option(static=True), site.branch

    def gather(self) -> None:
        site, statuses = self.site, self.site.statuses()
        self._add([overview_page(site, statuses), checks_page(), feed(site, static=True)])
        for status in statuses:
            self._add_watch(status)
        self._add_incidents(statuses)
        for path in STATIC.iterdir():
            self.folder.add(f"static/{path.name}", path.read_bytes())
        scans = {
            status.name: {"since": timestamp(status.report.scanned_at), "deadline": timestamp(status.deadline)}
            for status in statuses
            if status.report and status.deadline
        }
        self.folder.add("scans.js", f"document.currentScript.data = {json.dumps(scans)};\n".encode())
        reports = (status.report for status in statuses if status.report)
        self.folder.add("api/report.json", json.dumps(report_json(reports)).encode())
        self.folder.add(".nojekyll", b"")  # or GitHub Pages hides folders whose names begin with an underscore

    def _add_watch(self, status: WatchStatus) -> None:
        site, watch = self.site, status.watch
        self._add([watch_page(site, status)])
        published = self.folder.published("/".join(watch_route(status.name, "")), ".txt")
        for path, text in exported_pins(status, published).items():
            self.folder.add(path, text.encode())
        with site.database.read() as session:
            digests = queries.night_digests(session, status.name)
            spans = queries.finding_spans(session, status.name, date.min, date.max)
        settings = status.name, watch.kind, watch.installer, status.pace, dict(watch.repositories)
        incidents = [(one.id, one.updated_at, one.issue_url) for one in site.incidents(status.name, open_only=True)]
        today = settings, digests, site.mutes(), incidents, status.is_old, status.report and status.report.due
        if stamp := self._new_stamp(today):
            self._add(_pages_of_today(site, status), stamp)
            for path, content in answer_files(site, status) if status.report else ():
                self.folder.add(path, content, stamp)
        cells = [(cell.cell, cell.report.verdict in NOT_JUDGED) for cell in status.cells]
        before = None
        for night in status.nights:
            own = [span.model_dump_json() for span in spans if span.touches(night)]
            is_recent = status.report and night >= status.report.due - DAY
            made_from = today if is_recent else (settings, cells, status.nights[0], digests.get(night), before)
            if stamp := self._new_stamp(night, own, made_from):
                self._add([night_page(site, status, night)], stamp)
            before = digests.get(night, before)

    def _add_incidents(self, statuses: list[WatchStatus]) -> None:
        site, by_name = self.site, {status.name: status for status in statuses}
        self._add(incidents_page(site, statuses, number) for number in range(1, count_incident_pages(site) + 1))
        for incident in site.incidents():
            stamp = self._new_stamp(incident.to_json()) if incident.closed_at else ""
            if stamp is not None:
                self._add([incident_page(site, incident, by_name.get(incident.watch))], stamp)

    def _add(self, pages: Iterable[Page], stamp: str = "") -> None:
        for page in pages:
            self.folder.add("/".join(page.file), render(self.site, page, static=True).encode(), stamp)

    def _new_stamp(self, *made_from: object) -> str | None:
        """Return the stamp for some files; None if the last export has them already."""
        stamp = hashlib.sha256(repr((self._shared, made_from)).encode()).hexdigest()[:20]
        return None if self.folder.keep(stamp) else stamp


def _pages_of_today(site: Site, status: WatchStatus) -> Iterator[Page]:
    yield from (gpus_page(site, status, {}), badges.watch_badge(status))
    for number in range(1, count_nights_pages(status) + 1):
        yield nights_page(site, status, number)
    if status.cells:
        calendar, incidents = site.calendar(status, NIGHTS_A_PAGE), site.incidents(status.name, open_only=True)
        for cell in status.cells:
            yield from (cell_page(status, cell, calendar, incidents), badges.cell_badge(status, cell))


@cache
def _code_digest() -> str:
    """Identify the code that makes the pages. An install from git may change while its version does not."""
    files = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    return __version__ + hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
