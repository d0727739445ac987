"""For any history, the counts, colours, badges, metrics, nights and findings tell one story."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import generate_latest
from selectolax.lexbor import LexborHTMLParser

from checks.model.cell import Verdict
from checks.model.finding import Finding, Severity
from monitor.history.database import Database
from monitor.web import badges
from monitor.web.metrics import registry
from monitor.web.pages.board import overview_page
from monitor.web.pages.night import night_page
from monitor.web.pages.nights import nights_page
from monitor.web.render import render
from monitor.web.site import Site
from tests.web.channel import DAY, NOW, SMALL, WATCH, Channel, configure, store

NAMES = [cell.name for cell in SMALL]
CHECKS = ("gpu-dropped", "shadowed-name", "missing-library", "size-jump")
SIGNS = {
    "good": {"ok", "pending"},
    "bad": {"stale", "wrong-variant", "fails", "broken", "error"},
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
    st.integers(0, 2),  # nights since the scan before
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
    legend = [entry.text().split(":")[0].split() for entry in html.css(".matrix-card .legend:not(.depths) li")]
    assert {sign: int(number) for number, sign in legend} == {
        sign: [*signs.values()].count(sign) for sign in signs.values()
    }
    return html, signs


@settings(max_examples=30)
@given(st.lists(scans, min_size=1, max_size=4), st.sampled_from([None, *CHECKS]))
def test_every_view_of_a_history_agrees(history, muted_check):
    with TemporaryDirectory() as folder, Database(f"sqlite:///{folder}/history.db") as database:
        now, of_night, config = NOW, {}, configure(Path(folder))
        for nights_later, verdicts, found in history:
            now += nights_later * DAY
            report = Channel(listed=8).report(now)
            cells = tuple(replace(cell, verdict=verdict) for cell, verdict in zip(report.cells, verdicts, strict=True))
            store(database, config, replace(report, cells=cells, findings=tuple(found)))
            for name, verdict in zip(NAMES, verdicts, strict=True):
                if verdict not in (Verdict.UNKNOWN, Verdict.RETIRED):
                    of_night.setdefault(now.date(), {})[name] = health(name, verdict, found, None)
        # The mute comes after the last scan, and holds at once.
        mute = f'[[mute]]\ncheck = "{muted_check}"' if muted_check else ""
        site = Site(configure(Path(folder), WATCH + mute), database, lambda: now)
        latest = {
            name: health(name, verdict, found, muted_check) for name, verdict in zip(NAMES, verdicts, strict=True)
        }
        check_today(site, latest, any(one.severity == "error" and one.check != muted_check for one in found))
        judged = [name for name, verdict in zip(NAMES, verdicts, strict=True) if verdict not in ("unknown", "retired")]
        check_nights(site, of_night | {now.date(): {name: latest[name] for name in judged}})


def check_today(site, expected, has_errors):
    status = site.status("pytorch")
    html, signs = drawn(site, overview_page(site, [status]))
    assert all(signs[name] in SIGNS[expected[name]] for name in NAMES)
    colours = {"good": badges.GREEN, "bad": badges.RED}
    for name, cell in status.by_name.items():
        assert colours.get(expected[name], badges.GREY) in render(site, badges.cell_badge(status, cell))
    metrics = generate_latest(registry(site)).decode()
    gauges = re.findall(r'cell_good\{platform="(.*)",python="(.*)",variant="(.*)",watch.* (\d)', metrics)
    assert {f"{variant}/{platform}/{python}": value for platform, python, variant, value in gauges} == {
        name: str(int(health == "good")) for name, health in expected.items() if health in ("good", "bad")
    }
    bad, judged = [*expected.values()].count("bad"), sum(health != "retired" for health in expected.values())
    assert f'cells_by_health{{health="bad",watch="pytorch"}} {bad}.0' in metrics
    badge, headline = render(site, badges.watch_badge(status)), html.css_first(".headline").text()
    assert (
        (badges.RED in badge) == has_errors == bool(html.css(".hero .is-error")) == bool(html.css(".finding .is-error"))
    )
    if has_errors and bad:
        assert f"{bad} of {judged} bad" in badge
        assert headline.startswith(
            ("None of", "The install command does not") if bad == judged else f"{bad} of {judged}"
        )
    if {"bad", "unknown"} & {*expected.values()}:
        assert "is good" not in headline and badges.GREEN not in badge and badges.AMBER not in badge


def check_nights(site, of_night):
    status = site.status("pytorch")
    strips = LexborHTMLParser(render(site, nights_page(site, status)))
    for night, expected in of_night.items():
        html, signs = drawn(site, night_page(site, status, night))
        marks = {
            row.attributes["data-cell"]: row.css_first(f'a[href$="{night}"]').attributes["class"].removeprefix("n-")
            for row in strips.css("[data-cell]")
        }
        assert all(marks[name] == health and signs[name] in SIGNS[health] for name, health in expected.items())
        assert {name for name in NAMES if marks[name] == "good"} == {
            name for name in NAMES if signs[name] in SIGNS["good"]
        }
        if bad := [*marks.values()].count("bad"):
            assert f"{bad} bad" in html.css_first(".headline").text()
        for finding in html.css(".finding:has(.is-error)"):
            assert all(marks[name] != "good" for name in (finding.attributes["data-cells"] or "").split())
