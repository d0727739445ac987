"""Large wheels are unpacked while they arrive."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from monitor.progress import no_progress
from monitor.smoke import store
from monitor.smoke.errors import HashMismatch, InstallError
from monitor.smoke.installer import Installer
from monitor.smoke.relay import address_of, relaying
from tests.smoke.packages import resolution, wheel

DATA = random.Random(0).randbytes(3 << 20)


@pytest.fixture(autouse=True)
def small_wheels_count_as_large(monkeypatch):
    monkeypatch.setattr(store, "LARGE_WHEEL", 1 << 20)


def installed_data(http, file, **options):
    with Installer(http, **options).install(resolution(file)) as environment:
        [path] = environment.prefix.glob("lib/*/site-packages/acme/data")
        assert "acme/data" in environment.wheel_files["acme"]
        return path.read_bytes()


def is_whole_download(request):
    return request.headers["Range"] and request.headers["Range"].startswith("bytes=0-") and request.command == "GET"


def test_uv_unpacks_the_start_of_a_wheel_before_the_host_sends_its_end(host, http):
    file, unpacked_early = wheel(host, "acme", {"acme/data": DATA}), []

    def stall(request):
        if not is_whole_download(request):
            request.serve()
            return
        content = host.files[f"/{file.file}"]
        request.send(200, content[: 2 << 20], {"Content-Length": len(content)})
        deadline = time.monotonic() + 15
        while not unpacked_early and time.monotonic() < deadline:
            time.sleep(0.05)
            unpacked_early.extend(http.cache.folder.glob("smoke/unpacked/uv/*/acme/data"))
        request.wfile.write(content[2 << 20 :])

    host.faults["*"] = stall
    assert installed_data(http, file) == DATA
    assert unpacked_early


def test_a_slow_download_does_not_count_against_uv(host, http, monkeypatch):
    monkeypatch.setattr("monitor.smoke.wheels.TIME_LIMIT", 4)
    host.faults["*"] = lambda request: time.sleep(5 * bool(is_whole_download(request))) or request.serve()
    assert installed_data(http, wheel(host, "acme", {"acme/data": DATA})) == DATA


def test_a_wheel_with_the_wrong_hash_is_not_installed_then_or_later(host, http):
    listed = wheel(host, "acme", {"acme/data": DATA})
    right = host.files[f"/{listed.file}"]
    other = wheel(host, "acme", {"acme/data": DATA[::-1]})
    with pytest.raises(HashMismatch, match=other.digest):
        installed_data(http, other._replace(digest=listed.digest))
    assert not list(http.cache.folder.glob("smoke/archives/*"))
    assert not list(http.cache.folder.glob("smoke/unpacked/uv/archive*/*/acme/data"))
    host.files[f"/{listed.file}"] = right
    assert installed_data(http, listed) == DATA


def test_a_download_that_breaks_off_is_told_as_such(host, http):
    file = wheel(host, "acme", {"acme/data": DATA})
    host.faults["*"] = lambda request: request.send(503) if is_whole_download(request) else request.serve()
    with pytest.raises(InstallError, match=r"could not be downloaded.*503"):
        installed_data(http, file)


def test_a_host_that_ignores_ranges_and_the_users_proxy_settings_change_nothing(host, http, monkeypatch):
    host.ranges = False
    monkeypatch.setenv("http_proxy", host.url)
    monkeypatch.setenv("NO_PROXY", "*")
    assert installed_data(http, wheel(host, "acme", {"acme/data": DATA})) == DATA
    assert {seen.path for seen in host.seen} == set(host.files)


def test_a_wheel_past_the_limit_is_not_unpacked(host, http):
    file = wheel(host, "acme", {"acme/data": DATA, "zeros": bytes(20 << 20)})
    with pytest.raises(InstallError, match="more than the limit"):
        installed_data(http, file, store_limit=10 << 20)
    assert not list(http.cache.folder.rglob("zeros"))


def test_a_stored_wheel_is_unpacked_once(host, http):
    file = wheel(host, "acme", {"acme/data": DATA})
    assert installed_data(http, file) == installed_data(http, file) == DATA
    assert len(list(http.cache.folder.glob("smoke/unpacked/uv/archive*/*/acme/data"))) == 1


def test_the_relay_serves_only_the_wheels_of_its_install_and_only_during_it(host, http, tmp_path):
    file = wheel(host, "acme", {"acme.py": ""})
    with ThreadPoolExecutor() as pool:
        download = store.PackageStore(tmp_path, http, no_progress).start(file, pool)
    with relaying([download]) as proxy, httpx.Client(proxy=proxy) as client:
        assert client.get(address_of(download.announced())).content == host.files[f"/{file.file}"]
        assert client.get(address_of(download.announced()._replace(token="guess"))).status_code == 404
        assert client.get(file.url).status_code == 404
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", httpx.URL(proxy).port))
