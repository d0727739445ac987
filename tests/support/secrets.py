"""The process's register of secrets, emptied for one test."""

import pytest

from monitor import secrets


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    for name in ("_values", "_hidden", "_sites", "_addresses", "_phrases", "_queries"):
        monkeypatch.setattr(secrets, name, type(getattr(secrets, name))())
