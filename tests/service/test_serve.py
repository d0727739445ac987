import signal
import socket
import threading

import pytest

from monitor.history.database import Database
from monitor.history.queries import watch_names
from tests.service.process import Serve
from tests.service.waiting import until
from tests.support.nightlies import LINUX, Nightlies, days_ago_now
from tests.support.postgres import Postgres, find_programs
from tests.support.receivers import Answer, FakeWebhook
from tests.support.scanning import toml_table

NEW_YEAR = "0 0 1 1 *"


@pytest.fixture
def watch(host):
    """The table of a watch whose build of tonight has a pin that is not listed, given its `every`."""
    channel = Nightlies(host, {"cpu": [LINUX]}, ["3.12"], nights=0, names=("torch", "vision"))
    channel.build("cpu", days_ago_now() + 1)
    channel.build("cpu", days_ago_now(), requires=["filelock==9"])
    keys = channel.watch | {"name": "torch", "ready_by": "00:00"}
    return lambda every: toml_table("[[watch]]", keys | {"every": every})


def test_it_scans_on_schedule_opens_an_incident_pings_and_ends_on_sigterm(host, watch, database_url, tmp_path):
    host.files["/ping/s3cret"] = b"OK"
    service = f'[service]\nheartbeat_url = "{host.url}/ping/s3cret"\n[slack]\nwebhook_url = "{host.url}/s3cret"'
    (tmp_path / "monitor.toml").write_text(f'database = "{database_url}"\n{watch("1s")}\n{service}')
    with Serve(tmp_path) as serve:
        until(lambda: serve.get("/api/incidents").json()["total"])
        assert "filelock==9" in serve.get("/").text
        assert serve.get("/healthz").status_code == 200
        until(lambda: any(seen.path == "/ping/s3cret" for seen in host.seen))
        until(lambda: serve.said("WARNING: slack: alerts of torch are not delivered"))  # the host takes no POST
        serve.process.send_signal(signal.SIGTERM)
        assert serve.wait() == 0
    assert serve.said(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ INFO: torch: 1 cell, 1 finding, 1 error")
    assert not serve.said(".*(?:ERROR|Traceback|s3cret).*")


def test_sighup_reloads_retries_deliveries_and_keeps_the_old_configuration_if_the_new_is_bad(watch, tmp_path):
    token, path = "a-token-of-the-tests-0123", tmp_path / "monitor.toml"

    def reload(text, says):
        path.write_text(text)
        serve.process.send_signal(signal.SIGHUP)
        until(lambda: serve.said(says))

    def request_scan(name):
        return serve.request("POST", f"/api/watches/{name}/scan", headers={"Authorization": f"Bearer {token}"})

    with FakeWebhook() as hook:
        hook.faults["*"] = Answer(404)
        rest = f'[alerts]\nopen_after = 1\n[service]\ntoken = "{token}"\n'
        rest += f'[[receiver]]\ntype = "webhook"\nurl = "{hook.url}"'
        path.write_text(good := f'database = "sqlite:///history.db"\n{watch(NEW_YEAR)}{rest}')
        with Serve(tmp_path) as serve:
            until(lambda: len(hook.requests) >= 1)
            assert request_scan("torch").status_code == 202
            until(lambda: len(serve.said("this needs a person")) == 2)  # the next try is a quarter of an hour away
            hook.faults.clear()
            reload("[[watch", "the old one stays in force")
            until(lambda: hook.events == ["opened"])
            reload(good.replace("history.db", "other.db"), "only a restart can change it")
            reload(good.replace('name = "torch"', 'name = "renamed"'), "INFO: renamed: 1 cell")
            until(lambda: sorted(hook.events) == ["closed", "opened", "opened"])
            assert [report["name"] for report in serve.get("/api/report").json()["watches"]] == ["renamed"]
            assert (request_scan("torch").status_code, request_scan("renamed").status_code) == (404, 202)
            serve.process.send_signal(signal.SIGTERM)
            assert serve.wait() == 0 and not serve.said(f"Traceback|{token}")


def test_sighup_replaces_the_token_and_pins_are_served_while_the_database_is_away(watch, tmp_path):
    def answers(token):
        return serve.request(
            "POST", "/api/watches/torch/scan", headers={"Authorization": f"Bearer {token}"}
        ).status_code

    old, new, path = "the-old-token-0123456", "the-new-token-0123456", tmp_path / "monitor.toml"
    with Postgres(find_programs()) as postgres:
        path.write_text(f'database = "{postgres.new_database()}"\n{watch(NEW_YEAR)}[service]\ntoken = "{old}"')
        with Serve(tmp_path) as serve:
            until(lambda: serve.scans)
            postgres.stop()
            try:
                path.write_text(path.read_text().replace(old, new))
                serve.process.send_signal(signal.SIGHUP)
                until(lambda: serve.said("reloaded the configuration"))
                assert (answers(old), answers(new)) == (401, 202)
                assert serve.get("/watches/torch/constraints/cpu.txt").status_code == 200
            finally:
                postgres.start()


def test_a_signal_during_a_scan_ends_it_and_stores_nothing(host, watch, tmp_path):
    release = threading.Event()
    host.faults["/nightly/cpu/torch/"] = lambda handler: release.wait(60)
    (tmp_path / "monitor.toml").write_text(f'database = "sqlite:///history.db"\n{watch(NEW_YEAR)}')
    with Serve(tmp_path) as serve:
        assert "Waiting for the first scan" in serve.get("/").text
        until(lambda: any(seen.path == "/nightly/cpu/torch/" for seen in host.seen))
        serve.process.send_signal(signal.SIGINT)
        assert serve.wait() == 0
    release.set()
    assert not serve.said("(?:WARNING|ERROR).*")
    with Database(f"sqlite:///{tmp_path / 'history.db'}") as database, database.read() as session:
        assert not watch_names(session)


def test_two_processes_started_together_scan_once(host, watch, postgres, tmp_path):
    both_up = threading.Event()
    host.faults["/nightly/cpu/torch/"] = lambda handler: (both_up.wait(60), handler.serve())
    (tmp_path / "monitor.toml").write_text(f'database = "{postgres.new_database()}"\n{watch(NEW_YEAR)}')
    with Serve(tmp_path) as one, Serve(tmp_path) as other:
        assert one.get("/healthz").status_code == other.get("/healthz").status_code == 200
        both_up.set()
        until(lambda: one.said("INFO: torch: ") and other.said("INFO: torch: "))
        assert one.scans + other.scans == 1
        assert one.get("/api/report").json() == other.get("/api/report").json() != {"schema": 1, "watches": []}


def test_a_port_in_use_is_a_usage_error_before_any_scan(host, watch, cli, tmp_path):
    (tmp_path / "monitor.toml").write_text(watch("15m"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "Address already in use; choose another --host or --port" in done.stderr
    assert not host.seen
