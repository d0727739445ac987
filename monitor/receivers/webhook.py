"""Any HTTP endpoint: a JSON POST for each event, signed if there is a secret."""

import hmac
import json
from collections.abc import Iterator
from typing import Annotated, Any

import httpx
from pydantic import BeforeValidator, SecretStr

from monitor import __version__
from monitor.config.alerts import ReceiverSettings
from monitor.config.values import optional, secret_text, secret_url
from monitor.fetch.hosts import retry_after
from monitor.incident import EventKind
from monitor.receivers.interface import TIMEOUT, AlertBatch, DeliveryError, Notification, OneWayReceiver, ProbeResult
from monitor.receivers.wording import TEST_TEXT

SIGNATURE_HEADER = "X-Hub-Signature-256"  # as GitHub's webhooks have it, so that the same code verifies both
_EVENTS = {
    EventKind.OPENED: "opened",
    EventKind.RETURNED: "opened",
    EventKind.REMINDER: "reminder",
    EventKind.CLOSED: "closed",
}


class WebhookSettings(ReceiverSettings):
    url: Annotated[SecretStr, BeforeValidator(secret_url)]
    secret: Annotated[SecretStr | None, optional(secret_text)] = None


class Webhook(OneWayReceiver):
    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings

    def post(self, batch: AlertBatch, notification: Notification) -> None:
        self._post(_payload(batch, notification))

    def describe(self, batch: AlertBatch, notification: Notification) -> tuple[str, str]:
        return f"{self._settings.label}: POST", json.dumps(_payload(batch, notification), indent=2)

    def probe(self, *, send: bool) -> Iterator[ProbeResult]:
        if self._settings.secret:
            yield ProbeResult("ok", f"posts are signed in {SIGNATURE_HEADER}")
        if send:
            self._post({"id": "test", "event": "test", "text": TEST_TEXT, "incident": None})
            yield ProbeResult("ok", 'it took a post whose event is "test"')
        else:
            yield ProbeResult("note", 'only a post shows whether it answers: --send posts the event "test"')

    def _post(self, payload: dict[str, Any]) -> None:
        """Post once. No redirect is followed, and the answer's body is not read."""
        body = json.dumps(payload).encode()
        headers = {"Content-Type": "application/json", "User-Agent": f"nightly-monitor/{__version__}"}
        if secret := self._settings.secret:
            digest = hmac.digest(secret.get_secret_value().encode(), body, "sha256")
            headers[SIGNATURE_HEADER] = f"sha256={digest.hex()}"
        url = self._settings.url.get_secret_value()
        try:
            with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT) as answer:
                status, wait = answer.status_code, retry_after(answer.headers.get("Retry-After"))
        except httpx.InvalidURL:
            raise DeliveryError("url is not a valid address", permanent=True) from None
        except httpx.HTTPError as error:
            raise DeliveryError.no_answer(error) from None
        if not answer.is_success:
            hint = " (redirects are not followed: give the final address as url)" if 300 <= status < 400 else ""
            raise DeliveryError.of_status(f"HTTP {status}{hint}", status, wait)


def _payload(batch: AlertBatch, notification: Notification) -> dict[str, Any]:
    number = notification.incident_id
    identity = {"id": number, "key": batch.thread.key, "links": batch.links[number]}
    return {
        "id": notification.key,
        "event": _EVENTS.get(notification.kind, "changed"),
        "text": notification.text,
        "incident": identity | batch.incidents[number].to_json(),
    }


Settings, connect = WebhookSettings, Webhook
