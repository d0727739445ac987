"""Hosts on a bad day, and where credentials go."""

import gzip
import socket
import socketserver
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from email.utils import parsedate_to_datetime
from types import SimpleNamespace

import pytest

from checks.model.evidence import Unknown
from monitor.fetch import connections, hosts
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.fetch.pages import get_page
from monitor.fetch.ranges import NoRanges, download
from tests.support.host import FileHost


def get(http, url, limit=1 << 20):
    return get_page(http, url, "*/*", limit, "a page", lambda page: page)


def first(times, fault):
    """A fault that strikes so many times, after which the host is well."""
    left = iter(range(times))
    return lambda request: request.serve() if next(left, None) is None else fault(request)


def cut_short(request):
    request.send(200, b"012", {"Content-Length": 10})
    request.close_connection = True


def hang(request):
    """Say nothing until the client hangs up."""
    request.rfile.read()


def drip(start):
    def answer(request):
        request.wfile.write(start)
        while True:  # until the client hangs up
            request.wfile.write(b"x")
            time.sleep(0.05)

    return answer


@pytest.fixture
def page(host):
    host.files["/page"] = b"0123456789"
    return f"{host.url}/page"


@pytest.fixture
def hasty(tmp_path):
    with Http(Cache(tmp_path), timeout=0.3) as client:
        yield client


@pytest.mark.parametrize("fault", [cut_short, lambda request: request.send(503), lambda request: request.send(429)])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_unknown(host, http, page, fault):
    host.faults["*"] = first(2, fault)
    assert get(http, page).body == b"0123456789"
    host.faults["*"] = fault
    with pytest.raises(Unknown):
        get(http, page)
    assert len(host.seen) == 6


@pytest.fixture
def looked_up(monkeypatch):
    """The names that the resolver is asked for. Each leads to loopback."""
    names, getaddrinfo = [], socket.getaddrinfo

    def look_up(name, *arguments):
        names.extend([name] if name != "127.0.0.1" else [])
        return getaddrinfo("127.0.0.1", *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(connections, "PATIENCE", None)
    return names


def test_connections_at_once_share_one_lookup_of_the_name(host, http, page, looked_up):
    together = threading.Barrier(8)
    host.faults["*"] = lambda request: (together.wait(), request.serve())
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda _: get(http, page.replace("127.0.0.1", "index.test")), range(8)))
    assert [each.status for each in pages] == [200] * 8
    assert looked_up == ["index.test"]
    assert {seen.headers["Host"] for seen in host.seen} == {f"index.test:{host.server_port}"}


def test_a_body_that_is_left_unread_costs_no_lookup(host, http, page, looked_up):
    for _ in range(2):
        assert http.request("GET", page.replace("127.0.0.1", "index.test"), {}, lambda answer: next(answer.chunks()))
    assert looked_up == ["index.test"]


def test_a_name_is_looked_up_again_after_a_failure(host, http, page, looked_up):
    host.faults["*"] = first(1, cut_short)
    assert get(http, page.replace("127.0.0.1", "index.test")).status == 200
    assert looked_up == ["index.test"] * 2


@pytest.mark.parametrize("status", [403, 404, 410])
def test_absence_is_an_answer(host, http, page, status):
    host.faults["*"] = status
    assert get(http, page).status == status
    assert http.probe(page).absent


@pytest.mark.parametrize(
    "fault",
    [
        hang,
        drip(b"HTTP/1.1 200 OK\r\nX-Slow: "),
        drip(b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n"),
        drip(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"),
    ],
    ids=["hangs", "drips headers", "drips a body", "drips a body of no length"],
)
def test_a_slow_host_is_cut_off(host, hasty, page, fault):
    host.faults["*"] = fault
    with pytest.raises(Unknown, match="timed out"):
        get(hasty, page)


def test_a_silent_host_is_not_asked_for_ever(host, hasty, page, monkeypatch):
    monkeypatch.setattr(hosts, "SILENT_AFTER", 2)
    host.faults["*"] = hang
    for answer in ("timed out after", "not asked"):
        with pytest.raises(Unknown, match=answer):
            get(hasty, page)
    assert hasty.requests == 2


@pytest.mark.parametrize(
    ("location", "answer"), [("/page", "more than 10 redirects"), ("file:///etc/passwd", "not http")]
)
def test_redirects_that_lead_nowhere(host, http, page, location, answer):
    host.faults["*"] = lambda request: request.send(302, headers={"Location": location})
    with pytest.raises(Unknown, match=answer):
        get(http, page)


def test_retry_after_is_waited_for_if_short_and_ends_the_asking_if_long(host, http, page, monkeypatch):
    slept = []
    monkeypatch.setattr(hosts, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    host.faults["*"] = first(1, lambda request: request.send(429, headers={"Retry-After": 20}))
    assert get(http, page).status == 200
    assert (len(host.seen), slept) == (2, [20])
    host.seen.clear()
    host.faults["*"] = lambda request: request.send(429, headers={"Retry-After": 3600})
    for _ in range(2):
        with pytest.raises(Unknown, match="Retry-After"):
            get(http, page)
    assert len(host.seen) == 1


def test_connections_to_a_host_are_limited(host, http, page):
    all_busy, ports = threading.Barrier(hosts.CONNECTIONS), set()

    def answer_together(request):
        ports.add(request.client_address[1])
        all_busy.wait(60)
        request.serve()

    host.faults["*"] = answer_together
    with ThreadPoolExecutor(2 * hosts.CONNECTIONS) as pool:
        assert {probe.size for probe in pool.map(http.probe, [page] * 2 * hosts.CONNECTIONS)} == {10}
    assert len(ports) == hosts.CONNECTIONS


def test_idle_connections_are_limited_for_all_scans_together(host, page, tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_room_for_idle", threading.Semaphore(2))
    ports = []
    host.faults["*"] = lambda request: ports.append(request.client_address[1]) or request.serve()
    with ExitStack() as stack:
        scans = [stack.enter_context(Http(Cache(tmp_path))) for _ in range(5)]
        for http in scans * 2:
            http.probe(page)
    assert [first == again for first, again in zip(ports[:5], ports[5:], strict=True)] == [True] * 2 + [False] * 3


def test_a_page_past_the_limit_is_refused_however_well_it_compresses(host, http, page):
    host.faults["*"] = lambda request: request.send(200, gzip.compress(bytes(3 << 20)), {"Content-Encoding": "gzip"})
    with pytest.raises(Unknown, match="limit of 1 MiB for a page"):
        get(http, page)


def test_pages_are_asked_for_every_time_and_sent_only_when_changed(host, http, page):
    assert get(http, page).body == get(http, page).body == b"0123456789"
    assert (len(host.seen), host.bytes_sent) == (2, 10)
    assert host.seen[0].headers["User-Agent"].startswith("nightly-monitor/")
    host.files["/page"] = b"new"
    assert get(http, page).body == b"new"


def test_a_host_that_refuses_head_is_probed_with_a_range(host, http, page):
    host.faults["*"] = lambda request: request.send(403) if request.command == "HEAD" else request.serve()
    probe = http.probe(page)
    assert (probe.absent, probe.size) == (False, 10)


def test_a_range_resumes_where_it_broke_off(host, http, page):
    host.faults["*"] = first(1, cut_short)
    chunks = []
    download(http, page, chunks.append, 0, 8)
    assert b"".join(chunks) == b"01234567"
    host.ranges = False
    with pytest.raises(NoRanges):
        download(http, page, chunks.append, 2, 8)


def test_a_proxy_is_used_unless_no_proxy_names_the_host(host, page, tmp_path, monkeypatch):
    with FileHost() as proxy:
        proxy.files["/page"] = b"through the proxy"
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with Http(Cache(tmp_path / "a")) as http:
            assert get(http, page).body == b"through the proxy"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with Http(Cache(tmp_path / "b")) as http:
            assert get(http, page).body == b"0123456789"


def test_a_password_does_not_follow_a_redirect_to_another_host(host, page, tmp_path):
    with FileHost() as other, Http(Cache(tmp_path), Credentials([page.replace("//", "//me:p%40ss@")])) as http:
        other.files["/page"] = b"elsewhere"
        host.faults["*"] = lambda request: request.send(302, headers={"Location": f"{other.url}/page"})
        assert get(http, page).body == b"elsewhere"
    assert host.seen[0].headers["Authorization"] == "Basic " + b64encode(b"me:p@ss").decode()
    assert "Authorization" not in other.seen[0].headers


@pytest.mark.parametrize(("written", "sent"), [("a{b}c", "a{b}c"), ("sesame\n", "sesame"), ("p@ß%2F", "p@ß/")])
def test_a_password_may_hold_any_sign_and_end_with_its_line(host, page, tmp_path, written, sent):
    with Http(Cache(tmp_path), Credentials([page.replace("//", f"//me:{written}@") + "/{variant}"])) as http:
        get(http, page)
    assert host.seen[0].headers["Authorization"] == "Basic " + b64encode(f"me:{sent}".encode()).decode()


@pytest.mark.parametrize(
    ("machine", "sent"), [("machine 127.0.0.1", True), ("machine example.invalid", False), ("default", False)]
)
def test_netrc_holds_for_the_host_that_it_names(host, http, page, tmp_path, machine, sent):
    (tmp_path / "netrc").write_text(f"{machine} login me password secret\n")
    get(http, page)
    assert ("Authorization" in host.seen[0].headers) is sent


def serve_by_date(host, dated_304):
    """Answer as a file server with no ETags does."""

    def answer(request):
        modified, since = {"Last-Modified": host.modified}, request.headers["If-Modified-Since"]
        if since and parsedate_to_datetime(host.modified) <= parsedate_to_datetime(since):
            return request.send(304, headers=modified if dated_304 else {})
        return request.send(200, host.files["/page"], modified)

    host.faults["*"] = answer


@pytest.mark.parametrize("dated_304", [True, False])
def test_a_page_that_is_restored_with_its_older_date_is_read_again(host, http, page, dated_304):
    serve_by_date(host, dated_304)
    host.modified = "Tue, 10 Jun 2025 10:00:00 GMT"
    assert get(http, page).body == get(http, page).body == b"0123456789"
    assert host.bytes_sent == 10
    host.files["/page"], host.modified = b"restored", "Mon, 09 Jun 2025 10:00:00 GMT"
    assert get(http, page).body == b"restored"


def test_a_page_that_changes_within_its_second_is_read_again(host, http, page):
    same_second = dict.fromkeys(("Date", "Last-Modified"), "Tue, 10 Jun 2025 10:00:00 GMT")
    host.faults["*"] = lambda request: (
        request.send(304, headers={"Last-Modified": request.headers["If-Modified-Since"]})
        if request.headers["If-Modified-Since"]
        else request.send(200, host.files["/page"], same_second)
    )
    get(http, page)
    host.files["/page"] = b"new"
    assert get(http, page).body == b"new"


def test_a_redirects_body_is_not_read(host, http, page):
    host.faults["/moved"] = drip(b"HTTP/1.1 302 Found\r\nLocation: /page\r\nContent-Length: 9000000000\r\n\r\n")
    assert get(http, f"{host.url}/moved").body == b"0123456789"


def test_setting_stop_ends_a_request_under_way(host, page, tmp_path):
    stop = threading.Event()
    host.faults["*"] = lambda request: stop.set() or hang(request)
    with Http(Cache(tmp_path), timeout=3600, stop=stop) as http, pytest.raises(Unknown):
        get(http, page)
    assert len(host.seen) == 1


def test_what_cannot_be_fetched_safely_says_why(host, page, tmp_path, http, monkeypatch):
    host.headers["*"] = {"Content-Encoding": "gzip, gzip"}
    with pytest.raises(Unknown, match="compressed more than"):
        get(http, page)
    monkeypatch.setenv("HTTP_PROXY", "socks://127.0.0.1:1")
    with Http(Cache(tmp_path)) as proxied, pytest.raises(Unknown, match="the proxy in the environment"):
        get(proxied, page)


def test_a_socks_proxy_that_hangs_up_says_so(page, tmp_path, monkeypatch):
    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(100)

    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("HTTP_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        with Http(Cache(tmp_path)) as proxied, pytest.raises(Unknown, match="SOCKS proxy's answer is malformed"):
            get(proxied, page)
        proxy.shutdown()


def test_a_redirects_password_and_fragment_are_not_part_of_a_pages_address(host, http, page):
    location = page.replace("//", "//me:sesame@") + "#top"
    host.faults["/moved"] = lambda request: request.send(302, headers={"Location": location})
    assert get(http, f"{host.url}/moved").url == page
