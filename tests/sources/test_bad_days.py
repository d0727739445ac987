"""Hosts that answer wrongly. None of it is a broken build, and none of it outlasts the host's recovery."""

import itertools
import random

import pytest

from monitor.errors import MonitorError
from monitor.sources import health
from monitor.sources.pip.listings import lists_files
from tests.sources.test_conda import CondaNightlies
from tests.support.index import Index, make_wheel
from tests.support.nightlies import LINUX, Nightlies, day, night

UNKNOWN = [("source-unreachable", None)]
ERROR_PAGE = b"<html><body><h1>503 Service Unavailable</h1></body></html>"
PAGE = "/nightly/cu128/engine/"


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]}, pythons=["3.12"], nights=3)


def refuse(host, requests):
    """Answer 403 to the requests whose numbers are in `requests`."""
    count = itertools.count()
    host.faults["*"] = lambda request: request.send(403) if next(count) in requests else request.serve()


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("requests", [range(999), range(5, 999), range(14, 999), range(3), range(8, 16)], ids=str)
def test_a_host_that_refuses_everything_for_a_part_of_a_scan(host, channel, scan, requests, warm):
    if warm:
        scan(channel.watch, at="19:00")
    refuse(host, requests)
    assert scan(channel.watch).causes in ([UNKNOWN] if len(requests) > 99 else [UNKNOWN, []])
    host.faults.clear()
    assert scan(channel.watch, at="20:15").is_quiet()


def test_a_refusing_host_is_not_asked_for_every_older_night(host, scan, monkeypatch):
    monkeypatch.setattr(health, "ASK_AFTER", 5)
    channel = Nightlies(host, {"cpu": [LINUX]}, pythons=["3.12"], nights=50)
    scan(channel.watch, at="19:00")
    host.seen.clear()
    refuse(host, range(4, 9999))
    assert scan(channel.watch).causes == UNKNOWN
    assert len(host.seen) < 50


def test_a_variant_that_answers_403_beside_a_living_one_is_missing(host, channel, scan):
    scan(channel.watch, at="19:00")
    host.faults["/nightly/cu128/*"] = 403
    assert scan(channel.watch).causes == [("missing-build", "engine")]


def test_an_extra_index_is_a_source_of_its_own_though_it_shares_the_host(host, channel, scan):
    extra = Index(host, "/extra")
    extra.wheel("plugin", "1.0")
    del host.files["/extra/"]
    host.faults["/extra/*"] = lambda request: request.serve() if "plugin" in request.path else request.send(403)
    watch = channel.watch | {"extra_indexes": [extra.url]}
    channel.build("cpu", requires=["plugin"])
    assert scan(watch, at="18:00").is_quiet()  # the one page that it has is asked for last
    channel.build("cpu")
    assert scan(watch, at="19:00").is_quiet()  # that page is remembered
    host.faults["/extra/*"] = 403
    result = scan(watch)
    assert (result.causes, result.verdicts()) == (UNKNOWN, {"unknown"})
    assert f"nothing else at {extra.url}" in result.says("source-unreachable")


def test_advice_does_not_rest_on_an_index_that_refuses_everything(host, channel, scan):
    from checks.advice.choice import Machine
    from monitor.advise import advice_for
    from monitor.config.load import load_config
    from monitor.lookup import Query

    host.faults["/extra/*"] = 403
    config = load_config(scan.configure(channel.watch | {"extra_indexes": [f"{host.url}/extra"]}))
    with pytest.raises(MonitorError, match="/extra does not answer"):
        advice_for(Query(config, config.watch[0], Machine(LINUX, "3.12"), "cpu"), read_binaries=False)


def test_an_empty_page_is_an_absence_only_while_other_pages_have_files(host, channel, scan):
    scan(channel.watch, at="18:00")
    empty = b"<html><body></body></html>"
    host.files["/nightly/cu128/nvidia-nccl-cu12/"] = empty
    assert scan(channel.watch, at="19:00").causes == [("unresolvable-pin", "nvidia-nccl-cu12")]
    host.files.update(dict.fromkeys(host.files, empty))
    assert scan(channel.watch).causes == UNKNOWN


@pytest.mark.parametrize("warm", [False, True])
def test_a_page_cut_between_two_links_is_unknown_and_not_cached(host, channel, scan, warm):
    if warm:
        scan(channel.watch, at="19:00")
    whole = host.content(PAGE)
    host.headers[PAGE] = {"ETag": '"the same for both"'}
    host.files[PAGE] = b"".join(whole.splitlines(True)[:3])
    result = scan(channel.watch)
    assert (result.causes, result.verdicts("cu128/*") <= {"unknown"}) == (UNKNOWN, True)
    assert "cut short" in result.says("source-unreachable")
    host.files[PAGE] = whole
    assert scan(channel.watch, at="20:15").is_quiet()


def test_a_bad_page_met_only_while_confirming_an_absence_is_not_cached(host, channel, http):
    whole, url = host.content(PAGE), host.url + PAGE
    host.headers[PAGE] = {"ETag": '"the same for both"'}
    host.files[PAGE] = ERROR_PAGE
    assert not lists_files(http, url)
    host.files[PAGE] = whole
    assert lists_files(http, url)


def test_an_index_that_never_closes_its_pages_is_read(host, channel, scan):
    for path in [path for path in host.files if path.endswith("/")]:
        host.files[path] = host.content(path).replace(b"</body></html>", b"")
    assert scan(channel.watch, at="19:00").is_quiet()
    assert scan(channel.watch).is_quiet()


@pytest.mark.parametrize("page", [ERROR_PAGE, b"", b"<h1>Links for engine</h1>", b"<form><input type=password></form>"])
def test_an_own_source_without_files_is_unknown_and_after_max_age_days_missing(host, channel, scan, page):
    scan(channel.watch)
    host.files.update(dict.fromkeys(host.files, page))
    assert scan(channel.watch, -1).causes == UNKNOWN
    host.faults["*"] = 401
    assert scan(channel.watch, -2).causes == UNKNOWN
    host.faults.clear()
    assert scan(channel.watch, -3).causes == UNKNOWN
    assert scan(channel.watch, -3, at="20:01").causes == [("missing-build", "engine")]


def test_a_source_that_never_had_files_stays_unknown(host, channel, scan):
    host.files.update(dict.fromkeys(host.files, ERROR_PAGE))
    assert scan(channel.watch).causes == scan(channel.watch, -9).causes == UNKNOWN


@pytest.mark.parametrize("subdirs", [["linux-64"], ["linux-64", "noarch"]])
@pytest.mark.parametrize("content", [b'{"error": "backend unavailable"}', b"{}", b"", b'{"packages": {}}'])
def test_repodata_without_records_is_unknown_and_later_missing(host, scan, content, subdirs):
    channel = CondaNightlies(host)
    scan(channel.watch)
    host.files.update({f"{channel.own.root}/{subdir}/repodata.json": content for subdir in subdirs})
    assert scan(channel.watch, -1).causes == UNKNOWN
    assert scan(channel.watch, -4).causes == [("missing-build", "engine")]


def test_a_second_channel_may_always_be_empty_but_not_suddenly(host, scan):
    channel = CondaNightlies(host)
    host.files["/spare/noarch/repodata.json"] = b"{}"
    watch = channel.watch | {"channels": [*channel.watch["channels"], f"{host.url}/spare"]}
    assert scan(watch, at="19:00").is_quiet()
    channel.base.remove("*")
    assert scan(watch).causes == UNKNOWN


def test_an_empty_subdirectory_of_a_living_channel_is_missing(host, scan):
    channel = CondaNightlies(host)
    channel.own.package("tools", "1.0", subdir="noarch")
    scan(channel.watch, at="19:00")
    channel.own.remove("engine*")
    assert scan(channel.watch).causes == [("missing-build", "engine")]


class Project:
    """One wheel with a listed hash, whose bytes or whose sidecar's a test replaces."""

    def __init__(self, host, sidecar=True, **watch):
        index, version = Index(host), f"1.0.dev{night()}"
        members = {"engine/__init__.py": b"", "engine/data": random.Random(0).randbytes(2000)}
        self.path = index.wheel("engine", version, members=members, sha256=True, sidecar=sidecar)
        self.watch = {"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"], **watch}


DAMAGE = {
    "page": lambda whole: ERROR_PAGE,
    "long page": lambda whole: ERROR_PAGE * 2000,
    "message": lambda whole: b"upstream connect error",
    "empty": lambda whole: b"",
    "cut": lambda whole: whole[: len(whole) * 2 // 3],
}
READERS = {
    "sidecar": {},
    "metadata": {"sidecar": False},
    "binaries": {"inspect": True},
    "hash": {"verify_hashes": True},
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("reader", READERS)
def test_a_malformed_file_that_misses_its_hash_is_unknown_for_an_hour(host, scan, reader, damage):
    project = Project(host, **READERS[reader])
    path = project.path + ".metadata" * (reader == "sidecar")
    whole = host.content(path)
    host.files[path] = DAMAGE[damage](whole)
    assert scan(project.watch, at="17:00").causes == scan(project.watch, at="17:59").causes == UNKNOWN
    result = scan(project.watch, at="18:00")
    assert (result.causes, result.verdicts()) == ([("hash-mismatch", "engine")], {"fails"})
    host.files[path] = whole
    assert scan(project.watch, at="18:15").is_quiet()


def test_the_hour_starts_again_with_other_bytes(host, scan):
    project = Project(host)
    for hour in (17, 18, 19):
        host.files[project.path] = ERROR_PAGE + b"<!-- request %d -->" % hour
        assert scan(project.watch, at=f"{hour}:00").causes == UNKNOWN


@pytest.mark.parametrize("content", [b"", b'{"error": "busy"}', b"Try again later\n"])
def test_a_sidecar_with_no_hash_that_is_not_metadata_is_unknown(host, scan, content):
    project = Project(host)
    page = host.content("/simple/engine/")
    host.files["/simple/engine/"] = page[: page.index(b'metadata="')] + b'metadata="true">x</a></body></html>'
    whole, host.files[f"{project.path}.metadata"] = host.files[f"{project.path}.metadata"], content
    assert scan(project.watch, at="17:00").causes == scan(project.watch, at="19:00").causes == UNKNOWN
    host.files[f"{project.path}.metadata"] = whole
    assert scan(project.watch).is_quiet()


@pytest.mark.parametrize("content", [ERROR_PAGE, make_wheel("engine", "1.0")[:500]], ids=["page", "cut"])
@pytest.mark.parametrize("inspect", [False, True])
def test_a_malformed_file_that_has_its_listed_hash_is_the_publishers_fault(host, scan, content, inspect):
    index = Index(host)
    metadata = f"Name: engine\nVersion: 1.0.dev{night()}\n".encode() if inspect else None
    index.add("engine", f"engine-1.0.dev{night()}-py3-none-any.whl", content, metadata, sha256=True)
    watch = {"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"], "inspect": inspect}
    assert scan(watch).causes == [("bad-metadata", "engine")]


def test_an_error_page_does_not_pass_for_a_new_upload(host, scan):
    index = Index(host)
    path = index.wheel("engine", "1.0.dev0")
    watch = {"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"], "max_age_days": 9}
    scan(watch, 5)
    whole, host.files[path] = host.content(path), ERROR_PAGE
    assert scan(watch, 1).causes == UNKNOWN
    host.files[path] = whole
    assert [cell.night for cell in scan(watch).report.cells] == [day(5)]


def test_a_password_in_a_requirement_is_used_and_never_stored(host, channel, scan, tmp_path):
    path = Index(host, "/private").wheel("linked", "1.0")
    host.faults["/private/*"] = lambda request: (
        request.serve() if request.headers["Authorization"] else request.send(401)
    )
    linked = f"linked @ {host.url.replace('//', '//ci:open-sesame@')}{path}"
    channel.build("cpu", requires=[linked])
    channel.build("cu128", requires=[linked, "absent==1"])
    result = scan(channel.watch)
    assert result.gets("cpu/linux-x86_64/3.12", "linked") == "1.0"
    assert "linked" in str(result.cells["cu128/linux-x86_64/3.12"].changes)
    assert "open-sesame" not in str(result.report.to_stored())
    assert b"open-sesame" not in b"".join(path.read_bytes() for path in tmp_path.glob("history.db*"))


@pytest.mark.parametrize(("folder", "shown"), [("${INDEX_TOKEN}", "${INDEX_TOKEN}"), ("t/team-nightly",) * 2])
def test_a_token_in_an_indexs_path_is_hidden_and_a_folder_named_t_is_not(
    host, scan, monkeypatch, tmp_path, folder, shown
):
    monkeypatch.setenv("INDEX_TOKEN", "open-sesame")
    index = Index(host, "/" + folder.replace("${INDEX_TOKEN}", "open-sesame"))
    index.wheel("engine", f"1.0.dev{night()}")
    result = scan({"kind": "pip", "index": f"{host.url}/{folder}", "install": ["engine"], "pythons": ["3.12"]})
    assert result.is_quiet()
    assert result.report.cells[0].resolution.files[0].url.startswith(f"{host.url}/{shown}/files/")
    assert "open-sesame" not in str(result.report.to_stored())
    assert b"open-sesame" not in b"".join(path.read_bytes() for path in tmp_path.glob("history.db*"))


def test_the_query_of_a_configured_address_is_sent_and_never_stored(host, channel, scan, tmp_path):
    (index := Index(host, "/private")).wheel("helper", "2.0")
    watch = channel.watch | {"find_links": [f"{index.flat}?token=open-sesame"]}
    host.faults["*/all.html"] = lambda request: request.serve() if "sesame" in request.path else request.send(403)
    assert scan(watch, at="19:00").gets("cpu/linux-x86_64/3.12", "helper") == "2.0"
    assert scan(watch).is_quiet()
    assert b"open-sesame" not in b"".join(path.read_bytes() for path in tmp_path.glob("history.db*"))


def test_a_conda_token_with_dots_is_only_on_the_wire(host, scan):
    channel = CondaNightlies(host)
    channel.build(0, "cuda128", ["absent"])
    host.files.update({f"/t/ey.Jh.c2ln{path}": content for path, content in list(host.files.items())})
    channels = [url.replace(host.url, f"{host.url}/t/ey.Jh.c2ln") for url in channel.watch["channels"]]
    result = scan(channel.watch | {"channels": channels})
    assert result.causes == [("unresolvable-pin", "absent")]
    assert "ey.Jh" not in str(result.report.to_stored())
    assert all(request.path.startswith("/t/ey.Jh.c2ln/") for request in host.seen)
