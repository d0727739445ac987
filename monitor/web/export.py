"""The dashboard as a folder of static files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from checks.model.report import report_json
from monitor.errors import StorageError, UsageError
from monitor.web import badges
from monitor.web.exported_advice import answer_files
from monitor.web.feed import feed
from monitor.web.locks import lock_files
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

MANIFEST = ".nightly-monitor"  # the files of the last export, one a line


def export_site(site: Site, folder: Path) -> int:
    """Replace an earlier export, touching no other file. Return how many files it wrote."""
    files = dict(_files(site))
    try:
        _write(folder, files)
    except OSError as error:
        raise StorageError(f"cannot write to {error.filename or folder}: {error.strerror}") from None
    return len(files)


def _files(site: Site) -> Iterator[tuple[str, bytes]]:
    statuses = site.statuses()
    for page in _pages(site, statuses):
        yield "/".join(page.file), render(site, page, static=True).encode()
    for status in statuses:
        if status.report:
            yield from lock_files(status.watch, status.report)
            yield from answer_files(site, status)
    for path in STATIC.iterdir():
        yield f"static/{path.name}", path.read_bytes()
    yield "api/report.json", json.dumps(report_json(status.report for status in statuses if status.report)).encode()
    yield ".nojekyll", b""  # or GitHub Pages hides folders whose names begin with an underscore


def _pages(site: Site, statuses: list[WatchStatus]) -> Iterator[Page]:
    yield from (overview_page(site, statuses), checks_page(), feed(site, static=True))
    for status in statuses:
        yield from _pages_of_watch(site, status)
    for number in range(1, count_incident_pages(site) + 1):
        yield incidents_page(site, number)
    by_name = {status.name: status for status in statuses}
    for incident in site.incidents():
        yield incident_page(site, incident, by_name.get(incident.watch))


def _pages_of_watch(site: Site, status: WatchStatus) -> Iterator[Page]:
    yield from (watch_page(site, status), gpus_page(site, status, {}), badges.watch_badge(status))
    for number in range(1, count_nights_pages(site, status) + 1):
        yield nights_page(site, status, number)
    for night in site.nights(status):
        yield night_page(site, status, night)
    if status.cells:
        calendar, incidents = site.calendar(status, NIGHTS_A_PAGE), site.incidents(status.name, open_only=True)
        for cell in status.cells:
            yield from (cell_page(status, cell, calendar, incidents), badges.cell_badge(status, cell))


def _write(folder: Path, files: dict[str, bytes]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder")
    manifest, top = folder / MANIFEST, folder.resolve()
    earlier = set(manifest.read_text("utf-8", "replace").splitlines()) if manifest.exists() else set()
    for name in sorted({*files, *earlier}):
        if not (path := (folder / name).resolve()).is_relative_to(top):
            raise UsageError(f"{folder / name} leads out of {folder}; nothing was written")
        if name not in earlier and path.exists() and path.stat().st_size:
            raise UsageError(f"{folder / name} is not from an earlier export; move it, or name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    manifest.write_text("\n".join(sorted({*files, *earlier})), "utf-8")  # so that an export cut short can be redone
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # a folder that still holds something
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
    manifest.write_text("\n".join(sorted(files)), "utf-8")
