import json
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from monitor.errors import UsageError
from monitor.web.export import MANIFEST, export_site
from tests.web.channel import WATCH, Channel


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
