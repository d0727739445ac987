"""Email, Discord, Teams, pagers and whatever else Apprise reaches: a short message for each event."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from pydantic import BeforeValidator, SecretStr

from checks.model.finding import Severity
from checks.model.wording import count, listing
from monitor.config.alerts import ReceiverSettings
from monitor.config.values import matched, secret_text
from monitor.incident import EventKind, Incident, pager_key
from monitor.receivers import wording
from monitor.receivers.interface import AlertBatch, DeliveryError, Notification, OneWayReceiver, ProbeResult
from monitor.receivers.wording import TEST_TEXT, TEST_TITLE, clip, defuse
from monitor.text import code_span

if TYPE_CHECKING:
    from apprise import NotifyBase

_FINDINGS = 3
_EVIDENCE_LINES = 4
_TYPES = {Severity.ERROR: "failure", Severity.WARNING: "warning", Severity.INFO: "info"}
# Apprise's pagers by their module, each with the setting that tells one alert from another.
PAGER_KEYS = {
    **dict.fromkeys(("pagerduty", "firehydrant", "goalert", "ilert", "incidentio", "squadcast"), "dedup"),
    "opsgenie": "alias",
    "jira": "alias",
    "splunk": "entity_id",
    "signl4": "external_id",
}
_PAGED = (EventKind.OPENED, EventKind.RETURNED, EventKind.WORSENED, EventKind.CLOSED)
_PAGE_TYPES = _TYPES | {Severity.INFO: "warning"}  # some pagers take `info` for a note on an alert that is open

# Apprise logs parts of the address. A failure is reported from the call's result instead.
logging.getLogger("apprise").propagate = False


def _address(value: Any) -> str:
    problem = 'is not one address for Apprise, such as "mailtos://…" or "discord://…"'
    return matched(r"\w+://.+", secret_text(value), problem)[0]


class AppriseSettings(ReceiverSettings):
    url: Annotated[SecretStr, BeforeValidator(_address)]

    @property
    def secrets(self) -> tuple[SecretStr, ...]:
        """The address and each longer part of it, since a token may stand anywhere."""
        parts = re.findall(r"[^/:@?&=]{6,}", self.url.get_secret_value().partition("://")[2])
        return (self.url, *map(SecretStr, [*parts, *map(unquote, parts)]))


class AppriseService(OneWayReceiver):
    def __init__(self, settings: AppriseSettings) -> None:
        self._settings = settings

    @cached_property
    def _service(self) -> "NotifyBase":
        from apprise import Apprise

        service = Apprise.instantiate(self._settings.url.get_secret_value())
        if service is None:
            raise DeliveryError("Apprise cannot use url: check its scheme and its parts", permanent=True)
        return service

    @property
    def _format(self) -> str:
        """Chat services take Markdown, in which outside text is set as code. All others get plain text."""
        return "markdown" if self._service.resolve_format("markdown") == "markdown" else "text"

    @property
    def _pager(self) -> str | None:
        module = type(self._service).__module__.rpartition(".")[2]
        return module if module in PAGER_KEYS else None

    def post(self, batch: AlertBatch, notification: Notification) -> None:
        incident = batch.incidents[notification.incident_id]
        title, body = self._message(batch, notification)
        if self._pager:
            kind = "success" if notification.kind is EventKind.CLOSED else _PAGE_TYPES[incident.severity]
            self._page(pager_key(batch.thread.key), title, body, kind)
        else:
            self._notify(title, body, _type(incident, notification))

    def tells(self, kind: EventKind) -> bool:
        """A pager has its own reminders, and any other message would page again."""
        return kind in _PAGED if self._pager else super().tells(kind)

    def describe(self, batch: AlertBatch, notification: Notification) -> tuple[str, str]:
        title, body = self._message(batch, notification)
        return f"{self._settings.label}: message by {self._service.service_name}", f"Title: {title}\n\n{body}"

    def probe(self, *, send: bool) -> Iterator[ProbeResult]:
        yield ProbeResult("ok", f"Apprise reads the address as {self._service.service_name}")
        if send and self._pager:
            for kind in ("warning", "success"):
                self._page("test", TEST_TITLE, TEST_TEXT, kind)
            yield ProbeResult("ok", "it raised a test alert, and resolved it")
        elif send:
            self._notify(TEST_TITLE, TEST_TEXT, "info")
            yield ProbeResult("ok", "it sent a test message")
        else:
            yield ProbeResult("note", "only a message shows whether it answers: --send sends one")

    def _page(self, key: str, title: str, body: str, kind: str) -> None:
        """Raise the alert of this key, or resolve it if `kind` is `success`."""
        service: Any = self._service
        name, setting = f"nightly-monitor-{key}", PAGER_KEYS[self._pager or ""]
        service.action = "map"
        setattr(service, setting, name)
        if kind != "success" or setting != "alias":
            self._notify(title, body, kind)
            return
        # Apprise closes these by an id that it kept from the opening, which was another process's.
        plugin = import_module(service.__module__)
        addresses = getattr(plugin, f"{self._pager}_API_LOOKUP".upper())
        address = f"{addresses[service.region_name]}/{name}/close"
        if not service._fetch(plugin.requests.post, address, {"note": body}, {"identifierType": "alias"})[0]:
            raise DeliveryError(f"{service.service_name} did not close the alert")

    def _notify(self, title: str, body: str, kind: str) -> None:
        from apprise import Apprise

        with Apprise(self._service).notify(body, title, kind, self._format) as result:
            if not result:
                raise DeliveryError("; ".join(entry.message for entry in result.logs()) or "Apprise could not send it")

    def _message(self, batch: AlertBatch, notification: Notification) -> tuple[str, str]:
        """Return the title and body. Lines that the service has no room for are left out whole."""
        incident = batch.incidents[notification.incident_id]
        is_opening, is_markdown = notification.kind is EventKind.OPENED, self._format == "markdown"
        title = clip(wording.headline(incident, None if is_opening else notification.kind), 250)
        escape = _as_markdown if is_markdown else defuse
        lines = [f"{wording.status(incident, escape)}." if is_opening else escape(notification.text)]
        links = [*batch.links[notification.incident_id].items()][:2]
        if notification.kind in (EventKind.OPENED, EventKind.RETURNED, EventKind.REMINDER):
            lines += _details(incident, escape, code_span if is_markdown else str)
            links += wording.finding_links(incident.findings)
        link_lines = [f"{escape(label)}: {url}" for label, url in links]
        room, kept = self._service.body_maxlen - (0 if self._service.title_maxlen else len(title) + 10), set()
        for line in [lines[0], *link_lines, *lines[1:]]:
            if len(line) + 2 <= room:
                room -= len(line) + 2
                kept.add(line)
        body = "\n\n".join(line for line in dict.fromkeys([*lines, *link_lines]) if line in kept)
        return _inert_title(title) if is_markdown else title, body or incident.check


def _details(incident: Incident, escape: Callable[[str], str], code: Callable[[str], str]) -> Iterator[str]:
    if places := wording.places(incident):
        yield f"Cells: {escape(listing(places))}"
    for finding in incident.findings[:_FINDINGS]:
        yield escape(f"{clip(finding.summary, 500).rstrip('.')}. {wording.since(finding)}".strip())
        if evidence := finding.evidence[:_EVIDENCE_LINES]:
            yield "\n".join(f"- {code(defuse(clip(line, 300)))}" for line in evidence)
        if finding.fix:
            yield f"Fix: {escape(clip(finding.fix, 500))}"
        if finding.workaround:  # its index's address must survive pasting
            cell = f" on {escape(finding.workaround_cell)}" if finding.workaround_cell else ""
            yield f"Workaround{cell}: {code(defuse(clip(finding.workaround, 1000), links=False))}"
    if rest := len(incident.findings[_FINDINGS:]):
        yield f"And {count(rest, 'more finding')}."


def _as_markdown(text: str) -> str:
    """Set outside text as code. Apprise finds Discord's mentions even there, so it is defused too."""
    return wording.prose(defuse(text))


def _inert_title(title: str) -> str:
    """Swap the marks of emphasis for look-alikes: some services read a title as Markdown, and others do not."""
    return re.sub(r"(?<!\w)_|_(?!\w)", "\uff3f", title).translate(str.maketrans("*~|", "\u2217\u223c\u00a6"))


def _type(incident: Incident, notification: Notification) -> str:
    if notification.kind is EventKind.CLOSED:
        return "success" if wording.has_recovered(incident) else "info"
    return "info" if notification.kind is EventKind.ACKNOWLEDGED else _TYPES[incident.severity]


Settings, connect = AppriseSettings, AppriseService
