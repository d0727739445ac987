"""What counts as a secret in an address, how it is shown, and that the shown address can still be fetched."""

import hashlib
import html
import itertools
import json
import re
from collections import ChainMap
from datetime import UTC, date, datetime
from urllib.parse import quote, urljoin

import pytest
from msgspec import Struct

from checks.model.build import Resolution, ResolvedFile
from checks.model.cell import Cell, Verdict
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Level, Severity, Skip
from checks.model.memory import Pin
from checks.model.report import CellReport, Got, Offer, WatchReport
from monitor.cleaning import clean, clean_report
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.pages import get_page
from monitor.secrets import UnfilledStandIn, note_variable, protect, protect_page, redact, reveal
from tests.support.host import FileHost

TOKEN = "Zq8s3cr3tT0k3nXy"
ANACONDA_TOKEN = "ab-01234567-89ab-cdef-0123-456789abcdef"
COMMIT = "0123456789abcdef0123456789abcdef01234567"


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
def test_what_is_redacted_in_any_text(given, shown):
    assert redact(given) == shown


@pytest.mark.parametrize(
    ("variables", "address", "shown"),
    [
        ({}, f"https://host/{TOKEN}/simple", "https://host/${SECRET_XXXX}/simple"),
        ({}, f"https://host/{TOKEN}-{{variant}}", "https://host/${SECRET_XXXX}{variant}"),
        ({}, f"https://host/{COMMIT}/simple", f"https://host/{COMMIT}/simple"),
        ({}, "https://host/scientificpythonnightly/simple", "https://host/scientificpythonnightly/simple"),
        ({}, "https://me:sesame@host/simple", "https://host/simple"),
        ({}, "https://host/links?sv=1&sig=abc", "https://host/links"),
        ({"CI_TOKEN": COMMIT}, f"https://host/{COMMIT}/simple", "https://host/${CI_TOKEN}/simple"),
        ({"CI_TOKEN": "abc"}, "https://host/abc/simple", "https://host/${CI_TOKEN}/simple"),
        ({"FEED": TOKEN}, f"https://host/{TOKEN}/simple", "https://host/${FEED}/simple"),
        ({"FEED": "nightlies"}, "https://host/nightlies/simple", "https://host/nightlies/simple"),
        ({"FEED": f"{TOKEN}/acme"}, f"https://host/{TOKEN}/acme/simple", "https://host/${FEED}/simple"),
        ({"PW": "sesame"}, "https://me:sesame@host/simple", "https://me:${PW}@host/simple"),
        ({"PAT": TOKEN}, f"https://{TOKEN}@host/simple", "https://${PAT}@host/simple"),
        ({"SAS": "abc"}, "https://host/links?sv=2020-08-04&sig=abc", "https://host/links?sv=2020-08-04&sig=${SAS}"),
        ({"SAS": "sv=1&sig=abc"}, "https://host/links?sv=1&sig=abc", "https://host/links?${SAS}"),
        ({"URL": f"https://host/{TOKEN}/simple"}, f"https://host/{TOKEN}/simple/cpu", "${URL}/cpu"),
        ({"URL": "https://me:sesame@host/simple/"}, "https://me:sesame@host/simple/", "${URL}"),
        ({"URL": "https://host/links?sig=abc"}, "https://host/links?sig=abc", "${URL}"),
        ({"URL": f"https://host/{TOKEN}/"}, f"https://host/{TOKEN}/{{variant}}", "${URL}{variant}"),
        ({"URL": "https://host"}, f"https://host/{TOKEN}/simple", "https://host/${SECRET_XXXX}/simple"),
        ({"URL": "https://host/simple"}, "https://host/simple", "https://host/simple"),
        ({"SECRET_URL": "https://host/hush/simple"}, "https://host/hush/simple", "${SECRET_URL}"),
    ],
)
def test_how_a_sources_address_is_shown(variables, address, shown):
    for name, value in variables.items():
        note_variable(name, value)
    protected = protect(address)
    assert re.sub("SECRET_[0-9A-F]{4}", "SECRET_XXXX", redact(protected)) == shown
    assert redact(redact(protected)) == redact(protected)
    assert re.sub("//.*@", "//", reveal(protected)) == re.sub("//.*@", "//", address)


def test_a_file_outside_a_supplied_address_is_shown_relative_to_it():
    note_variable("URL", address := f"https://host/{TOKEN}/simple")
    shown = redact(urljoin(f"{protect(address)}/acme/", "../../files/a.whl"))
    assert (shown, reveal(shown)) == ("${URL}/../files/a.whl", f"{address}/../files/a.whl")


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: quote(text, safe=""),
        lambda text: quote(quote(text, safe=""), safe=""),
        lambda text: text.replace("=", "%3d"),
        lambda text: "".join(f"%{ord(character):02X}" for character in text),
        lambda text: html.escape(text).replace("=", "&#x3D;").replace("+", "&#43;"),
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("=", "\\u003d"),
    ],
)
def test_a_secret_is_found_in_any_spelling(spell):
    note_variable("INDEX_TOKEN", secret := "c2Vj/cm+V0&dA==")
    assert redact(f"see {spell(secret)}.") == "see ${INDEX_TOKEN}."


def test_a_secret_goes_only_to_its_host_and_to_those_that_a_page_knew_it_for(host, tmp_path):
    note_variable("INDEX_TOKEN", TOKEN)
    page = protect(f"{host.url}/{TOKEN}/page")
    with FileHost() as files, FileHost() as other, Http(Cache(tmp_path)) as http:
        files.files[f"/{TOKEN}/a"] = b"PK"
        host.files[f"/{TOKEN}/page"] = f"{files.url}/{TOKEN}/a {other.url}/${{INDEX_TOKEN}}/a".encode()
        known, guessed = get_page(http, page, "*/*", 1000, "a page", lambda page: page.body.decode().split())
        assert TOKEN not in known and http.probe(known).size == 2
        for address in (guessed, other.url.replace("//", "//${INDEX_TOKEN}@"), other.url + "/a?$%7BINDEX_TOKEN%7D"):
            with pytest.raises(Unknown, match=r"\$\{INDEX_TOKEN\}, which no source's address has for this host"):
                http.probe(address)
    assert not other.seen


def test_a_secret_is_not_sent_unencrypted_because_a_link_says_so():
    note_variable("INDEX_TOKEN", TOKEN)
    with pytest.raises(UnfilledStandIn):
        reveal(protect(f"https://host/{TOKEN}/simple").replace("https", "http"))


def test_secrets_whose_made_up_names_would_be_alike_stay_apart():
    seen = {}
    for token in (f"{TOKEN}{number}" for number in itertools.count()):
        if (twin := seen.setdefault(hashlib.sha256(token.encode()).hexdigest()[:4], token)) != token:
            break
    addresses = [f"https://one/{token}/simple", f"https://other/{twin}/simple"]
    assert list(map(reveal, list(map(protect, addresses)))) == addresses


def test_a_page_keeps_a_word_that_is_also_a_password_or_another_variables_value():
    note_variable("PACKAGE_KEY", "torchaudio")
    protect("https://ci:torchvision@host/simple")
    page = b'<a href="https://ci:torchvision@host/torchvision-1.tar.gz"> <a href="torchaudio-1.tar.gz">'
    cleaned = protect_page(page)[0].decode()
    assert re.sub(r"\$\{\w+\}", "*", cleaned) == page.decode().replace(":torchvision@", ":*@")
    assert reveal(cleaned.split('"')[1]) == "https://ci:torchvision@host/torchvision-1.tar.gz"


def test_every_text_of_a_report_is_cleaned():
    note_variable("INDEX_TOKEN", TOKEN)
    text, cell = f"https://host/{TOKEN}/\x1b[2J" + "x" * 2000, Cell("cpu", "linux-x86_64", "3.12")
    resolution = Resolution("pip", cell, (text,), (ResolvedFile(*[text] * 5, 1, False, (text,)),))
    skips, finding = (Skip(Level.SMOKE, text),), Finding("import-error", Severity.ERROR, text, text, (text,), text)
    offer = Offer(cell, None, {"acme": text}, text, resolution=resolution, not_run=skips, identity=text)
    offers = {"offers": (offer,), "earlier_good": offer, "if_muted": offer}
    installs = {"gets": {"acme": Got(text, text)}, "resolution": resolution, "last_worked": resolution}
    cells = (CellReport(cell, Verdict.OK, text, changes=(text,), skipped=skips, **offers, **installs),)
    rest = {"unchecked": (finding,), "pin": Pin("pins.txt", why=text)}
    report = clean_report(WatchReport("nightly", datetime.now(UTC), date.min, cells, (finding,), **rest))
    assert TOKEN not in repr(report) and "x1b" not in repr(report)
    assert len(report.findings[0].summary) == 1000 < len(report.cells[0].command)
    assert report.findings[0].severity is Severity.ERROR


class Record(Struct, frozen=True):
    text: str


@pytest.mark.parametrize(
    "holding", [Record, lambda text: frozenset([text]), lambda text: {text: 1}, lambda text: ChainMap({1: text})]
)
def test_text_is_cleaned_in_whatever_holds_it(holding):
    note_variable("INDEX_TOKEN", TOKEN)
    assert clean([holding(f"{TOKEN}\x1b")]) == [holding("${INDEX_TOKEN}\ufffd")]


def test_the_cache_refuses_a_secret_and_drops_what_earlier_releases_kept(tmp_path):
    note_variable("INDEX_TOKEN", TOKEN)
    (old := tmp_path / "entries" / ("a" * 40)).parent.mkdir()
    old.write_text(TOKEN)
    cache = Cache(tmp_path)
    cache.put("metadata", f"Requires-Dist: a @ https://host/{TOKEN}/a.whl".encode())
    assert cache.get("metadata") is None and not old.exists()
    assert cache.path("metadata").parent.stat().st_mode & 0o077 == 0
