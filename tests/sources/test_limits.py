"""Input past a limit, or that no reader foresaw, costs only its own cells."""

import gzip
import hashlib
import io
import json
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from checks.model.evidence import Unknown
from monitor.cli.app import make_app
from monitor.compat import zstd
from monitor.fetch import hosts
from monitor.fetch.pages import get_page
from monitor.fetch.threads import Once
from monitor.sources.conda import repodata, shards
from monitor.sources.pip import listings, shortcuts
from monitor.sources.pip.machines import PIP, UV, Machines
from monitor.sources.pip.metadata import Metadata
from monitor.sources.pip.source import PipSource
from tests.sources.test_conda import CondaNightlies
from tests.support.index import metadata_text, zip_of_many_members
from tests.support.nightlies import LINUX, Nightlies, day
from tests.support.scanning import toml_table

DIGITS = "9" * 5000
HELPER = "helper-2.0-py3-none-any.whl"


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]}, pythons=["3.12"], nights=1)


def only_cpu_is_unknown(result):
    return (result.verdicts("cpu/*"), result.verdicts("cu128/*")) == ({"unknown"}, {"ok"})


def wheel_with(metadata, method, claimed_size=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        archive.writestr("helper-2.0.dist-info/METADATA", metadata)
        archive.filelist[0].file_size = claimed_size or len(metadata)
    return data.getvalue()


def peak_megabytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_metadata_is_unpacked_within_a_bound_whatever_size_it_claims(channel, scan, method):
    channel["cpu"].add("helper", HELPER, wheel_with(metadata_text("helper", "2.0"), method))
    assert scan(channel.watch).gets("cpu/linux-x86_64/3.12", "helper") == "2.0"
    channel["cpu"].add("helper", HELPER, wheel_with(bytes(40 << 20), method, claimed_size=100))
    result, peak = peak_megabytes(lambda: scan(channel.watch))
    assert "unpacks to more than the archive's directory says" in result.says("bad-metadata")
    assert result.verdicts("cu128/*") == {"ok"}
    assert peak < 30


def test_oversized_pages_take_turns_and_soon_end_the_reading_of_large_ones(host, http):
    bomb = gzip.compress(bytes(60 << 20), 1)
    host.faults["*"] = lambda request: request.send(200, bomb, {"Content-Encoding": "gzip"})

    def refusal(number):
        with pytest.raises(Unknown) as raised:
            get_page(http, f"{host.url}/{number}", "*/*", 16 << 20, "a page", len)
        return raised.value.answer

    with ThreadPoolExecutor(20) as pool:
        answers, peak = peak_megabytes(lambda: list(pool.map(refusal, range(20))))
    assert hosts.MOST_WASTED <= sum("limit of 16 MiB" in answer for answer in answers) <= 2 * hosts.MOST_WASTED
    assert peak < 150


def test_large_pages_wait_for_each_other_until_they_are_parsed(host, http):
    host.files["/page"] = bytes(3 << 20)
    parsing, crowded = threading.Semaphore(3), []

    def parse(page):
        crowded.append(not parsing.acquire(blocking=False))
        threading.Event().wait(0.05)
        parsing.release()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: get_page(http, f"{host.url}/page", "*/*", 8 << 20, "a page", parse), range(16)))
    assert crowded == [False] * 16


def test_a_hosts_pages_together_have_a_limit_of_links(channel, scan, monkeypatch):
    monkeypatch.setattr(listings, "MAX_LINKS", 5)
    assert "limit of 5 links" in scan(channel.watch).says("source-unreachable")


def test_a_page_with_too_many_versions_leaves_the_hosts_other_pages_readable(channel, scan, monkeypatch):
    monkeypatch.setattr(listings, "MAX_VERSIONS", 20)
    for number in range(20):
        channel["cpu"].wheel("helper", f"0.{number}")
    result = scan(channel.watch)
    assert "limit of 20 versions" in result.says("source-unreachable")
    assert only_cpu_is_unknown(result)


def test_large_pages_that_are_no_index_soon_end_the_parsing_of_large_ones(host, http):
    host.faults["*"] = lambda request: request.send(200, b"<p>" + b"x " * (2 << 20), {"Content-Type": "text/html"})
    reader, answers = listings.Listings(http, Once(), Machines((2, 28), (14, 0))), []
    for number in range(5):
        with pytest.raises(Unknown) as raised:
            reader.files(listings.Location(host.url, own=False), f"needed{number}")
        answers.append(raised.value.answer.startswith("not read"))
    assert answers == [False, False, False, True, True]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_zips_members_are_counted_before_they_are_parsed(host, channel, scan, ranges):
    host.ranges = ranges
    channel["cpu"].add("helper", HELPER, zip_of_many_members(300_001))
    result, peak = peak_megabytes(lambda: scan(channel.watch))
    assert "300,001 members, more than the limit" in result.says("source-unreachable")
    assert only_cpu_is_unknown(result)
    assert peak < 100


def test_the_pages_of_too_many_packages_are_not_asked_for(host, channel, scan, monkeypatch):
    monkeypatch.setattr(shortcuts, "MAX_PACKAGES", 50)
    channel["cpu"].wheel("helper", "2.0", requires=[f"needed{number}" for number in range(50)])
    result = scan(channel.watch)
    assert "limit of 50 packages" in result.says("source-unreachable")
    assert only_cpu_is_unknown(result)
    assert not [request for request in host.seen if "needed" in request.path]


def test_repodata_may_not_swell_without_bound(host, scan, monkeypatch):
    monkeypatch.setattr(repodata, "ANY_RATIO_UP_TO", 1 << 20)
    channel = CondaNightlies(host)
    host.files["/base/linux-64/repodata.json.zst"] = zstd.compress(b" " * (8 << 20) + b"{}")
    assert "limit of 1 MiB for repodata of this packed size" in scan(channel.watch).says("source-unreachable")


def test_a_shard_has_a_limit_of_values(host, http, monkeypatch):
    monkeypatch.setattr(shards, "MAX_VALUES", 10_000)
    packed = zstd.compress(msgpack.packb([[{}] * 1000] * 1000))
    path = f"/{hashlib.sha256(packed).hexdigest()}.msgpack.zst"
    host.files[path] = packed
    with pytest.raises(Unknown, match="limit of 10,000 values"):
        shards.fetch_shard(http, host.url + path)


def test_fields_that_no_check_reads_are_passed_over(channel, scan):
    channel["cpu"].wheel("helper", "2.0", requires=["absent"], fields={f"X-{number}": "y" for number in range(50_000)})
    assert scan(channel.watch).gets("cpu/linux-x86_64/3.12", "helper") == "1.0"


def test_too_many_requirements(channel, scan):
    channel["cpu"].wheel("helper", "2.0", requires=[f"d{number}" for number in range(10_001)])
    result = scan(channel.watch)
    assert "limit of 10,000 requirements" in result.says("source-unreachable")
    assert only_cpu_is_unknown(result)


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    "wheel",
    [
        {"version": DIGITS},
        {"version": f"2.0+{DIGITS}"},
        {"python": f">=3.{DIGITS}"},
        {"fields": {"Version": DIGITS}},
        {"fields": {"Requires-Python": f">={DIGITS}"}},
        {"requires": [f"other=={DIGITS}"]},
        {"requires": [f"other; python_version > '{DIGITS}'"]},
    ],
    ids=range(7),
)
def test_a_number_of_five_thousand_digits(channel, scan, wheel, installer):
    channel["cpu"].wheel(**{"name": "helper", "version": "2.0", **wheel})
    assert scan(channel.watch | {"installer": installer}).verdicts("cu128/*") == {"ok"}


def test_a_bug_in_one_cell_leaves_the_others_judged(channel, scan, monkeypatch):
    monkeypatch.delenv("NIGHTLY_MONITOR_DEBUG")
    resolve = PipSource.resolve
    monkeypatch.setattr(PipSource, "resolve", lambda *given: 1 / 0 if given[1].variant == "cpu" else resolve(*given))
    result = scan(channel.watch)
    assert "ZeroDivisionError" in result.says("source-unreachable")
    assert only_cpu_is_unknown(result)


def test_a_bug_in_one_watch_leaves_the_others_reported(channel, scan, monkeypatch, capsys, caplog):
    monkeypatch.delenv("NIGHTLY_MONITOR_DEBUG")
    published = PipSource.published
    monkeypatch.setattr(PipSource, "published", lambda *given: 1 / 0 if given[1] == "cpu" else published(*given))
    config = scan.configure(
        channel.watch, toml_table("[[watch]]", {**channel.watch, "name": "gpu", "variants": ["cu128"]})
    )
    with pytest.raises(SystemExit, match="3"):
        make_app()(["scan", "--config", str(config), "--now", f"{day()}T20:00Z", "--format", "json"])
    assert [watch["name"] for watch in json.loads(capsys.readouterr().out)["watches"]] == ["gpu"]
    assert "the scan of nightly failed: ZeroDivisionError" in caplog.text


METADATA = metadata_text("engine", "1.0", ['b[c]>=1,<2; python_version >= "3.9" and extra == "a"', "d~=1.2"])
SPLINTERS = [b"\x00", b"\xff", b"\\ud800", b"\n", b"\n ", b"\r", b'"', b"===", b"*", b"(", b"@", b"=?utf-8?b?", b""]


@given(st.integers(0, len(METADATA)), st.sampled_from(SPLINTERS), st.integers(0, 3), st.sampled_from([PIP, UV]))
@example(METADATA.index(b'"a"') + 2, b"\\ud800", 0, PIP)  # a marker that parses once, but not as it is printed
def test_damaged_metadata_gives_requirements_or_names_the_bad_ones(position, inserted, removed, installer):
    metadata = Metadata(METADATA[:position] + inserted + METADATA[position + removed :], installer)
    needs = metadata.needs(Machines((2, 28), (14, 0)).markers("linux-x86_64", "3.12"), frozenset("a"))
    assert len(needs) <= len(metadata.lines) <= len(metadata.declared) + len(metadata.invalid)
