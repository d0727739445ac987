import json
import shutil
from dataclasses import replace
from datetime import timedelta
from urllib.parse import unquote, urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from monitor.errors import UsageError
from monitor.web import export
from monitor.web.export import MANIFEST, export_site
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, missing, unreadable


def test_the_command_writes_pages_whose_links_all_stay_within_the_folder(story, cli, tmp_path):
    (tmp_path / "monitor.toml").write_text(f'database = "sqlite:///{story.database.name}"\n{WATCH}')
    assert cli("export", "site").returncode == 0
    site = tmp_path / "site"
    for folder in ("", "checks", "incidents/1", "watches/pytorch", "watches/pytorch/cells/cpu/linux-x86_64/3.12"):
        assert (site / folder / "index.html").is_file()
    for page in site.rglob("*.html"):
        for node in LexborHTMLParser(page.read_text("utf-8")).css("a[href], link[href], [src]"):
            link = urlsplit(node.attributes.get("href") or node.attributes["src"])
            if link.path and not link.scheme:
                target = (page.parent / unquote(link.path)).resolve()
                assert target.is_file() and target.is_relative_to(site), (page, link.path)
    assert json.loads((site / "api/report.json").read_text()) == story.get("/api/report").json()


def test_a_second_export_removes_its_own_old_pages_and_nothing_else(dashboard, tmp_path):
    board, report, site = dashboard(), Channel().report(), tmp_path / "site"
    board.store(report)
    export_site(board.site, site)
    (site / "CNAME").write_text("nightly.example")
    board.store(replace(report, cells=report.cells[2:]))
    export_site(board.site, site)
    assert sorted(path.name for path in (site / "watches/pytorch/cells").iterdir()) == ["cu126", "cu130"]
    assert (site / "CNAME").read_text() == "nightly.example"


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("site/index.html", "someone's home page", "is not from an earlier export"),
        (f"site/{MANIFEST}", "../elsewhere", "leads out of"),
        ("site", "a file", "is a file"),
    ],
)
def test_it_overwrites_nothing_that_it_did_not_write(story, tmp_path, name, content, complaint):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    with pytest.raises(UsageError, match=complaint):
        export_site(story.site, tmp_path / "site")
    assert [each.read_text() for each in tmp_path.rglob("*") if each.is_file()] == [content]


def test_it_publishes_nothing_of_other_watches_in_the_same_database(story, tmp_path):
    config = story.site.config
    others = config.model_copy(update={"watch": (config.watch[0].model_copy(update={"name": "public"}),)})
    export_site(replace(story.site, config=others), tmp_path / "site")
    assert [path.name for path in (tmp_path / "site/incidents").iterdir()] == ["index.html"]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_scan_that_finds_the_same_makes_only_the_pages_that_tell_the_time(dashboard, tmp_path, monkeypatch):
    board, channel = dashboard(), Channel(faults=[bad_pin("cu126/*", TODAY - DAY)], listed=5)
    board.store_nights(channel, 3)
    export_site(board.site, tmp_path / "site")
    before, made, render = contents(tmp_path / "site"), [], export.render
    monkeypatch.setattr(
        export, "render", lambda site, page, **how: made.append(page.template) or render(site, page, **how)
    )
    board.now += timedelta(hours=3)
    board.store(channel.report(board.now))
    written = export_site(board.site, tmp_path / "site")
    changed = {name for name, content in contents(tmp_path / "site").items() if content != before[name]}
    pages = {f"{folder}index.html" for folder in ("", "watches/pytorch/", "incidents/", "incidents/1/")}
    assert (changed, written) == ({*pages, "scans.js", "api/report.json"}, 6)
    assert not {"night.html", "nights.html", "cell.html"} & set(made)


def test_an_export_that_was_kept_up_to_date_is_the_same_as_a_new_one(dashboard, tmp_path):
    faults = [missing("cu130/*", TODAY - 4 * DAY, TODAY - 4 * DAY), bad_pin("cu126/*", TODAY - 3 * DAY, TODAY - DAY)]
    board, channel = dashboard(WATCH + "[alerts]\nopen_after = 1\nclose_after = 1"), Channel(faults=faults, listed=3)
    for back in (5, 4, 3, 2, 1, 0):
        board.now = NOW - back * DAY
        board.store(unreadable(channel.report(board.now)) if back == 2 else channel.report(board.now))
        export_site(board.site, tmp_path / "kept")
    shutil.rmtree(tmp_path / "kept/watches/pytorch/nights/2025-06-05")
    export_site(board.site, tmp_path / "kept")
    export_site(board.site, tmp_path / "new")
    assert contents(tmp_path / "kept") == contents(tmp_path / "new")


def pins(folder):
    return {name: content for name, content in contents(folder).items() if name.endswith(".txt")}


@pytest.mark.parametrize("outage", ["no scan", "no cells", "unknown cells"])
def test_a_new_database_in_an_outage_leaves_the_published_pins_as_they_are(story, dashboard, tmp_path, outage):
    export_site(story.site, tmp_path / "site")
    before, board, report = pins(tmp_path / "site"), dashboard(), unreadable(Channel().report())
    if outage != "no scan":
        board.store(replace(report, cells=()) if outage == "no cells" else report)
    export_site(board.site, tmp_path / "site")
    assert pins(tmp_path / "site") == before and len(before) == 9


def test_where_one_cell_is_unknown_its_pins_stay_and_the_others_move_on(story, dashboard, tmp_path):
    export_site(story.site, tmp_path / "site")
    board, report = dashboard(), Channel().report(NOW + DAY)
    board.store(replace(report, cells=(unreadable(report).cells[0], *report.cells[1:])))
    for _ in range(2):
        export_site(board.site, tmp_path / "site")
        lines = (tmp_path / "site/watches/pytorch/constraints/cpu.txt").read_text().splitlines()
        assert sorted((line[-5:-1], line.split()[0]) for line in lines if line.startswith("torch==")) == [
            ("3.11", "torch==2.15.0.dev20250610+cpu"),
            ("3.12", "torch==2.15.0.dev20250611+cpu"),
        ]
