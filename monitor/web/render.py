"""Turning a page into text. Whatever an index wrote stays text here."""

import re
import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from checks.model.cell import Verdict, as_globs
from checks.model.report import timestamp
from checks.model.wording import count, megabytes
from monitor import __version__
from monitor.text import printable
from monitor.web import wording
from monitor.web.gpus import Support
from monitor.web.links import Links, Route
from monitor.web.nights import Mark
from monitor.web.site import Site

STATIC = Path(__file__).parent / "static"
# Also written into each page, since a static host sends no such header.
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'"
)

_URL = re.compile(r"""(?<![\w:+.-])(https?://[^\s<>"'`]*[^\s<>"'`.,;:!?)\]])""")
_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*")


@dataclass(frozen=True)
class Page:
    route: Route
    template: str
    context: dict[str, Any] = field(default_factory=dict)
    status: int = 200


def render(site: Site, page: Page, *, static: bool = False) -> str:
    shared = {"links": Links.on(page.route, static=static), "names": site.names, "now": site.clock()}
    return _templates().get_template(page.template).render(shared | page.context)


def linked(text: str) -> Markup:
    """`text` with its http(s) URLs as links. Jinja's `urlize` would also link mail addresses and bare host names."""
    link = Markup('<a href="{0}" rel="nofollow noreferrer">{0}</a>')
    parts = _URL.split(printable(text))
    return Markup().join(link.format(part) if place % 2 else escape(part) for place, part in enumerate(parts))


def _without_controls(value: object) -> object:
    """XML has no way to write most control characters, and UTF-8 none for half a surrogate pair."""
    return printable(value) if type(value) is str else value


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
    environment.filters |= {
        "linked": linked,
        "tuple": tuple,
        "timestamp": timestamp,
        "count": count,
        "megabytes": megabytes,
        "globs": as_globs,
        "day": wording.day,
        "moment": wording.moment,
        "duration": wording.duration,
        "cadence": wording.cadence,
        "platform": wording.platform_title,
        "offer_note": wording.offer_note,
    }
    environment.tests["web_address"] = lambda value: bool(_WEB_ADDRESS.fullmatch(value or ""))
    environment.globals |= {
        "version": __version__,
        "assets": f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(STATIC.iterdir()))):x}",
        "policy": POLICY,
        "memoised": lambda macro: cache(lambda *arguments: macro(*arguments)),
        "meanings": wording.MEANINGS,
        "Mark": Mark,
        "Support": Support,
        "Verdict": Verdict,
    }
    return environment
