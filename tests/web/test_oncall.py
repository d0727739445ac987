"""The routes behind `service.token`."""

from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from monitor.config.settings import Service
from monitor.web.api import LONGEST_BODY, oncall_router
from monitor.web.app import create_app
from monitor.web.site import Site
from tests.alerts.conftest import github, quick_story, slack  # noqa: F401
from tests.alerts.story import pin

TOKEN = "a-token-of-the-tests-0123"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MUTE = {"check": "unresolvable-pin", "for": "2d", "reason": "being mirrored"}
CHANGES = [
    ("POST", "/api/watches/nightly/scan"),
    ("POST", "/api/incidents/1/ack"),
    ("POST", "/api/mutes"),
    ("DELETE", "/api/mutes/1"),
    ("POST", "/api/watches/unknown/scan"),
    ("POST", "/api/incidents/x/ack"),
]


@pytest.fixture
def serve(quick_story):  # noqa: F811
    quick_story.store(pin())
    with ExitStack() as stack:

        def client(token=TOKEN):
            config = quick_story.config.model_copy(update={"service": Service(token=token)})
            site, requests = Site(config, quick_story.database, lambda: quick_story.now), []
            app = create_app(site)
            app.include_router(oncall_router(site, requests.append, lambda: requests.append("delivery")))
            return stack.enter_context(TestClient(app)), requests

        yield client


@pytest.mark.parametrize("token", [TOKEN, None])
def test_without_the_token_in_its_header_nothing_changes(serve, token):
    client, requests = serve(token)
    wrong = [
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN}4",
        f"Basic {TOKEN}",
        TOKEN,
        "Bearer",
        "Bearer None",
        b"Bearer \xe9",
    ]
    tries = [{"Authorization": value} for value in wrong] + [{"Cookie": f"token={TOKEN}"}] + [BEARER] * (token is None)
    for method, path in CHANGES:
        for headers in tries:
            answer = client.request(method, f"{path}?token={TOKEN}&access_token={TOKEN}", headers=headers, json=MUTE)
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert not requests and client.get("/api/mutes").json() == {"items": []}
    assert client.get("/api/incidents/1").json()["ack"] is None


def test_scan_acknowledge_and_mute(serve):
    client, requests = serve()

    def shown():
        [finding] = client.get("/api/report").json()["watches"][0]["findings"]
        return finding["mute_reason"], client.get("/api/incidents/1").json()["state"]

    assert client.post("/api/watches/Nightly/scan", headers=BEARER).status_code == 202
    assert client.post("/api/incidents/1/ack", headers=BEARER, json={"by": "Ada"}).json()["ack"]["by"] == "Ada"
    assert requests == ["nightly", "delivery"]
    added = client.post("/api/mutes", headers=BEARER, json=MUTE | {"cells": ["cu126/*/*"], "by": "Ada"})
    assert added.status_code == 201 and client.get("/api/mutes").json()["items"] == [added.json()]
    assert (added.json()["by"], added.json()["expires_at"]) == ("Ada", "2025-06-12T16:20:00Z")
    assert shown() == ("being mirrored", "muted")
    assert client.delete(f"/api/mutes/{added.json()['id']}", headers=BEARER).json()["active"] is False
    assert shown() == (None, "open")


def test_a_wrong_method_is_told_the_right_one(serve):
    client, _ = serve()
    assert client.get("/api/watches/nightly/scan").headers["Allow"] == "POST"
    assert client.post("/api/report").headers["Allow"] == "GET, HEAD"


def test_bad_requests_are_named_and_change_nothing(serve):
    client, requests = serve()
    for method, path, body, status, complaint in [
        ("POST", "/api/watches/other/scan", b"", 404, "No watch is named"),
        ("POST", "/api/incidents/2/ack", b"", 404, "no incident 2"),
        ("POST", f"/api/incidents/{'9' * 5000}/ack", b"", 404, "no incident"),
        ("DELETE", "/api/mutes/-1", b"", 404, "no mute"),
        ("POST", "/api/incidents/1/ack", b'{"by": 7}', 400, "by: 7 must be text"),
        ("POST", "/api/incidents/1/ack", b'{"who": "Ada"}', 400, "who: unknown key"),
        ("POST", "/api/mutes", b'{"check": "size-jump", "for": "1d"}', 400, "reason: is required"),
        ("POST", "/api/mutes", b'{"check": "size-jump", "reason": "known"}', 400, "must expire"),
        ("POST", "/api/mutes", b'{"check": "\\ud800", "cells": {}, "\\ud800": 1}', 400, ""),
        ("POST", "/api/mutes", b"[" * 9000, 400, "JSON object"),
        ("POST", "/api/mutes", b"\xff", 400, "JSON object"),
        ("POST", "/api/mutes", iter([b" " * LONGEST_BODY, b"{}"]), 413, "over the limit"),
    ]:
        answer = client.request(method, path, headers=BEARER, content=body)
        assert answer.status_code == status and complaint in answer.json()["detail"], (path[:40], answer.text)
    assert not requests and client.get("/api/mutes").json() == {"items": []}
