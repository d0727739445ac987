"""How often a host's name is looked up."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from checks.model.evidence import Unknown


@pytest.fixture
def resolver(monkeypatch):
    """Gives `files.test` the addresses in `answers`, a list for each lookup; the last list stays."""
    look_up = socket.getaddrinfo

    def resolver(name, port, *arguments, **options):
        if name != "files.test":
            return look_up(name, port, *arguments, **options)
        addresses = resolver.answers[min(resolver.lookups, len(resolver.answers) - 1)]
        resolver.lookups += 1
        if not addresses:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return [found for address in addresses for found in look_up(address, port, *arguments, **options)]

    resolver.answers, resolver.lookups = [["127.0.0.1"]], 0
    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    return resolver


@pytest.fixture
def url(host):
    host.files["/file"] = b"content"
    return f"http://files.test:{host.server_port}/file"


def test_many_connections_share_one_lookup(host, http, resolver, url):
    host.latency = 0.05
    with ThreadPoolExecutor(12) as pool:
        assert {probe.status for probe in pool.map(http.probe, [url] * 12)} == {200}
    assert resolver.lookups == 1
    assert {seen.headers["Host"] for seen in host.seen} == {f"files.test:{host.server_port}"}


@pytest.mark.parametrize(
    "answers",
    [[["127.0.0.2", "127.0.0.1"]], [["127.0.0.2"], ["127.0.0.1"]], [[], ["127.0.0.1"]]],
    ids=["second address", "the host has moved", "a lookup fails once"],
)
def test_an_address_that_works_is_found(http, resolver, url, answers):
    resolver.answers = answers
    assert http.probe(url).status == 200
    assert resolver.lookups == len(answers)


def test_a_name_that_does_not_resolve_is_unknown(http, resolver, url):
    resolver.answers = [[]]
    with pytest.raises(Unknown, match="Temporary failure in name resolution"):
        http.probe(url)
