import ssl

import certifi

from monitor.fetch.connections import _tls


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
