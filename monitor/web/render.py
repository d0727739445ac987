"""Pages, their addresses, and turning them into text. Whatever an index wrote stays text here."""

import re
import zlib
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2

from checks.cuda.toolkits import oldest_driver
from checks.model.cell import Cell, Verdict, as_globs
from checks.model.finding import Level
from checks.model.report import timestamp
from checks.model.wording import count, megabytes
from monitor import __version__
from monitor.alerts.queries import IncidentView
from monitor.config.watch import Watch
from monitor.errors import NotFoundError
from monitor.history.calendar import Mark
from monitor.receivers.wording import absence, length, moment, place, why_ended
from monitor.text import printable
from monitor.web import wording
from monitor.web.matrix import SHARE_NIGHTS, Tile, strip_writer, summary
from monitor.web.site import Site

Segments = tuple[str, ...]  # of a path
LOCK_NAMES = {"pip": "requirements.txt", "conda": "explicit.txt"}
STATIC = Path(__file__).parent / "static"
# Also written into each page, since a static host sends no such header.
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'"
)

THIS_SITE = "https://THIS-SITE/"  # in addresses to copy, if there is no `public_url`; the script fills it in

_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*")


def watch_route(watch: str, *rest: str) -> Segments:
    return "watches", watch, *rest


def cell_route(watch: str, cell: Cell | str) -> Segments:
    return watch_route(watch, "cells", *(cell.split("/") if isinstance(cell, str) else cell))


def constraints_route(watch: Watch, variant: str) -> Segments:
    """Only pip watches have constraints."""
    return watch_route(watch.name, "constraints", f"{variant}.txt")


def lock_route(watch: Watch, cell: Cell) -> Segments:
    return *cell_route(watch.name, cell), LOCK_NAMES[watch.kind]


def numbered_routes(first: Segments, number: int, last: int) -> tuple[Segments | None, Segments, Segments | None]:
    """Return the addresses of one page of a list, between those of its newer and older neighbours."""
    if not 1 <= number <= last:
        raise NotFoundError(f"There is no page {number} of {first[-1]}; the last is page {last}.")
    newer, this, older = (first if page == 1 else (*first, "page", str(page)) for page in range(number - 1, number + 2))
    return newer if number > 1 else None, this, older if number < last else None


class Links(NamedTuple):
    """Addresses are relative, so the site works under any path prefix and from a folder."""

    root: str  # what leads from the page at hand to the top of the site; empty, or ending in a slash
    static: bool = False  # each page is the index.html of a folder

    def file(self, *route: str) -> str:
        return self.root + "/".join(quote(segment, safe="") for segment in route) or "./"

    def page(self, *route: str) -> str:
        return self.file(*route, "index.html") if self.static else self.file(*route)

    def watch(self, watch: str, *rest: str) -> str:
        return self.page(*watch_route(watch, *rest))

    def cell(self, watch: str, cell: Cell | str) -> str:
        return self.page(*cell_route(watch, cell))

    def night(self, watch: str, night: date) -> str:
        return self.watch(watch, "nights", night.isoformat())

    def incident(self, number: int) -> str:
        return self.page("incidents", str(number))


class Page(NamedTuple):
    route: Segments
    template: str
    context: dict[str, Any]
    status: int = 200

    @property
    def file(self) -> Segments:
        """Its path in an export."""
        return (*self.route, "index.html") if self.template.endswith(".html") else self.route


def render(site: Site, page: Page, *, static: bool = False) -> str:
    return _templates().get_template(page.template).render(_shared(site, page, static) | page.context)


def macro(site: Site, page: Page, template: str, name: str) -> Any:
    """Return a template's macro, with its links as they are on an exported page."""
    return getattr(_templates().get_template(template).make_module(_shared(site, page, static=True)), name)


def _shared(site: Site, page: Page, static: bool) -> dict[str, Any]:
    return {
        "links": Links("../" * len((page.file if static else page.route)[1:]), static),
        "public": Links((site.config.service.public_url or THIS_SITE).rstrip("/") + "/", static),
        "names": site.names,
        "config_option": (config := site.config_option(static=static)),
        "options": [*config, *(("--branch", site.branch) if site.branch else ())],  # of the commands that use history
        "now": site.clock(),
    }


def _by_name(*values: Any) -> dict[str, Any]:
    return {value.__name__: value for value in values}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("monitor.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # XML has no way to write most control characters, and UTF-8 none for half a surrogate pair.
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"tile": Tile.of, "duration": length}
    environment.filters |= _by_name(wording.prose, wording.evidence_shown, wording.passages)
    environment.filters |= _by_name(wording.offer_note, wording.mute_command, oldest_driver, as_globs)
    environment.filters |= _by_name(wording.cadence, wording.platform_title, wording.cell_title, place)
    environment.filters |= _by_name(absence, why_ended, moment, timestamp, count, megabytes, summary)
    environment.tests["web_address"] = lambda value: bool(_WEB_ADDRESS.fullmatch(value or ""))
    environment.tests["holding"] = IncidentView.holds
    environment.globals |= _by_name(Level, Mark, Verdict, constraints_route, lock_route)
    environment.globals |= _by_name(strip_writer, wording.command_line) | {
        "version": __version__,
        "assets": f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(STATIC.iterdir()))):x}",
        "policy": POLICY,
        "signs": wording.SIGNS,
        "SHARE_NIGHTS": SHARE_NIGHTS,
        "THIS_SITE": THIS_SITE,
    }
    return environment
