import pytest

from monitor.fetch.bodies import is_error_page


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf <html>", b'{"code": 1}', b"Bad Gateway", b"OK\r\n", b"healthy"])
def test_a_hosts_message_is_told_from_a_package(start):
    assert is_error_page(start)


@pytest.mark.parametrize("start", [b"PK\x03\x04error", b"\0\0\0\0", b"version 1\noid sha256:ab\nsize 9\n", b"broken"])
def test_other_bytes_are_the_publishers(start):
    assert not is_error_page(start)
