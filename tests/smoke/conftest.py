import pytest


@pytest.fixture(autouse=True)
def no_python_from_the_internet(monkeypatch, host):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setattr("monitor.smoke.installer.PYTHON_CHANNEL", f"{host.url}/pythons")
