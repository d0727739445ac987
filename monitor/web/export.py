"""The dashboard as a folder of static files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from checks.model.report import report_json
from monitor.alerts.queries import list_incidents
from monitor.errors import StorageError, UsageError
from monitor.web import badges, pages
from monitor.web.feed import feed
from monitor.web.locks import lock_files
from monitor.web.render import STATIC, Page, render
from monitor.web.site import Site
from monitor.web.status import Status

MANIFEST = ".nightly-monitor"  # the files of the last export, one a line


def export_site(site: Site, folder: Path) -> int:
    """Replaces an earlier export and touches no other file. Returns how many files it wrote."""
    files = dict(_files(site))
    try:
        _write(folder, files)
    except OSError as error:
        raise StorageError(f"cannot write to {error.filename or folder}: {error.strerror}") from None
    return len(files)


def _files(site: Site) -> Iterator[tuple[str, bytes]]:
    statuses = site.statuses()
    for page in _pages(site, statuses):
        route = (*page.route, "index.html") if page.template.endswith(".html") else page.route
        yield "/".join(route), render(site, page, static=True).encode()
    for status in statuses:
        yield from lock_files(status.watch, status.report) if status.report else ()
    for path in STATIC.iterdir():
        yield f"static/{path.name}", path.read_bytes()
    yield "api/report.json", json.dumps(report_json(each.report for each in statuses if each.report)).encode()
    yield ".nojekyll", b""  # or GitHub Pages hides folders whose names begin with an underscore


def _pages(site: Site, statuses: list[Status]) -> Iterator[Page]:
    yield from (pages.overview(site, statuses), pages.checks(), feed(site))
    for status in statuses:
        yield from (pages.watch(site, status), pages.nights(site, status), pages.gpus(status, {}))
        yield badges.watch_badge(status)
        for cell in status.cells:
            yield from (pages.cell(site, status, cell), badges.cell_badge(status, cell))
    for number in range(1, pages.incident_pages(site) + 1):
        yield pages.incidents(site, number)
    with site.database.read() as session:
        incidents = list_incidents(session, watches=site.names, limit=None)
    by_name = {status.name: status for status in statuses}
    for incident in incidents:
        yield pages.incident(incident, by_name[incident.watch])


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
