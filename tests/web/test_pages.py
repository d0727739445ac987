import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import pytest
from sqlmodel import delete, select

from checks.engine.registry import CHECKS
from checks.model.cell import Cell, Verdict
from checks.model.finding import Severity
from checks.model.memory import Pin
from checks.model.report import CellReport
from monitor.history.tables import NightReport, OutboxRow, ThreadRow
from monitor.web.pages import incidents
from tests.web.channel import DAY, NOW, SMALL, TODAY, WATCH, Channel, Fault, bad_pin, missing
from tests.web.reading import parse, text, texts

RELEASES = Path(__file__).parents[1] / "history" / "releases"
CELL = "/watches/pytorch/cells/cu126/linux-x86_64/3.12"
ADVICE = "/watches/pytorch/gpus?platform=linux-x86_64&"


def crawl(board):
    """Follows every link within the site, and returns the paths that it reached."""
    seen, waiting = set(), ["/"]
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        answer = board.get(path)
        assert answer.status_code == 200, path
        if answer.headers["content-type"].startswith("text/html"):
            for node in parse(answer).css("a[href], link[href], [src]"):
                link = node.attributes.get("href") or node.attributes["src"]
                assert not link.startswith("/"), f"{link} on {path} would break under a path prefix"
                if "://" not in link:
                    waiting.append(urldefrag(urljoin(path, link)).url)
    return seen


def test_every_link_leads_somewhere_on_both_databases(dashboard, database):
    board = dashboard(database=database)
    assert {"/watches/pytorch/nights", "/watches/pytorch/gpus", "/incidents", "/metrics"} <= crawl(board)
    assert "Waiting for the first scan of pytorch" in text(parse(board.get("/")))
    assert {CELL, "/watches/pytorch/badge.svg", "/incidents/1", "/incidents/2"} <= crawl(board.tell_story())


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*.db")), ids=lambda path: path.stem)
def test_every_page_of_a_history_that_a_release_stored_opens(dashboard, tmp_path, release):
    shutil.copy(release, tmp_path / "history.db")
    board = dashboard(WATCH.replace('"pytorch"', '"nightly"'))
    board.now = board.site.reports("nightly")[0].scanned_at
    assert {"/incidents/2", "/watches/nightly/constraints/cu128.txt"} <= crawl(board)
    assert "gpu-dropped" in text(parse(board.get("/")), ".finding > summary")
    assert text(parse(board.get("/watches/nightly/nights/2026-03-20")), ".headline") == "2 of 2 bad"
    assert "missing-build" in text(parse(board.get("/watches/nightly/nights/2026-03-18")), ".finding > summary")


def test_a_watch_with_spaces_and_accents_in_its_name_has_working_links(dashboard):
    board = dashboard(WATCH.replace('"pytorch"', '"Réseau 2.0 c++"'))
    board.store(Channel(name="Réseau 2.0 c++", listed=1).report())
    assert "/watches/R%C3%A9seau%202.0%20c%2B%2B/cells/cpu/linux-x86_64/3.11" in crawl(board)


def test_overview_names_the_cause_and_offers_a_build_that_works(story):
    page = parse(story.get("/"))
    assert text(page, ".headline") == "2 of 6 install commands do not get a good build"
    assert text(page, ".cause") == "torch needs nvidia-cudnn-cu12==9.99.0, which the cu126 index does not list"
    assert text(page, ".globs") == "cu126/linux-x86_64/*"
    assert [tile.attributes["data-cell"] for tile in page.css(".matrix .is-stale")] == [
        "cu126/linux-x86_64/3.11",
        "cu126/linux-x86_64/3.12",
    ]
    assert "torch==2.15.0.dev20250610+cu130" in text(page, ".picker .command code")


WARNING = Fault("size-jump", "cpu/*", TODAY, severity=Severity.WARNING)
UNREACHABLE = Fault("source-unreachable", "cpu/*", TODAY, verdict=Verdict.UNKNOWN, severity=Severity.WARNING)


def with_verdict(report, verdict, **changes):
    return replace(report, cells=(replace(report.cells[0], verdict=verdict, **changes), *report.cells[1:]))


@pytest.mark.parametrize(
    ("report", "headline", "badge"),
    [
        (Channel().report(), "The build of 2025-06-10 is good", "good"),
        (Channel(faults=[WARNING]).report(), "The build of 2025-06-10 is good, with 1 warning", "good, 1 warning"),
        (
            with_verdict(Channel(faults=[UNREACHABLE]).report(), Verdict.UNKNOWN),
            "1 of 6 install commands could not be judged",
            "unknown",
        ),
        (
            Channel(faults=[missing("*", TODAY)]).report(),
            "None of the 6 install commands gets a good build",
            "6 of 6 bad",
        ),
        (replace(Channel().report(), cells=(), complete=False), "The build could not be judged", "unknown"),
        (
            Channel(faults=[replace(bad_pin("cu126/*", TODAY), verdict=Verdict.OK)]).report(),
            "2 of 6 install commands do not get a good build",
            "2 of 6 bad",
        ),
        (
            Channel(faults=[replace(missing("cpu/*/3.11", TODAY), package="muted-one")]).report(),
            "1 of 6 install commands does not get a good build (muted)",
            "errors muted",
        ),
    ],
)
def test_headline_and_badge_never_call_the_unknown_or_the_muted_good(dashboard, report, headline, badge):
    board = dashboard(WATCH + '[[mute]]\npackage = "muted-one"')
    board.store(report)
    assert text(parse(board.get("/")), ".headline") == headline
    assert f"<title>pytorch: {badge}</title>" in board.get("/watches/pytorch/badge.svg").text


def test_overview_says_how_far_the_next_night_has_come(dashboard):
    board = dashboard()
    board.store(with_verdict(Channel().report(), Verdict.OK, night=TODAY + DAY))
    assert "2025-06-11 is due at 16:00 UTC, and in 1 of 6 cells so far" in text(parse(board.get("/")), ".hero")


def test_old_data_is_said_on_every_page_and_badge(dashboard):
    board = dashboard()
    board.store(Channel().report())
    paths = "/", "/watches/pytorch", "/watches/pytorch/nights", "/watches/pytorch/gpus", CELL, "/incidents"
    board.now = NOW + timedelta(minutes=29)
    assert not any(parse(board.get(path)).css("[data-deadline]:not([hidden])") for path in paths)
    board.now = NOW + timedelta(minutes=31)
    for path in paths:
        assert "This data is old" in text(parse(board.get(path)), "[data-deadline]:not([hidden])")
    assert "old data" in board.get("/watches/pytorch/badge.svg").text
    assert "old data" in board.get(f"{CELL}/badge.svg").text


def test_nights_show_a_gap_and_a_bad_run_where_they_fell(story):
    page = parse(story.get("/watches/pytorch/nights"))
    assert texts(page, "summary .tally") == ["", "3 bad", "2 not built"]
    assert marks(page.css("summary")[2])[11:15] == [
        "2025-06-02: good",
        "2025-06-03: not built",
        "2025-06-04: not built",
        "2025-06-05: good",
    ]
    assert texts(page, ".share-of")[1] == "6 of 9 good in 30 days"


def test_the_overview_and_the_nights_count_a_miss_between_two_distant_scans_alike(dashboard):
    board, channel = dashboard(), Channel(faults=[missing("cu130/*", TODAY - 20 * DAY, TODAY - 19 * DAY)], listed=50)
    board.store(channel.report(NOW - 40 * DAY))
    board.store(channel.report(NOW))
    assert texts(parse(board.get("/watches/pytorch/nights")), ".share-of")[2].startswith("1 of 3 ")
    assert "1 of 3" in text(parse(board.get("/")), '[id="pytorch%3Acu130"]')


def marks(row):
    return [mark.attributes["title"] for mark in row.css(".strip a")]


def test_nights_fit_the_history_and_none_is_a_gap_before_it_is_due(dashboard):
    board = dashboard()
    board.store(Channel(faults=[missing("cpu/*/3.11", TODAY - DAY, TODAY - DAY)], listed=3).report(NOW + DAY / 2))
    page = parse(board.get("/watches/pytorch/nights"))
    assert text(page, "h1") == "The last 4 nights of pytorch"
    assert marks(page.css("summary")[0]) == [
        "2025-06-08: not judged",
        "2025-06-09: not built for some Pythons",
        "2025-06-10: good",
        "2025-06-11: not due",
    ]


def test_earlier_nights_are_on_further_pages(dashboard):
    board = dashboard()
    board.store(Channel(listed=62).report())
    assert text(parse(board.get("/watches/pytorch/nights")), "[rel=prev]") == "Earlier nights"
    earlier = parse(board.get("/watches/pytorch/nights/page/2"))
    assert marks(earlier.css("summary")[0]) == ["2025-04-10: not judged", "2025-04-11: not judged"]


def test_a_gap_long_before_the_first_scan_may_be_a_pruned_night_and_is_not_called_missed(dashboard):
    board = dashboard()
    board.store(Channel(faults=[missing("cpu/*", TODAY - 31 * DAY, TODAY - 30 * DAY)], listed=33).report())
    assert marks(parse(board.get("/watches/pytorch/nights")).css("summary")[0])[:4] == [
        "2025-05-09: not judged",
        "2025-05-10: unknown",
        "2025-05-11: not built",
        "2025-05-12: not judged",
    ]


def test_a_night_tells_what_changed_in_a_build_that_no_command_got(story):
    page = parse(story.get("/watches/pytorch/nights/2025-06-08"))
    assert texts(page, "#since-last-good .change") == [
        "cu126/linux-x86_64/* torch needs nvidia-cudnn-cu12==9.99.0, and needed ==9.10.2.21"
    ]
    assert texts(page, ".night-cells .pill") == ["bad (stale)"] * 2 + ["good"] * 4
    assert text(page, "#changes .command code").endswith(
        "cu126 --platform linux-x86_64 --python 3.11 --from 2025-06-07 --to 2025-06-08"
    )


def test_the_command_that_compares_nights_passes_over_one_with_no_build(dashboard):
    board = dashboard()
    board.store_nights(Channel(faults=[missing("*", TODAY - DAY, TODAY - DAY)], listed=3), 3)
    page = parse(board.get("/watches/pytorch/nights/2025-06-10"))
    assert text(page, "#changes .command code").endswith("--from 2025-06-08 --to 2025-06-10")


def test_a_day_between_two_old_releases_has_no_matrix(dashboard):
    board = dashboard(WATCH + 'max_age = "never"')
    board.store(Channel(faults=[missing("*", TODAY - DAY, TODAY - DAY)], listed=3).report())
    released, between = (parse(board.get(f"/watches/pytorch/nights/2025-06-0{day}")) for day in (8, 9))
    assert (len(released.css(".matrix a")), text(between, ".headline")) == (6, "Not due")
    assert not between.css(".matrix, #cells")


def test_a_night_before_the_first_scan_shows_the_fault_that_was_traced_back_to_it(dashboard):
    board = dashboard()
    board.store(Channel(faults=[bad_pin("cu126/*", TODAY - DAY)], listed=3).report())
    first, second = (parse(board.get(f"/watches/pytorch/nights/2025-06-0{day}")) for day in (8, 9))
    assert (text(first, ".headline"), first.css(".finding")) == ("Built, but not judged", [])
    assert text(second, ".headline") == "A later scan traced 1 error back to it"
    assert "nvidia-cudnn-cu12" in text(second, ".finding .cause")
    assert text(second, ".change") == "Every cell Built: 2.15.0.dev20250608 → 2.15.0.dev20250609"


def test_a_night_whose_report_was_thinned_out_keeps_its_verdicts_and_findings(dashboard):
    board = dashboard().tell_story()
    paths = [f"/watches/pytorch/nights/2025-06-0{day}" for day in (3, 5, 8)]

    def shown():
        return [texts(parse(board.get(path)), ".headline, .finding .cause, .night-cells .pill") for path in paths]

    before = shown()
    with board.database.write() as session:
        session.exec(delete(NightReport))
    assert shown() == before and "Only its verdicts are still kept" in board.get(paths[0]).text


def test_a_missed_night_shows_at_once_on_the_page_the_badge_and_the_metrics(dashboard):
    board, report = dashboard(), Channel().report(NOW - DAY)
    board.store(replace(report, scanned_at=NOW, due=TODAY))
    assert text(parse(board.get("/")), ".headline") == "The build of 2025-06-09 is good, but nothing was built since"
    assert "good, 1 night not built" in board.get("/watches/pytorch/badge.svg").text
    assert 'nights_not_built{watch="pytorch"} 1.0' in board.get("/metrics").text


def test_nothing_was_built_does_not_head_a_night_that_had_builds_of_another_variant(dashboard):
    board = dashboard()
    board.store(Channel(SMALL[2:], [missing("cu*", TODAY)]).report())
    assert text(parse(board.get(f"/watches/pytorch/nights/{TODAY}")), ".headline") == "4 of 4 bad (4 not built)"


def test_a_watch_with_no_variants_has_no_label_default(dashboard):
    board = dashboard()
    board.store_nights(Channel([cell._replace(variant="default") for cell in SMALL[:2]], [bad_pin("*", TODAY)]), 1)
    for path in ("", "/nights", f"/nights/{TODAY}", "/cells/default/linux-x86_64/3.12"):
        page = parse(board.get(f"/watches/pytorch{path}"))
        for unseen in page.css(".command, [hidden]"):
            unseen.remove()
        assert "default" not in text(page).replace("+default", ""), path


@pytest.mark.parametrize(
    ("pin", "said"),
    [
        (Pin("pins.txt", TODAY, TODAY), "Pinned to 2025-06-10, the newest night."),
        (Pin("pins.txt", TODAY - 3 * DAY, TODAY - DAY, "It <b>fails."), "2025-06-07, 3 nights behind. It <b>fails."),
        (Pin("pins.txt", TODAY - DAY, TODAY - DAY), "1 night behind. Newer nights have come since"),
        (Pin("pins.txt", why="The test fails."), "No night is pinned yet. The test fails."),
    ],
)
def test_the_page_of_a_project_shows_its_pin_how_far_behind_it_is_and_why(dashboard, pin, said):
    board = dashboard()
    board.store(replace(Channel(listed=5).report(), pin=pin))
    assert said in text(parse(board.get("/watches/pytorch")), ".pin")


def test_a_bad_date_in_an_address_gets_a_plain_message(story):
    assert "night: must be a day, such as 2025-06-10" in text(parse(story.get("/watches/pytorch/nights/10-jun"), 400))


def test_a_build_that_is_about_to_be_pruned_is_said_to_be(dashboard):
    board = dashboard()
    board.store(Channel(faults=[bad_pin("*", TODAY - 2 * DAY)], listed=4).report())
    for path in ("/", CELL):
        assert text(parse(board.get(path)), ".notice").startswith("About to be pruned")
    assert texts(parse(board.get("/")), ".pruned") == ["The last good build of 2 cells is about to be pruned"] * 3


def test_cell_shows_what_it_gets_the_last_good_build_and_what_changed(story):
    page = parse(story.get(CELL))
    [published], [good], [constrained, _] = (
        texts(page, f"#{card} .command code") for card in ("published", "last-good", "following")
    )
    assert published == "pip install --pre torch torchvision --index-url https://download.example.org/whl/nightly/cu126"
    assert "torch==2.15.0.dev20250607+cu126" in good
    assert "Held back at the build of 2025-06-07, 3 nights behind that of 2025-06-10." in text(page, "[data-note]")
    assert page.css_first("main .card").id == "last-good" and not page.css(".mute[open], img")
    assert constrained == f"{published} -c https://THIS-SITE/watches/pytorch/constraints/cu126.txt"
    assert text(page, ".changes") == "torch needs nvidia-cudnn-cu12==9.99.0, and needed ==9.10.2.21"
    assert "nvidia-nccl-cu12" in texts(page, "#packages th")


def test_each_verdict_has_its_own_sign_and_a_page_even_with_nothing_to_install(dashboard):
    board, report = dashboard(), Channel().report()
    cells = [
        CellReport(Cell(verdict.value, "macos-arm64", "3.12"), verdict, "pip install torch") for verdict in Verdict
    ]
    board.store(replace(report, cells=tuple(cells), target=None))
    crawl(board)
    overview = parse(board.get("/"))
    shapes = {overview.css_first(sign.attributes["href"]).inner_html for sign in overview.css(".matrix use")}
    assert len(shapes) == len(Verdict)
    failing = text(parse(board.get("/watches/pytorch/cells/fails/macos-arm64/3.12")))
    assert "Nothing: the command fails." in failing
    assert "No good build" in failing


def test_size_plot_breaks_its_line_at_a_gap(story):
    page = parse(story.get(CELL.replace("cu126", "cu130")))
    assert len(page.css(".plot circle")) == 18
    assert len(page.css(".plot line:not(.grid)")) == 16
    assert texts(page, ".plot text") == ["0", "0.5 GB", "1 GB", "1.5 GB"]


def test_a_size_that_stays_the_same_is_said_and_not_drawn(dashboard):
    board = dashboard()
    board.store(Channel(listed=3).report())
    page = parse(board.get(CELL))
    assert not page.css(".plot") and "The tracked files stay near" in text(page)


def support(page, column):
    rows = page.css("[data-gpu]")
    return {row.attributes["data-gpu"]: row.css("[role=img]")[column].attributes["aria-label"] for row in rows}


def test_gpu_table_tells_machine_code_from_ptx_and_gives_the_driver(story):
    page = parse(story.get("/watches/pytorch/gpus"))
    assert support(page, 0)["sm_70"] == "machine code"
    assert support(page, 0)["sm_120"].startswith("through PTX")
    assert support(page, 1)["sm_70"] == "not supported"
    assert "525.60.13" in texts(page, ".support td")


def test_gpu_table_marks_a_dropped_gpu_and_does_not_vouch_for_unread_binaries(dashboard):
    board, report = dashboard(), Channel().report()
    read = report.by_name["cu126/linux-x86_64/3.12"]
    dropped = replace(read, offers=(replace(read.last_good, gpus=read.last_good.gpus[1:]), read.last_good))
    board.store(replace(report, cells=(dropped, report.by_name["cu130/linux-x86_64/3.11"])))
    page = parse(board.get("/watches/pytorch/gpus"))
    assert support(page, 0)["sm_50"] == "dropped since the last good build"
    assert support(page, 1)["sm_90"] == "binaries not read; the toolkit allows it"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("python=3.12&gpu=H100&driver=", "torch==2.15.0.dev20250610+cu130"),
        ("python=3.12&gpu=H100&driver=550", "torch==2.15.0.dev20250607+cu126"),  # too old a driver for CUDA 13
        ("python=3.12&gpu=&driver=", "torch==2.15.0.dev20250610+cpu"),
        ("python=3.11&gpu=V100", "The binaries that were read are the same build's for Python 3.12"),
        ("python=3.12&gpu=Tesla K40", "Nothing fits this GPU."),
    ],
)
def test_advice_form(story, query, expected):
    assert expected in text(parse(story.get(ADVICE + query)), ".answer")


def test_advice_form_keeps_what_was_typed_and_names_each_bad_field(story):
    page = parse(story.get(ADVICE + "python=3.12&gpu=<abacus>&driver=new"), 400)
    assert texts(page, "#faults b") == ["gpu", "driver"]
    assert [field.attributes["value"] for field in page.css("[aria-invalid]")] == ["<abacus>", "new"]


def test_incident_has_its_evidence_timeline_and_time_to_recover(story):
    assert texts(parse(story.get("/incidents")), ".lasted") == ["open for 2 days", "recovered in 2 days"]
    page = parse(story.get("/incidents/1"))
    assert [entry.split()[0] for entry in texts(page, ".timeline li > :last-child")] == ["Opened.", "Recovered:"]
    assert text(page, ".hero .meta").endswith("began with the night of 2025-06-03")
    assert "The nearest listed version is 9.10.2.21" in text(page, ".evidence")
    assert "torch has no build for cu130/*" in text(parse(story.get("/watches/pytorch")), "#ended .rows")


def test_incidents_show_the_issue_a_delivery_failure_and_mutes(dashboard):
    mutes = '[[mute]]\ncheck = "size-jump"\nuntil = 2025-06-01\nreason = "ROCm grew"'
    board = dashboard(f'{WATCH}[slack]\nchannel = "C1"\ntoken = "xoxb-secret"\n{mutes}')
    board.store_nights(Channel(faults=[bad_pin("cu126/*", TODAY)]), 1)
    with board.database.write() as session:
        message = session.exec(select(OutboxRow)).one()
        message.cause, message.permanent, message.next_try = "channel_not_found", True, NOW
        session.add(ThreadRow(incident_id=1, receiver="github", key="k", episode=1, url="https://git.example/issues/7"))
    listed, page = text(parse(board.get("/incidents"))), parse(board.get("/incidents/1"))
    assert "1 message not yet delivered" in listed
    assert "size-jump ROCm grew Expired after 2025-06-01" in listed
    assert text(page, ".notice").startswith("Not delivered to slack: channel_not_found.")
    assert text(page, 'a[href="https://git.example/issues/7"]') == "GitHub issue"


def test_an_open_incident_says_so_when_the_last_scan_did_not_report_it(dashboard):
    board = dashboard()
    board.store_nights(Channel(faults=[bad_pin("cu126/*", TODAY)]), 1)
    assert text(parse(board.get("/incidents/1")), ".findings h2") == "What is wrong"
    board.store(Channel().report(NOW + timedelta(minutes=15)))
    assert "Not seen since 2025-06-10 20:15 UTC" in text(parse(board.get("/incidents/1")), ".findings")


@pytest.mark.parametrize("channel", ["C1", "${NO_SUCH_CHANNEL}"])
def test_a_receiver_that_lacks_a_setting_fails_on_the_service_and_not_in_an_export(dashboard, channel):
    dashboard(f'{WATCH}[slack]\nchannel = "C1"').store(Channel(listed=1).report())
    board = dashboard(f'{WATCH}[slack]\nchannel = "{channel}"')
    assert text(parse(board.get("/")), ".failing").startswith("Alerts do not reach slack:")
    assert not parse(board.get(f"{board.publish()}/")).css(".failing")


def test_incidents_come_in_pages_with_the_open_ones_first(story, monkeypatch):
    monkeypatch.setattr(incidents, "INCIDENTS_A_PAGE", 1)
    assert parse(story.get("/incidents")).css_first("[rel=next]").attributes["href"] == "incidents/page/2"
    assert texts(parse(story.get("/incidents/page/2")), ".lasted") == ["recovered in 2 days"]
    assert story.get("/incidents/page/1", follow_redirects=True).url == f"{story.url}/incidents"


def test_an_incident_outlives_its_watch(story, dashboard):
    board = dashboard(WATCH.replace('"pytorch"', '"other"'), story.database)
    assert "pytorch, which is no longer watched" in text(parse(board.get("/incidents/2")), ".hero")


def test_each_check_has_the_anchor_that_alerts_link_to(story):
    assert set(CHECKS) <= {heading.id for heading in parse(story.get("/checks")).css("article h2")}
