from dataclasses import replace
from xml.etree import ElementTree

import pytest

from checks.model.report import Got
from monitor.web.wording import prose
from tests.web.channel import NOW, TODAY, WATCH, Channel, bad_pin
from tests.web.reading import parse, text

CELL = "/watches/pytorch/cells/cu126/linux-x86_64/3.12"
NIGHT = "/watches/pytorch/nights/2025-06-10"
MARKUP = """"'><script>alert(1)</script><img src=x onerror=alert(1)>]]>&amp;{{7*7}}"""


@pytest.mark.parametrize(
    ("path", "status", "named"),
    [
        ("/watches/jax", 404, "jax"),
        ("/watches/jax/badge.svg", 404, "jax"),
        ("/watches/%00/nights", 404, "No watch"),
        ("/watches/pytorch/cells/cu126/linux-x86_64/2.7", 404, "2.7"),
        ("/watches/pytorch/cells/cu126", 404, "no page"),
        ("/watches/pytorch/nights/2025-06-11", 404, "from 2025-05-22 to 2025-06-10"),
        ("/watches/pytorch/nights/0001-01-01", 404, "0001-01-01"),
        ("/watches/pytorch/nights/yesterday", 400, "night"),
        ("/watches/pytorch/nights/page/2", 404, "page 2"),
        ("/incidents/99", 404, "99"),
        ("/incidents/99999999999999999999999", 404, "incident"),  # more than a database's integer holds
        ("/incidents/page/0", 404, "page 0"),
        ("/incidents/first", 400, "id"),
        ("/static/%2e%2e/app.py", 404, "no page"),
        ("/watches/pytorch/gpus?python=two", 400, "python"),
        ("/api/watches/jax/nights", 404, "jax"),
        ("/api/watches/pytorch/nights?cell=cpu", 404, "cpu"),
        ("/api/watches/pytorch/nights?limit=0", 400, "limit"),
        ("/api/watches/pytorch/nights?limit=1001", 400, "limit"),
        ("/api/watches/pytorch/nights?offset=-1", 400, "offset"),
        ("/api/watches/pytorch/findings?offset=99999999999999999999", 400, "offset"),
        ("/api/watches/pytorch/findings?since=yesterday", 400, "since"),
        ("/api/watches/pytorch/nights?since=2025-06-02&until=2025-06-01", 400, "until"),
        ("/api/watches/pytorch/advice?platform=amiga&python=3.12", 400, "platform"),
        ("/api/watches/pytorch/advice?platform=linux-x86_64", 400, "python"),
        ("/api/incidents?state=gone", 400, "state"),
        ("/api/incidents?watch=jax", 404, "jax"),
    ],
)
def test_a_bad_address_is_refused_by_name(story, path, status, named):
    answer = story.get(path)
    assert answer.status_code == status
    assert named in (answer.json()["detail"] if path.startswith("/api") else text(parse(answer, status)))
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_only_reading_is_allowed(story):
    assert story.client.post("/api/report").status_code == 405
    head = story.client.head("/healthz")
    assert (head.status_code, head.content) == (200, b"")


def test_a_trailing_slash_leads_to_the_page_by_a_relative_address(story):
    assert story.get("/watches/pytorch/gpus/?gpu=T4").headers["location"] == "../gpus?gpu=T4"


def test_text_from_an_index_stays_text(dashboard):
    board, report = dashboard(), Channel(faults=[bad_pin("cu126/*", TODAY)]).report()
    hostile = f"{MARKUP}\x1b[2J\x0b"
    lines = hostile, f"https://host.example/{hostile}", "javascript:alert(1)"
    finding = replace(
        report.findings[0], package=MARKUP, summary=hostile, evidence=lines, fix=hostile, workaround=hostile
    )
    cells = [
        replace(
            cell,
            command=hostile,
            gets={hostile: Got(hostile, "half a pair: \ud800")},
            changes=lines,
            offers=(replace(cell.last_good, command=hostile, nccl=hostile),),
        )
        for cell in report.cells
    ]
    odd = replace(cells[0], cell=cells[0].cell._replace(variant="<b>&"))
    for _ in range(2):
        board.store(replace(report, cells=(*cells, odd), findings=(finding,), scanned_at=NOW))
    for path in ("/", "/watches/pytorch", CELL, "/incidents", "/incidents/1", "/watches/pytorch/gpus?gpu=V100", NIGHT):
        page = parse(board.get(path))
        assert MARKUP in text(page), path
        assert not page.css("main script, [onerror]")
        links = {link.attributes["href"] for link in page.css("main a")}
        assert not [link for link in links if ":" in link]
    assert MARKUP in "".join(ElementTree.fromstring(board.get("/incidents.atom").content).itertext())
    badge = board.get("/watches/pytorch/cells/%3Cb%3E%26/linux-x86_64/3.11/badge.svg")
    assert "<b>&/linux-x86_64/3.11" in "".join(ElementTree.fromstring(badge.content).itertext())
    assert board.get("/api/report").json()["watches"][0]["findings"][0]["summary"] == hostile
    assert board.get("/metrics").status_code == 200


@pytest.mark.parametrize(
    ("line", "html"),
    [
        ("see https://a.example/x.whl", "see https://a.example/x.whl"),
        ("pin `a<2` or `<b>`", "pin <code>a&lt;2</code> or <code>&lt;b&gt;</code>"),
        ("one ` alone <i>", "one ` alone &lt;i&gt;"),
    ],
)
def test_backticks_become_code_and_nothing_becomes_a_link(line, html):
    assert prose(line) == html


def test_no_page_shows_a_secret_of_the_configuration(story, dashboard):
    text = WATCH.replace("https://", "https://me:s3cret@") + '[service]\nheartbeat_url = "https://ping.example/s3cret"'
    board = dashboard(text, story.database)
    for path in ("/", "/watches/pytorch", CELL, "/incidents", "/incidents.atom", "/metrics", "/healthz"):
        assert "s3cret" not in board.get(path).raise_for_status().text
