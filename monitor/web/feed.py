"""The Atom feed of incidents."""

from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5

from checks.model.report import timestamp
from monitor.web.links import Links
from monitor.web.render import Page
from monitor.web.site import Site

ENTRIES = 50


def feed(site: Site, *, static: bool = False) -> Page:
    """Make the feed. Without a `public_url` its links are relative to its own address."""
    incidents = site.incidents(limit=ENTRIES)
    public = site.config.service.public_url
    context = {
        "id": _urn(public or "", *site.names),
        "updated": max((incident.updated_at for incident in incidents), default=datetime.fromtimestamp(0, UTC)),
        # An incident that returns is a new entry, so that readers show it again.
        "entries": [(_urn(one.watch, one.check, str(one.id), timestamp(one.opened_at)), one) for one in incidents],
    }
    absolute = {"links": Links(public.rstrip("/") + "/", static)} if public else {}
    return Page(("incidents.atom",), "feed.xml", context | absolute)


def _urn(*parts: str) -> str:
    return uuid5(NAMESPACE_URL, "/".join(("nightly-monitor", *parts))).urn
