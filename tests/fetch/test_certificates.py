import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import certifi

from monitor.fetch import connections
from monitor.fetch.connections import Connections, _tls


def authorities(context):
    return set(context.get_ca_certs(binary_form=True))


def test_the_systems_authorities_are_trusted_unless_a_file_names_others(tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    system, public = ssl.create_default_context(), ssl.create_default_context(cafile=certifi.where())
    assert authorities(_tls.__wrapped__()) == authorities(system) | authorities(public)

    only = min(authorities(public))
    (tmp_path / "own.pem").write_text(ssl.DER_cert_to_PEM_cert(only))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    assert authorities(_tls.__wrapped__()) == {only}


def test_certificates_are_loaded_once_for_connections_that_open_together(monkeypatch):
    loads = []

    def load_slowly():
        time.sleep(0.05)
        loads.append(context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        return context

    def borrow(host):
        with lender.to(host):
            pass

    monkeypatch.setattr(connections, "_tls", cache(load_slowly))
    lender = Connections(1, {}, None)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(borrow, "abcdefgh"))
    lender.close()
    assert len(loads) == 1
