from dataclasses import replace
from datetime import timedelta
from urllib.parse import urljoin
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from checks.model.report import report_json
from monitor.errors import StorageError
from monitor.history.database import Database
from monitor.web.app import create_app
from tests.web.channel import NOW, WATCH, Channel

ATOM = {"": "http://www.w3.org/2005/Atom"}


def walk(board, path):
    items = []
    while path:
        page = board.get(path).json()
        items += page["items"]
        path = page["next"] and urljoin(path, page["next"])
    assert len(items) == page["total"]
    return items


def test_report_is_empty_until_a_scan_is_stored(dashboard):
    board = dashboard()
    assert board.get("/api/report").json() == {"schema": 1, "watches": []}
    board.store(report := Channel().report())
    assert board.get("/api/report").json() == report_json([report])


def test_history_and_incidents_come_in_pages_on_both_databases(dashboard, database):
    board = dashboard(database=database).tell_story()
    everything = walk(board, "/api/watches/pytorch/nights?limit=1000")
    assert walk(board, "/api/watches/pytorch/nights?limit=150") == everything
    gap = walk(board, "/api/watches/pytorch/nights?cell=cu130/linux-x86_64/3.12&since=2025-06-04&until=2025-06-05")
    assert [(each["night"], each["built"]) for each in gap] == [("2025-06-05", True), ("2025-06-04", False)]
    findings = walk(board, "/api/watches/pytorch/findings?limit=1")
    assert [(each["check"], each["ended_at"]) for each in findings] == [
        ("unresolvable-pin", None),
        ("missing-build", "2025-06-05T19:45:00Z"),
    ]
    assert [each["state"] for each in walk(board, "/api/incidents?limit=1")] == ["open", "closed"]
    assert walk(board, "/api/incidents?state=open&watch=pytorch") == [board.get("/api/incidents/2").json()]
    assert board.get("/api/incidents?offset=1000000000").json() == {"items": [], "total": 2, "next": None}


def test_advice(story):
    path = "/api/watches/pytorch/advice?platform=linux-x86_64&python=3.12&gpu="
    assert story.get(path + "V100").json()["install"]["torch"] == "2.15.0.dev20250607+cu126"
    nothing = story.get(path + "H100&driver=470").json()
    assert (nothing["command"], nothing["obstacle"]) == (None, "driver")


def test_openapi_describes_the_json_routes(story):
    paths = story.get("/openapi.json").json()["paths"]
    assert {"/api/report", "/api/incidents/{id}", "/healthz"} <= paths.keys()
    names = {each["name"] for each in paths["/api/watches/{watch}/nights"]["get"]["parameters"]}
    assert names == {"watch", "cell", "since", "until", "limit", "offset"}


def test_metrics(story):
    families = text_string_to_metric_families(story.get("/metrics").text)
    values = {
        (sample.name.removeprefix("nightly_monitor_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["cells", "pytorch", "stale"] == 2
    assert values["cells", "fails", "pytorch"] == 0
    assert values["cell_good", "3.12", "cu126", "linux-x86_64", "pytorch"] == 0
    assert values["findings", "error", "pytorch"] == 1
    assert values["last_scan_timestamp_seconds", "pytorch"] == NOW.timestamp()
    assert values["open_incidents", "pytorch"] == 1
    assert values["undelivered_alerts", "slack"] == 0


def test_health_fails_when_scans_stop_or_never_begin(dashboard):
    board = dashboard(WATCH + WATCH.replace('"pytorch"', '"daily"') + 'every = "0 3 * * *"')
    assert board.get("/healthz").status_code == 200
    board.now = NOW + timedelta(hours=1)
    answer = board.get("/healthz")
    assert (answer.status_code, answer.json()["detail"]) == (503, "scans have stopped: pytorch")
    board.store(Channel().report(board.now))
    assert board.get("/healthz").status_code == 200
    board.now = NOW + timedelta(hours=9)
    assert board.get("/healthz").json()["detail"] == "scans have stopped: pytorch, daily"


def test_a_lost_database_is_a_503_that_does_not_show_its_address(dashboard, postgres):
    with Database(postgres.new_database()) as database:
        board = dashboard(database=database)
        postgres.stop()
        try:
            answers = [board.get(path) for path in ("/healthz", "/metrics", "/api/report", "/")]
        finally:
            postgres.start()
        assert {answer.status_code for answer in answers} == {503}
        assert not any(str(postgres.port) in answer.text for answer in answers)
        assert board.get("/healthz").status_code == 200


@pytest.mark.parametrize("public", ["", "https://ci.example/nightly/"])
def test_feed(story, dashboard, public):
    board = dashboard(WATCH + (f'[service]\npublic_url = "{public}"' if public else ""), story.database)
    entries = ElementTree.fromstring(board.get("/incidents.atom").content).findall("entry", ATOM)
    assert [entry.find("link", ATOM).get("href") for entry in entries] == [f"{public}incidents/{n}" for n in (2, 1)]
    assert entries[1].findtext("title", namespaces=ATOM).startswith("Recovered: ")
    assert len({entry.findtext("id", namespaces=ATOM) for entry in entries}) == 2


def test_pins_are_served_while_the_database_is_away_even_after_a_reload(dashboard, server, monkeypatch):
    board = dashboard()
    board.store(Channel().report())
    board.site.remember("pytorch")

    def away():
        raise StorageError("cannot use the database: the server is starting up")

    monkeypatch.setattr(board.database, "read", away)
    with server.mount(create_app(replace(board.site, config=board.config.model_copy()))) as reloaded:
        for client in (board.client, reloaded):
            assert "torch==2.15.0.dev20250610+cpu" in client.get("/watches/pytorch/constraints/cpu.txt").text
            assert client.get("/watches/pytorch/cells/cpu/linux-x86_64/3.12/requirements.txt").status_code == 200
            assert client.get("/api/report").status_code == 503
