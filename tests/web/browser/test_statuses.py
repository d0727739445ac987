"""What the pages say of cells, nights and incidents is true."""

from dataclasses import replace
from datetime import timedelta

from playwright.sync_api import expect

from checks.model.cell import Verdict
from checks.model.finding import Level, Link, Skip
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.nightlies import LINUX, Nightlies, night
from tests.web.browser.reading import copied, marks
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, dropped_gpu, missing

CELL = "cu128/linux-x86_64/3.12"


def test_a_cell_with_a_dropped_gpu_is_bad_in_the_matrix_the_nights_the_badge_and_the_metric(host, scan, scanned, page):
    channel = GpuNightlies(host)
    channel.compile(1)
    scan(channel.watch, 1)
    channel.compile(0, gpus="sm_80 sm_90")
    outcome = scan(channel.watch)
    assert outcome.verdicts() == {"ok"}
    board = scanned(channel.watch, outcome)
    page.goto(f"{board.url}/")
    expect(page.locator(".headline")).to_have_text("The install command does not get a good build")
    expect(page.locator(".matrix a")).to_have_class("tile is-error")
    expect(page.locator(".variants li")).to_contain_text("50%")
    page.get_by_role("link", name="Nights", exact=True).click()
    assert marks(page, CELL) == ["2026-03-19: good", "2026-03-20: bad"]
    page.goto(f"{board.url}/watches/nightly/cells/{CELL}/badge.svg")
    expect(page.locator("text")).to_have_text([CELL, "gpu-dropped"])
    page.goto(f"{board.url}/watches/nightly/badge.svg")
    expect(page.locator("text")).to_have_text(["nightly", "1 of 1 bad"])
    page.goto(f"{board.url}/metrics")
    expect(page.locator("body")).to_contain_text('python="3.12",variant="cu128",watch="nightly"} 0.0')


def test_the_install_box_says_why_a_cell_is_held_back_and_what_the_older_build_lacks(dashboard, page):
    board = dashboard()
    board.store(Channel(faults=[dropped_gpu("cu126/*", TODAY - 2 * DAY)]).report())
    page.goto(f"{board.url}/")
    page.get_by_label("Variant").select_option("cu126")
    note = page.locator(".picker [data-note]")
    expect(note).to_contain_text("Held back at the build of 2025-06-07, 3 nights behind that of 2025-06-10.")
    expect(note).to_contain_text("Error gpu-dropped: torch dropped sm_70.")
    expect(note).to_contain_text("It lacks the newer build")
    expect(note).to_contain_text("B200 (sm_100)")
    expect(note.locator("code")).to_have_text("sm_70")


def test_only_an_incident_whose_fault_has_gone_is_called_recovered(dashboard, page):
    board = dashboard()
    mended, abandoned = bad_pin("cu126/*", TODAY - 3 * DAY, TODAY - 3 * DAY), missing("cu130/*", TODAY - 3 * DAY)
    for back in (3, 2):
        report = Channel(faults=[mended, abandoned]).report(NOW - back * DAY)
        board.store(replace(report, scanned_at=report.scanned_at - timedelta(minutes=15)))
        board.store(report)
    report = Channel().report()
    cells = [replace(cell, verdict=Verdict.RETIRED) if cell.cell.variant == "cu130" else cell for cell in report.cells]
    for minutes in (15, 0):
        board.store(replace(report, cells=tuple(cells), scanned_at=NOW - timedelta(minutes=minutes)))
    page.goto(f"{board.url}/incidents")
    retired, recovered = (page.locator(".incident", has_text=check) for check in ("missing-build", "unresolvable-pin"))
    expect(recovered).to_contain_text("recovered in 24 hours")
    expect(retired).to_contain_text("ended after 3 days, because its cells were retired")
    expect(page.locator(".incident .is-ok")).to_have_count(1)
    expect(page.get_by_text("median time to recover")).to_contain_text(": 24 hours")
    retired.get_by_role("link").click()
    expect(page.locator(".timeline li").last).to_contain_text("Nothing is judged any more")
    assert "<title>Closed: " in board.get("/incidents.atom").text
    page.goto(f"{board.url}/watches/pytorch")
    expect(page.locator(".rows li", has_text="missing-build")).to_contain_text("its cells were retired")


def test_nights_that_no_scan_could_read_are_not_called_missed(host, scan, scanned, page):
    channel = Nightlies(host, {"cu128": [LINUX]}, pythons=["3.12"], nights=4)
    channel["cu128"].remove(f"*{night(1)}*")
    scan(channel.watch, 3)
    host.faults["*"] = 401
    board = scanned(channel.watch, scan(channel.watch))
    page.goto(f"{board.url}/watches/nightly/nights")
    assert marks(page, CELL) == ["2026-03-17: good", *(f"2026-03-{day}: unknown" for day in (18, 19, 20))]
    host.faults.clear()
    scan(channel.watch, at="20:10")
    page.reload()
    assert marks(page, CELL) == [
        "2026-03-17: good",
        "2026-03-18: not judged",
        "2026-03-19: not built",
        "2026-03-20: good",
    ]


def test_a_channel_that_stopped_two_nights_ago_has_missed_both(host, scan, scanned, page):
    channel = Nightlies(host, {"cu128": [LINUX]}, pythons=["3.12"], nights=0)
    channel.build("cu128", 2)
    scan(channel.watch, 2)
    board = scanned(channel.watch, scan(channel.watch))
    page.goto(f"{board.url}/watches/nightly/nights")
    assert marks(page, CELL) == ["2026-03-18: good", "2026-03-19: not built", "2026-03-20: not built"]
    page.get_by_title("2026-03-20: not built").last.click()
    expect(page.locator(".headline")).to_have_text("Nothing was built")
    expect(page.locator(".matrix a")).to_have_class("tile is-not-built")


def test_a_past_night_opens_with_its_own_fault_and_its_changes(story, page):
    page.goto(f"{story.url}/watches/pytorch/nights")
    page.locator('[data-cell="cu130/linux-x86_64/3.12"]').get_by_title("2025-06-03: not built").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("night of 2025-06-03: 2 of 6 bad (2 not built)")
    expect(page.locator(".finding .cause")).to_have_text("torch has no build for cu130/*")
    expect(page.locator("#changes")).to_contain_text("torch: 2.15.0.dev20250602 → 2.15.0.dev20250603")
    page.get_by_title("cu130/linux-x86_64/3.12: bad (stale)").click()
    expect(page.locator("tr:target")).to_contain_text("torch 2.15.0.dev20250602+cu130")
    page.locator("tr:target").get_by_title("This cell today").click()
    page.get_by_text("The nights as a table").click()
    page.locator("#nights").get_by_role("link", name="2025-06-05").click()
    expect(page.locator(".headline")).to_have_text("6 of 6 good")


def test_a_workaround_says_which_cell_it_is_for(story, page):
    page.goto(f"{story.url}/watches/pytorch")
    expect(page.locator(".workaround")).to_contain_text(
        "For cu126 · Linux x86_64 · Python 3.11; each other cell has its own on its page"
    )
    assert "torch==2.15.0.dev20250607+cu126" in copied(page, "Copy the workaround")


def test_evidence_unfolds_whole_and_only_the_monitors_own_addresses_are_links(dashboard, page):
    board, report = dashboard(), Channel(faults=[bad_pin("cu126/*", TODAY)]).report()
    commits = "https://git.example/compare/a...b"
    traceback = (
        "Traceback (most recent call last):",
        '  File "torch/__init__.py", line 3',
        "    import gone",
        "ImportError",
    )
    finding = replace(
        report.findings[0],
        evidence=(
            "Its metadata says `helper @ https://wheel.example/x`",
            *traceback,
            "… and 2 more lines like these",
            f"Commits of torch: {commits}",
        ),
        more_evidence=("the first line left out", "the second"),
        links=(Link("Commits of torch", commits),),
        since_or_earlier=True,
    )
    board.store(replace(report, findings=(finding,)))
    page.goto(f"{board.url}/watches/pytorch")
    expect(page.locator('main a[href^="https://"]')).to_have_text(["Commits of torch"])
    expect(page.get_by_text("Commits of torch")).to_have_count(1)
    expect(page.locator(".evidence code")).to_have_text("helper @ https://wheel.example/x")
    assert page.locator(".evidence pre").text_content() == f"{traceback[1]}\n{traceback[2]}\n"
    expect(page.locator(".finding summary").first).to_contain_text("since 2025-06-10 or earlier")
    page.get_by_text("Show them").click()
    expect(page.get_by_text("the first line left out")).to_be_visible()


def test_the_matrix_shows_how_deep_each_cell_was_checked(dashboard, page):
    board, report = dashboard(WATCH), Channel().report()
    skipping = replace(report.cells[0], skipped=(Skip(Level.SMOKE, "no worker runs this platform"),))
    board.store(replace(report, cells=(skipping, *report.cells[1:])))
    page.goto(f"{board.url}/")
    drawn = page.locator(".matrix a").evaluate_all("tiles => tiles.map(a => getComputedStyle(a, '::after').background)")
    assert drawn[0] != drawn[1] and drawn[:2] == drawn[2:4]  # libraries are read for the second Python
    expect(page.locator(".depths li")).to_have_text(
        ["Depth:", "metadata read in 6", "imports read in 6", "libraries read in 3", "Nothing was run."]
    )
    page.locator(".matrix a").first.click()
    expect(page.locator("#levels")).to_contain_text("Not checked: no worker runs this platform")
