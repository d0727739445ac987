from types import SimpleNamespace

from monitor.config.load import preset_config
from monitor.errors import MonitorError
from monitor.pin import Pinning, WatchResult


def test_an_error_is_cleaned_before_it_becomes_the_reason_of_a_pin(tmp_path, monkeypatch):
    def scan(*_, **__):
        raise MonitorError("https://me:sesame@host/a.whl?signature=1 said \x1b[2J")

    monkeypatch.chdir(tmp_path)
    query = SimpleNamespace(watch=preset_config(["keras"]).watch[0], now=None)
    decision = Pinning(query, SimpleNamespace(scan=scan), WatchResult(), False, print).decide()
    assert (decision.pin.why, decision.status) == ("Nothing can be told: https://host/a.whl said \ufffd[2J.", 3)
