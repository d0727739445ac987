"""What counts as a secret in an address, and that a cleaned address can still be fetched."""

import pytest

from monitor import text
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.text import conceal, keep_conda_token, keep_secret, redact
from tests.support.host import FileHost

ANACONDA_TOKEN = "ab-01234567-89ab-cdef-0123-456789abcdef"


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(text, "_secrets", {})
    monkeypatch.setattr(text, "_conda_tokens", set())


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:p@ss@host/simple", "https://host/simple"),
        ("helper @ https://ci:sesame@host/a.whl?sig=1 is gone", "helper @ https://host/a.whl is gone"),
        (f"https://host/t/{ANACONDA_TOKEN}/acme/simple", "https://host/acme/simple"),
        ("https://host/t/eyJh.eyJz.c2ln/acme/linux-64/a-1-0.conda", "https://host/acme/linux-64/a-1-0.conda"),
        ("https://host/t/tensor-team/simple", "https://host/t/tensor-team/simple"),  # a folder, not a token
        ("https://host/t/tensorflow/tensorflow-1.tar.bz2", "https://host/t/tensorflow/tensorflow-1.tar.bz2"),
    ],
)
def test_what_is_redacted(given, shown):
    assert redact(given) == shown


def test_a_channels_token_may_have_any_form():
    keep_conda_token("https://host/t/a.b~c/private")
    assert redact("conda install -c https://host/t/a.b~c/private") == "conda install -c https://host/private"


def test_a_concealed_address_is_fetched_only_from_the_site_that_has_the_secret(host, tmp_path):
    keep_secret("open-sesame", "${INDEX_TOKEN}")
    host.files["/open-sesame/a.whl"] = b"PK"
    url = conceal(f"{host.url}/open-sesame/a.whl?sig=1")
    assert url == host.url + "/${INDEX_TOKEN}/a.whl?sig=1"
    with FileHost() as other, Http(Cache(tmp_path), Credentials([host.url + "/open-sesame/{variant}"])) as http:
        assert http.probe(url).size == 2
        assert http.probe(other.url + "/${INDEX_TOKEN}/a.whl").absent
    assert "open-sesame" not in str(other.seen)
