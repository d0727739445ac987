"""For any history, the counts, colours, badges, metrics, nights, timelines and closing notes tell one story."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from prometheus_client import generate_latest
from selectolax.lexbor import LexborHTMLParser

from checks.model.cell import Verdict
from checks.model.finding import Finding, Severity
from monitor.history.database import Database
from monitor.web.api import Metrics
from monitor.web.pages import board
from monitor.web.pages.board import overview_page
from monitor.web.pages.incidents import incident_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import nights_page
from monitor.web.render import render
from monitor.web.site import Site
from tests.web.channel import NOW, SMALL, WATCH, Channel, configure, store

NAMES = [cell.name for cell in SMALL]
CHECKS = ("gpu-dropped", "shadowed-name", "missing-library", "size-jump")
SIGNS = {
    "good": {"ok", "pending"},
    "bad": {"stale", "wrong-variant", "fails", "broken", "error"},
    "mended": {"mended"},
    "unknown": {"unknown"},
    "retired": {"retired"},
}

findings = st.builds(
    Finding,
    st.sampled_from(CHECKS),
    st.sampled_from([Severity.ERROR, *Severity]),
    st.just("torch"),
    st.just("something is wrong"),
    cells=st.lists(st.sampled_from(NAMES), unique=True).map(tuple),
)
scans = st.tuples(
    st.sampled_from([1, 3, 7, 13, 24, 41]),  # hours since the scan before
    st.lists(st.sampled_from([Verdict.OK] * 6 + list(Verdict)), min_size=len(NAMES), max_size=len(NAMES)),
    st.lists(findings, max_size=3, unique_by=lambda finding: finding.key),
)


def health(name, verdict, found, muted_check):
    """The rule, said once more and apart from the product."""
    named = any(name in one.cells and one.severity == "error" and one.check != muted_check for one in found)
    if verdict == "retired":
        return "retired"
    return "bad" if named or verdict in SIGNS["bad"] else "unknown" if verdict == "unknown" else "good"


def drawn(site, page):
    html = LexborHTMLParser(render(site, page))
    signs = {
        tile.attributes["data-cell"]: tile.attributes["class"][len("tile is-") :] for tile in html.css(".matrix a")
    }
    legend = Counter()
    for entry in html.css(".matrix-card .legend:not(.depths) li"):
        legend[entry.css_first(".tile").attributes["class"][len("tile is-") :]] += int(entry.css_first("b").text())
    assert legend == Counter(signs.values())
    return html, signs


@settings(max_examples=20, phases=[Phase.generate])
@given(st.lists(scans, min_size=2, max_size=6), st.sampled_from([None, *CHECKS]))
def test_every_view_of_a_history_agrees(history, muted_check):
    with TemporaryDirectory() as folder, Database(f"sqlite:///{folder}/history.db") as database:
        now, config = NOW, configure(Path(folder), WATCH + "[alerts]\nopen_after = 1\nclose_after = 1\n")
        of_night, seen, at = {}, {}, {}
        for hours_later, verdicts, found in history:
            now += timedelta(hours=hours_later)
            unknown = {name for name, verdict in zip(NAMES, verdicts, strict=True) if verdict is Verdict.UNKNOWN}
            found = [one for one in found if unknown.isdisjoint(one.cells) or one.severity != "error"]
            report = Channel(listed=4).report(now)
            cells = tuple(replace(cell, verdict=verdict) for cell, verdict in zip(report.cells, verdicts, strict=True))
            store(database, config, replace(report, cells=cells, findings=tuple(found)))
            at[now] = {name: health(name, verdict, found, None) for name, verdict in zip(NAMES, verdicts, strict=True)}
            seen.setdefault(report.due, set()).update(one.check for one in found)
            for name, verdict in zip(NAMES, verdicts, strict=True):
                if verdict is not Verdict.RETIRED and at[now][name] != "unknown":
                    of_night.setdefault(report.due, {}).setdefault(name, []).append(at[now][name])
        # The mute comes after the last scan, and holds at once.
        mute = f'[[mute]]\ncheck = "{muted_check}"' if muted_check else ""
        site = Site(configure(Path(folder), WATCH + mute), database, lambda: now)
        latest = {
            name: health(name, verdict, found, muted_check) for name, verdict in zip(NAMES, verdicts, strict=True)
        }
        check_today(site, latest, any(one.severity == "error" and one.check != muted_check for one in found))
        site = replace(site, config=config)
        check_nights(site, of_night, seen)
        check_incidents(site, at)


def check_today(site, expected, has_errors):
    status = site.status("pytorch")
    html, signs = drawn(site, overview_page(site, [status]))
    assert all(signs[name] in SIGNS[expected[name]] for name in NAMES)
    colours = {"good": board.GREEN, "bad": board.RED}
    for name, cell in status.by_name.items():
        assert colours.get(expected[name], board.GREY) in render(site, board.cell_badge(status, cell))
    metrics = generate_latest(Metrics(site)).decode()
    gauges = re.findall(r'cell_good\{platform="(.*)",python="(.*)",variant="(.*)",watch.* (\d)', metrics)
    assert {f"{variant}/{platform}/{python}": value for platform, python, variant, value in gauges} == {
        name: str(int(health == "good")) for name, health in expected.items() if health in ("good", "bad")
    }
    bad, judged = [*expected.values()].count("bad"), sum(health != "retired" for health in expected.values())
    assert f'cells_by_health{{health="bad",watch="pytorch"}} {bad}.0' in metrics
    badge, headline = render(site, board.watch_badge(status)), html.css_first(".headline").text()
    assert (
        (board.RED in badge) == has_errors == bool(html.css(".hero .is-error")) == bool(html.css(".finding .is-error"))
    )
    if has_errors and bad:
        assert f"{bad} of {judged} bad" in badge
        assert headline.startswith(
            ("None of", "The install command does not") if bad == judged else f"{bad} of {judged}"
        )
    if {"bad", "unknown"} & {*expected.values()}:
        assert "is good" not in headline and board.GREEN not in badge and board.AMBER not in badge


def check_nights(site, of_night, seen):
    """`of_night` has each cell's healths by night, and `seen` the checks that any scan of a night reported."""
    status = site.status("pytorch")
    strips = LexborHTMLParser(render(site, nights_page(site, status)))
    for night, checks in seen.items():
        html, signs = drawn(site, night_page(site, status, night))
        marks = {
            row.attributes["data-cell"]: mark.attributes["class"].removeprefix("n-")
            for row in strips.css("[data-cell]")
            for mark in row.css(f'a[href$="{night}"]')
        }
        for name, healths in of_night.get(night, {}).items():
            expected = "mended" if "bad" in healths and healths[-1] == "good" else healths[-1]
            assert marks[name] == expected and signs[name] in SIGNS[expected]
        assert {name for name in marks if marks[name] == "good"} == {
            name for name in signs if signs[name] in SIGNS["good"]
        }
        headline, bad = html.css_first(".headline").text(), sum(sign in SIGNS["bad"] for sign in signs.values())
        assert headline.startswith(f"{bad} of {len(signs)} bad") or not bad
        assert "good" not in headline or {*marks.values()} <= {"good", "built"}
        assert checks <= {meta.text().split(" · ")[1] for meta in html.css(".finding > summary .meta")}


def check_incidents(site, at):
    """`at` has each scan's healths."""
    status = site.status("pytorch")
    for incident in site.incidents():
        notes = [event for event in incident.timeline if event.kind == "recovered"]
        assert [note.time for note in notes] == [
            episode.closed_at for episode in incident.episodes if episode.closed_at
        ]
        html = LexborHTMLParser(render(site, incident_page(site, incident, status)))
        if incident.closed_at:
            healths = {at[incident.closed_at][name] for name in incident.cell_names}
            assert notes[-1].text.startswith("Recovered") == (healths <= {"good"}) == bool(html.css(".hero .is-ok"))
            assert ("still bad" in notes[-1].text) == ("bad" in healths)
        link = html.css_first('.hero a[href*="/nights/"]')
        night = night_page(site, status, date.fromisoformat(link.attributes["href"][-10:]))
        assert f"· {incident.check} ·" in render(site, night)
