"""Turning a page into text. Whatever an index wrote stays text here."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

import jinja2
from markupsafe import Markup

from checks.cuda.toolkits import oldest_driver
from checks.model.cell import Verdict, as_globs
from checks.model.finding import Level
from checks.model.report import timestamp
from checks.model.wording import count, megabytes
from monitor import __version__
from monitor.alerts.queries import IncidentView
from monitor.history.calendar import Mark
from monitor.receivers.wording import absence, length, moment, place, why_ended
from monitor.text import printable
from monitor.web import markup, remedies, wording
from monitor.web.gpu_support import Support
from monitor.web.links import Links, Segments
from monitor.web.locks import constraints_route, lock_route
from monitor.web.matrix import Tile
from monitor.web.site import Site
from monitor.web.strips import SHARE_NIGHTS, strip_writer

STATIC = Path(__file__).parent / "static"
# Also written into each page, since a static host sends no such header.
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'"
)

THIS_SITE = "https://THIS-SITE/"  # in addresses to copy, if there is no `public_url`; the script fills it in

_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*")


@dataclass(frozen=True)
class Page:
    route: Segments
    template: str
    context: dict[str, Any] = field(default_factory=dict)
    status: int = 200

    @property
    def file(self) -> Segments:
        """Its path in an export."""
        return (*self.route, "index.html") if self.template.endswith(".html") else self.route


def render(site: Site, page: Page, *, static: bool = False) -> str:
    return _templates().get_template(page.template).render(_shared(site, page, static) | page.context)


def macro(site: Site, page: Page, template: str, name: str) -> Callable[..., Markup]:
    """Return a template's macro, with its links as they are on an exported page."""
    module = _templates().get_template(template).make_module(_shared(site, page, static=True))
    return cast(Callable[..., Markup], getattr(module, name))


def _shared(site: Site, page: Page, static: bool) -> dict[str, Any]:
    public = site.config.service.public_url
    return {
        "links": Links("../" * len((page.file if static else page.route)[1:]), static),
        "public": Links(public.rstrip("/") + "/" if public else THIS_SITE, static),
        "names": site.names,
        "config_option": (config := site.config_option(static=static)),
        "options": [*config, *(("--branch", site.branch) if site.branch else ())],  # of the commands that use history
        "now": site.clock(),
    }


def _without_controls(value: object) -> object:
    """XML has no way to write most control characters, and UTF-8 none for half a surrogate pair."""
    return printable(value) if type(value) is str else value


def _by_name(*values: Any) -> dict[str, Any]:
    return {value.__name__: value for value in values}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("monitor.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"tile": Tile.of, "duration": length}
    environment.filters |= _by_name(markup.prose, markup.evidence_shown, markup.passages)
    environment.filters |= _by_name(remedies.offer_note, remedies.mute_command, oldest_driver, as_globs)
    environment.filters |= _by_name(wording.cadence, wording.platform_title, wording.cell_title, place)
    environment.filters |= _by_name(absence, why_ended, moment, timestamp, count, megabytes)
    environment.tests["web_address"] = lambda value: bool(_WEB_ADDRESS.fullmatch(value or ""))
    environment.tests["holding"] = IncidentView.holds
    environment.globals |= _by_name(Level, Mark, Support, Verdict)
    environment.globals |= _by_name(constraints_route, lock_route, strip_writer, remedies.command_line) | {
        "version": __version__,
        "assets": f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(STATIC.iterdir()))):x}",
        "policy": POLICY,
        "signs": wording.SIGNS,
        "SHARE_NIGHTS": SHARE_NIGHTS,
        "THIS_SITE": THIS_SITE,
    }
    return environment
