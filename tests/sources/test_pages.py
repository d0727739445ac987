"""Index pages as publishers write them, and answers that are no index page."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.model.build import Origin
from monitor.fetch.pages import Document
from monitor.sources.pip import links
from monitor.sources.pip.builds import to_releases
from monitor.sources.pip.links import InvalidIndexPage, read_links
from monitor.sources.pip.machines import PIP, UV, Machines
from tests.support.index import Index
from tests.support.nightlies import LINUX, Nightlies, night

URL = "http://index.invalid/simple/engine/"
CLEAN = (
    '<!DOCTYPE html>\n<html><body>\n<a href="../../files/engine-1.0%2Bcpu-py3-none-any.whl#sha256=ab12" '
    'data-requires-python="&gt;=3.10" data-core-metadata="sha256=cd34" data-upload-time="2026-03-01T10:00:00Z">'
    "whatever</a><br>\n</body></html>\n"
)


def builds(body, kind="text/html", uv=False):
    base, found = read_links(
        Document(200, URL, kind, body if isinstance(body, bytes) else body.encode()), "engine", False
    )
    projects = to_releases(found, Origin(URL, base, True), Machines((2, 28), (14, 0), UV if uv else PIP))
    return [build for release in projects.get("engine", {}).values() for build in release.builds()]


@pytest.mark.parametrize(
    "page",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("<a href", "<A\n  HREF").replace("</a>", "</A>").replace("data-core", "DATA-CORE"),
        CLEAN.replace('href="', 'href = " ').replace('ab12"', 'AB12 "'),
        CLEAN.replace("%2B", "+"),
        CLEAN.replace("%2B", "%2b").replace('"', "'"),
        CLEAN.replace("data-core-metadata", "data-dist-info-metadata"),
        CLEAN.replace("T10:00:00Z", " 12:00:00+02:00"),
        CLEAN.replace("../../", "").replace("<body>", '<head><base href="/"></head><body>'),
        CLEAN.partition("<body>")[2].partition("</body>")[0],
        CLEAN.replace("<body>", "<body>" + "<div>" * 50_000),
        CLEAN.replace("<body>", "<body>" + "<span/><wbr>" * 20_000),
        CLEAN.replace(
            "<body>", "<body>" + "<b>" * 9_000 + "</i>" * 50_000 + '<!-- <a href="engine-2-py3-none-any.whl"> -->'
        ),
    ],
    ids=range(14),
)
def test_spellings_of_one_page(page):
    [build] = builds(page)
    assert build.url.lower() == "http://index.invalid/files/engine-1.0%2bcpu-py3-none-any.whl"
    assert (build.version, build.variant, build.digest, str(build.uploaded)) == (
        "1.0+cpu",
        "cpu",
        "sha256=ab12",
        "2026-03-01",
    )
    assert (build.native.sidecar, build.native.tags.requires_python, build.yanked) == ("sha256=cd34", ">=3.10", False)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize(
    "odd",
    ['"size": NaN', '"size": "7"', '"hashes": []', '"upload-time": 5', '"requires-python": 3', '"x": "\\ud800"'],
)
def test_an_odd_value_in_json_costs_only_itself(start, odd):
    [build] = builds(f'{start}{{"files": [{{"url": "engine-1.0-py3-none-any.whl", {odd}}}]}}', "application/json")
    assert (build.size, build.digest, build.uploaded, build.native.tags.requires_python) == (None,) * 4


def test_uv_sends_a_plus_as_it_finds_it():
    assert "+" in builds(CLEAN.replace("%2B", "+"), uv=True)[0].url


def test_an_empty_yank_reason_is_a_yank():
    assert builds(CLEAN.replace("<a ", "<a data-yanked "))[0].yanked


@pytest.mark.parametrize(
    "href",
    [
        "file:///etc/engine-2.0-py3-none-any.whl",
        "javascript:x/engine-2.0-py3-none-any.whl",
        "http://[/engine-2.0-py3-none-any.whl",
        "engine-latest-py3-none-any.whl",
        "engine-2.0-py3-none-any%1B[31m.whl",
        "engine-2.0.whl",
        "",
    ],
)
def test_links_that_are_passed_over(href):
    assert len(builds(CLEAN.replace("<body>", f'<body><a href="{href}">x</a>'))) == 1


@pytest.mark.parametrize(
    "page",
    [
        "<html><body></body></html>",
        "<h1>Simple index</h1>",
        "<title>Links for engine</title><h1>Links for engine</h1>",
        "<h1>root/nightly: links for engine</h1>",
        '<h1>Index of /simple/engine/</h1><a href="../">Parent Directory</a><address>A server at port 80</address>',
    ],
)
def test_a_project_may_have_no_files(page):
    assert builds(page) == []


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ('<a href="/login">Sign in</a>', "text/html", "login or error page"),
        ("", "text/html", "login or error page"),
        ("<h1>Service unavailable</h1>", "text/html", "login or error page"),
        (CLEAN[:90], "text/html", "cut short"),
        (CLEAN, "application/octet-stream", "served as application/octet-stream"),
        ('{"error": "denied"}', "application/json", "JSON"),
        ("[" * 100_000, "application/vnd.pypi.simple.v1+json", "JSON"),
        ("<h1>Oops</h1><p>/simple/engine/ is taking a break</p>", "text/html", "login or error page"),
        ("<h1>Links for engine</h1><p>Error: no database</p>", "text/html", "login or error page"),
        ('<a href="/retry?to=/engine-1.0-py3-none-any.whl">Again</a>', "text/html", "login or error page"),
        ("<html><script>challenge()</script></html>", "text/html", "login or error page"),
        ('{"files": {}}', "application/json", "JSON"),
        (f"<a {' '.join(f'a{number}' for number in range(2000))}>" + CLEAN, "text/html", "limit of 100 attributes"),
    ],
    ids=range(13),
)
def test_nonsense_names_its_cause(body, kind, cause):
    with pytest.raises(InvalidIndexPage, match=cause):
        builds(body, kind)


def test_a_page_with_too_many_tags_is_refused(monkeypatch):
    monkeypatch.setattr(links, "MAX_TAGS", 5)
    with pytest.raises(InvalidIndexPage, match="limit of 5 tags"):
        builds(CLEAN)


@given(st.integers(0, len(CLEAN)), st.binary(max_size=12), st.integers(0, 12))
def test_a_damaged_page_is_nonsense_or_usable(position, inserted, removed):
    try:
        found = builds(CLEAN.encode()[:position] + inserted + CLEAN.encode()[position + removed :])
    except InvalidIndexPage:
        return
    assert all(build.url.startswith("http") and build.file.isprintable() for build in found)


@pytest.mark.parametrize("as_json", [False, True])
def test_html_and_json_give_the_same_report(host, scan, as_json):
    result = scan(Nightlies(host, as_json=as_json).watch)
    assert result.is_quiet()
    assert result.gets("cu128/linux-x86_64/3.12", "engine") == f"3.0.0.dev{night()}+cu128"


@pytest.mark.parametrize("ranges", [True, False])
def test_metadata_without_a_sidecar_comes_by_ranges_where_they_work(host, scan, ranges):
    host.ranges, index = ranges, Index(host)
    index.wheel("helper", "1.0")
    members = {"payload": random.Random(0).randbytes(3_000_000)}
    index.wheel("engine", f"1.0.dev{night()}", requires=["helper"], members=members, sidecar=False)
    watch = {"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"]}
    assert scan(watch).gets("default/linux-x86_64/3.12", "helper") == "1.0"
    assert (host.bytes_sent < len(members["payload"]) / 10) is ranges
    host.bytes_sent = 0
    assert scan(watch).is_quiet()
    assert host.bytes_sent == 0


def test_a_dependency_page_that_fails_leaves_the_other_cells_judged(host, scan):
    channel = Nightlies(host)
    host.files["/nightly/cu128/nvidia-nccl-cu12/"] = b"<form><input type=password></form>"
    result = scan(channel.watch)
    assert result.causes == [("source-unreachable", None)]
    assert (result.verdicts("cu128/linux-*"), result.verdicts("cpu/*", "*/windows-*")) == ({"unknown"}, {"ok"})


def test_uv_stops_at_an_extra_index_that_answers_403(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]})
    Index(host, "/private").wheel("other", "1.0")
    host.faults["/private/helper/"] = 403
    watch = channel.watch | {"extra_indexes": [f"{host.url}/private"]}
    assert scan(watch).is_quiet()
    assert scan(watch | {"installer": "uv"}).causes == [("unresolvable-pin", "helper")]


def test_requirements_nested_past_the_limit_are_refused(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]}, pythons=["3.12"], nights=1)
    for level in range(110):
        channel["cpu"].wheel(f"level{level}", "1.0", requires=[f"level{level + 1}"])
    channel.build("cpu", requires=["level0"])
    assert "deeper than the limit of 100" in scan(channel.watch).says("source-unreachable")


def test_a_resolution_past_the_limit_is_refused(host, scan, monkeypatch):
    monkeypatch.setattr("monitor.sources.pip.pip_resolver.MAX_STEPS", 3)
    channel = Nightlies(host, {"cpu": [LINUX]}, pythons=["3.12"])
    channel["cpu"].remove(f"vision*{night()}*")
    assert "3 steps" in scan(channel.watch).says("source-unreachable")
