"""A first guess at a watch for an index or channel that has no preset."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlsplit

from checks.matrix.nights import RECENT
from checks.model.build import Build, Origin
from checks.model.evidence import Unknown
from checks.model.variant import parse_variant, split_label
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials, without_secrets
from monitor.fetch.once import Once
from monitor.sources.pip.listings import Listings, Place
from monitor.sources.pip.tags import Machines
from monitor.text import redact

MOST_PROJECTS = 300  # whose pages are read
MOST_TRACKED = 3

Projects = Mapping[str, Sequence[Build]]


def suggest_watch(address: str, cache: Cache) -> tuple[dict[str, Any], list[str]]:
    """The keys of a watch, and other projects that could be added to it. Raises MonitorError."""
    url = without_secrets(address)
    with Http(cache, Credentials([address])) as http, closing(Once()) as once:
        try:
            source, projects = _pip(Listings(http, once, Machines((2, 28), (14, 0))), url)
            if not projects:
                source, projects = _conda(http, url)
        except Unknown as read_error:
            raise MonitorError(f"could not read {read_error}") from None
    if not projects:
        raise MonitorError(f"{redact(url)} is not a simple index, a page of wheels or a conda channel with any file")
    ranked = _ranked(projects)
    tracked = ranked[:MOST_TRACKED]
    watch = {"name": re.sub(r"-cu(da)?\d+.*", "", tracked[0]), **source, "install": tracked}
    return watch | _variants(watch, [projects[name] for name in tracked]), ranked[MOST_TRACKED:]


def _pip(listings: Listings, url: str) -> tuple[dict[str, Any], Projects]:
    """The address may be an index's root, one of its project pages, or a flat page of files."""
    parent, _, last = url.rstrip("/").rpartition("/")
    index = Place(url.rstrip("/"), own=True)
    if names := sorted(listings.projects(index))[:MOST_PROJECTS] if not last.endswith(".html") else []:
        for name in names:
            listings.start(index, name)
        found = {name: files for name in names if (files := _files_or_none(listings, index, name))}
        if found:
            return {"kind": "pip", "index": index.url}, found
    for page in dict.fromkeys([url, f"{index.url}/"]):
        flat = Place(page, own=True, flat=True)
        if found := {name: listings.files(flat, name) for name in listings.projects(flat)}:
            is_project = list(found) == [last] and urlsplit(parent).hostname
            return {"kind": "pip", **({"index": parent} if is_project else {"find_links": [page]})}, found
    return {}, {}


def _files_or_none(listings: Listings, index: Place, name: str) -> Sequence[Build]:
    try:
        return listings.files(index, name)
    except Unknown:  # a root page also links to folders that are no projects
        return ()


def _conda(http: Http, url: str) -> tuple[dict[str, Any], Projects]:
    from rattler import Channel

    from monitor.sources.conda import records, repodata

    origin, projects = Origin(url, url, own=True), dict[str, list[Build]]()
    with http.cache.scratch() as folder:
        for subdir in ("linux-64", repodata.NOARCH):
            repo = repodata.load(http, folder, Channel(url), subdir)
            for name in repo.package_names()[:MOST_PROJECTS] if repo else ():
                found = repo.load_records(name) if repo else []
                projects.setdefault(name, []).extend(records.to_build(record, origin, subdir) for record in found)
    return {"kind": "conda", "channels": [url.rstrip("/"), "conda-forge"]}, {
        name: each for name, each in projects.items() if each
    }


def _night(build: Build) -> date:
    return build.night or build.uploaded or date.min


def _ranked(projects: Projects) -> list[str]:
    """Those that look like nightlies and are still built, the ones with the most recent files first."""
    nightly = {name: builds for name, builds in projects.items() if any(each.dated for each in builds)}
    nightly = nightly or {
        name: builds for name, builds in projects.items() if any(re.search(r"dev|a\d", each.version) for each in builds)
    }
    nightly = nightly or dict(projects)
    newest = max(_night(build) for builds in nightly.values() for build in builds)
    counts = {
        name: sum(newest - _night(build) <= timedelta(days=7) for build in builds) for name, builds in nightly.items()
    }
    return sorted((name for name in counts if counts[name]), key=lambda name: (-counts[name], len(name), name))


def _variants(watch: dict[str, Any], tracked: Sequence[Sequence[Build]]) -> dict[str, Any]:
    """Placeholders where the address or the projects' names hold the variant."""
    newest = max(map(_night, tracked[0]))
    labels = {each.variant for builds in tracked for each in builds if each.variant and newest - _night(each) <= RECENT}
    variants = sorted(labels, key=parse_variant)
    parent, _, last = watch.get("index", "").rpartition("/")
    if last and split_label(last) == (last, ""):
        return {"index": f"{parent}/{{variant}}", "variants": [last]}
    if any(re.search(r"-cu(da)?\d\d\b", name) for name in watch["install"]):
        install = dict.fromkeys(re.sub(r"(-cu(?:da)?)\d\d\b", r"\1{cuda_major}", name) for name in watch["install"])
        return {"install": list(install), "variants": variants}
    if len(variants) > 1 and "index" in watch:  # the page above the variants
        return {"index": f"{watch['index']}/{{variant}}", "variants": variants}
    return {"variants": variants} if len(variants) == 1 else {}
