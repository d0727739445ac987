"""The dashboard as a folder of static files.

Only a few pages hold the time of a scan. The others learn it from `scans.js`, so a scan that finds the same leaves them
as they are, and they are not even made again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from checks.model.cell import marker_environment
from checks.model.groups import grouped
from checks.model.plain import digest_of
from checks.model.report import Offer, report_json, timestamp
from checks.model.status import CellStatus, Health
from monitor import __version__
from monitor.errors import StorageError, UsageError
from monitor.history import queries
from monitor.history.nights import DAY, NOT_JUDGED
from monitor.web.pages.board import cell_badge, overview_page, watch_badge, watch_page
from monitor.web.pages.checks import checks_page
from monitor.web.pages.gpus import answers_ahead, gpus_page
from monitor.web.pages.incidents import count_incident_pages, feed, incident_page, incidents_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import cell_pages, count_nights_pages, nights_page
from monitor.web.render import STATIC, Page, constraints_route, lock_route, render
from monitor.web.site import Site
from monitor.web.status import WatchStatus

MANIFEST = ".nightly-monitor"  # a line for each file of the last export: its path, a tab, and its stamp if it has one


class ExportFolder:
    """Only files of its own are replaced or removed. All are gathered first, so that none is written if one may not be.

    A stamp is a digest of all that some files were made from. Files with the same stamp need not be made again.
    """

    def __init__(self, path: Path, common: object) -> None:
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; name a folder")
        self._path, self._top, self._common = path, path.resolve(), common  # `common` goes into every stamp
        lines = (path / MANIFEST).read_text("utf-8", "replace").splitlines() if (path / MANIFEST).exists() else []
        self._earlier = {name: stamp for name, _, stamp in (line.partition("\t") for line in lines)}
        self._by_stamp = grouped((stamp, name) for name, stamp in self._earlier.items())
        self._stamps: dict[str, str] = {}
        self._changed: dict[str, bytes] = {}

    def published(self, prefix: str, suffix: str) -> dict[str, str]:
        """Read the texts of the last export whose paths start and end so."""
        paths = {name: self._file(name) for name in self._earlier if name.startswith(prefix) and name.endswith(suffix)}
        return {name: path.read_text("utf-8", "replace") for name, path in paths.items() if path.is_file()}

    def new_stamp(self, *made_from: object) -> str | None:
        """Return the stamp for some files; or None, and keep them, if the last export has them already."""
        stamp = digest_of((self._common, made_from), 20)
        names = self._by_stamp.get(stamp)
        if not (names and all((self._path / name).is_file() for name in names)):
            return stamp
        self._stamps.update(dict.fromkeys(names, stamp))
        return None

    def add(self, name: str, content: bytes, stamp: str = "") -> None:
        path = self._file(name)
        present = path.read_bytes() if path.exists() else None
        if present and name not in self._earlier:
            raise UsageError(f"{path} is not from an earlier export; move it, or name another folder")
        self._stamps[name] = stamp
        if present != content:
            self._changed[name] = content

    def write(self) -> int:
        """Bring the folder up to date, and return how many files changed."""
        gone = {name: self._file(name) for name in self._earlier.keys() - self._stamps.keys()}
        self._path.mkdir(parents=True, exist_ok=True)
        self._write_manifest(dict.fromkeys([*self._earlier, *self._stamps], ""))  # so that one cut short is redone
        for name, content in self._changed.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._path / name).write_bytes(content)
        for name, path in gone.items():
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a folder that still holds something
                for parent in Path(name).parents[:-1]:
                    (self._path / parent).rmdir()
        self._write_manifest(self._stamps)
        return len(self._changed)

    def _file(self, name: str) -> Path:
        if not (self._path / name).resolve().is_relative_to(self._top):
            raise UsageError(f"{self._path / name} leads out of {self._path}; nothing was written")
        return self._path / name

    def _write_manifest(self, stamps: dict[str, str]) -> None:
        (self._path / MANIFEST).write_text("".join(f"{name}\t{stamps[name]}\n" for name in sorted(stamps)), "utf-8")


def export_site(site: Site, path: Path) -> int:
    """Bring an export up to date, touching no other file. Return how many files it wrote."""
    common = _code_digest(), site.names, site.config.service.public_url, site.config_option(static=True), site.branch
    try:
        _gather(site, folder := ExportFolder(path, common))
        return folder.write()
    except OSError as error:
        raise StorageError(f"cannot write to {error.filename or path}: {error.strerror}") from None


def _gather(site: Site, folder: ExportFolder) -> None:
    statuses = site.statuses()
    _add(site, folder, [overview_page(site, statuses), checks_page(), feed(site, static=True)])
    for status in statuses:
        _add_watch(site, folder, status)
    _add_incidents(site, folder, statuses)
    for path in STATIC.iterdir():
        folder.add(f"static/{path.name}", path.read_bytes())
    scans = {
        status.name: {"since": timestamp(status.report.scanned_at), "deadline": timestamp(status.deadline)}
        for status in statuses
        if status.report and status.deadline
    }
    folder.add("scans.js", _as_script(scans))
    reports = (status.report for status in statuses if status.report)
    folder.add("api/report.json", json.dumps(report_json(reports)).encode())
    folder.add(".nojekyll", b"")  # or GitHub Pages hides folders whose names begin with an underscore


def _add_watch(site: Site, folder: ExportFolder, status: WatchStatus) -> None:
    watch = status.watch
    _add(site, folder, [watch_page(site, status)])
    published = folder.published(f"watches/{status.name}/", ".txt")
    for path, text in _exported_pins(status, published).items():
        folder.add(path, text.encode())
    with site.database.read() as session:
        digests = queries.night_digests(session, status.name)
        spans = queries.finding_spans(session, status.name, date.min, date.max)
    settings = status.name, watch.kind, watch.installer, status.is_nightly, dict(watch.repositories)
    incidents = [(one.id, one.updated_at, one.issue_url) for one in site.incidents(status.name, open_only=True)]
    today = settings, digests, site.mutes(), incidents, status.is_old, status.report and status.report.due
    if stamp := folder.new_stamp(today):
        _add(site, folder, _pages_of_today(site, status), stamp)
        for name, table in answers_ahead(site, status) if status.report else ():
            folder.add(f"watches/{status.name}/gpus/{name}.js", _as_script(table), stamp)
    cells = [(cell.cell, cell.report.verdict in NOT_JUDGED) for cell in status.cells]
    before = None
    for night in status.nights:
        own = [span.model_dump_json() for span in spans if span.touches(night)]
        is_recent = status.report and night >= status.report.due - DAY
        made_from = today if is_recent else (settings, cells, status.nights[0], digests.get(night), before)
        if stamp := folder.new_stamp(night, own, made_from):
            _add(site, folder, [night_page(site, status, night)], stamp)
        before = digests.get(night, before)


def _add_incidents(site: Site, folder: ExportFolder, statuses: list[WatchStatus]) -> None:
    by_name = {status.name: status for status in statuses}
    _add(site, folder, (incidents_page(site, statuses, number + 1) for number in range(count_incident_pages(site))))
    for incident in site.incidents():
        stamp = folder.new_stamp(incident.to_json()) if incident.closed_at else ""
        if stamp is not None:
            _add(site, folder, [incident_page(site, incident, by_name.get(incident.watch))], stamp)


def _add(site: Site, folder: ExportFolder, pages: Iterable[Page], stamp: str = "") -> None:
    for page in pages:
        folder.add("/".join(page.file), render(site, page, static=True).encode(), stamp)


def _pages_of_today(site: Site, status: WatchStatus) -> Iterator[Page]:
    yield from (gpus_page(site, status, {}), watch_badge(status))
    yield from (nights_page(site, status, number) for number in range(1, count_nights_pages(status) + 1))
    yield from cell_pages(site, status, status.cells) if status.cells else ()
    yield from (cell_badge(status, cell) for cell in status.cells)


def _as_script(data: object) -> bytes:
    """A page that is opened from a folder may load a script, and may not fetch JSON."""
    return f"document.currentScript.data = {json.dumps(data)};\n".encode()


@cache
def _code_digest() -> str:
    """Identify the code that makes the pages. An install from git may change while its version does not."""
    files = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
    return __version__ + hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _exported_pins(status: WatchStatus, published: Mapping[str, str]) -> dict[str, str]:
    """Write a watch's constraints and locks, by path. Where the scan could not tell, the `published` pins stay."""
    files = {} if status.report and status.report.complete else dict(published)
    for variant in status.variants if status.watch.kind == "pip" else ():
        path = "/".join(constraints_route(status.watch, variant))
        cells = [cell for cell in status.cells if cell.cell.variant == variant and cell.health is not Health.RETIRED]
        if cells and path in published and all(cell.is_undecided and not cell.held_back_by for cell in cells):
            files[path] = published[path]
        else:
            carried = (_with_pins(cell, published.get(path, "")) if cell.is_undecided else cell for cell in cells)
            files[path] = status.constraints(variant, carried)
    for cell in status.cells:
        path = "/".join(lock_route(status.watch, cell.cell))
        is_kept = cell.is_undecided and path in published and not _has_bad_build(published[path], cell)
        files[path] = published[path] if is_kept else status.lock(cell)
    return files


def _with_pins(status: CellStatus, constraints: str) -> CellStatus:
    """Recommend what a constraints file pins in a cell, as pip would read it there, unless an error names that."""
    environment, versions = marker_environment(status.cell.platform, status.cell.python), dict[str, str]()
    for line in constraints.splitlines():
        with suppress(InvalidRequirement):  # a comment
            pin = Requirement(line)
            if not pin.marker or pin.marker.evaluate(environment):
                versions.update((pin.name, clause.version) for clause in pin.specifier if clause.operator == "==")
    offer = Offer(status.cell, None, versions, status.report.command)
    if not versions or status.errors_against(offer):
        return status
    return replace(status, report=replace(status.report, earlier_good=offer), recommended=offer)


def _has_bad_build(lock: str, status: CellStatus) -> bool:
    gets = status.report.gets or {}
    files = [gets[name].file for name in status.report.tracked if name in gets]
    return bool(status.held_back_by and files) and all(file in unquote(lock) for file in files)
