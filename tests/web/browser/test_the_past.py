"""Night pages and timelines tell what happened, at whatever hour, and how deep each cell was checked."""

import json
import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from checks.model.cell import Verdict
from checks.model.finding import Level
from tests.sources.test_conda import CondaNightlies
from tests.support.nightlies import LIBRARIES, LINUX, Nightlies, day, linux_pins
from tests.web.browser.reading import ask, copied, marks
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, dropped_gpu

CELL = "cu128/linux-x86_64/3.12"
AT_ONCE = "[alerts]\nopen_after = 1\nclose_after = 1\n"
HOUR = timedelta(hours=1)


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]}, pythons=["3.12"], nights=3)


def test_a_fault_that_is_mended_beside_another_is_not_called_a_recovery(dashboard, page):
    board, dropped = dashboard(WATCH + AT_ONCE), dropped_gpu("cu126/*", TODAY)
    board.store(Channel(faults=[bad_pin("cu126/*", TODAY), dropped], listed=3).report(NOW - HOUR))
    board.store(Channel(faults=[dropped], listed=3).report())
    page.goto(f"{board.url}/incidents")
    expect(page.locator(".incident", has_text="unresolvable-pin")).to_contain_text("its cells were still not good")
    page.get_by_role("link", name="nvidia-cudnn-cu12").click()
    note = page.locator(".timeline li").last
    expect(note).to_contain_text("still bad in 2 cells (cu126/linux-x86_64/*): torch dropped sm_70 (gpu-dropped).")
    expect(page.locator("main")).not_to_contain_text("ecovered")
    expect(page.locator("main .is-ok")).to_have_count(0)


def test_a_dependency_that_is_gone_for_some_hours_shows_on_the_night_that_its_incident_leads_to(
    host, scan, scanned, page
):
    channel = Nightlies(host, {"cu128": [LINUX]}, pythons=["3.12"], nights=0)
    channel.build("cu128", 1)
    scan(channel.watch, 1, more=AT_ONCE)
    channel["cu128"].remove("nvidia_nccl*")
    assert scan(channel.watch, at="01:00", more=AT_ONCE).verdicts() == {"fails"}
    channel.library("cu128", "nvidia-nccl-cu12", LIBRARIES["nvidia-nccl-cu12"])
    board = scanned(channel.watch, scan(channel.watch, at="14:00", more=AT_ONCE))
    page.goto(f"{board.url}/watches/nightly/nights")
    assert marks(page, CELL) == ["2026-03-19: bad for a while", "2026-03-20: not due"]
    page.goto(f"{board.url}/incidents/1")
    page.get_by_role("link", name="the night of").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("night of 2026-03-19: 1 of 1 bad for a while")
    expect(page.locator(".finding > summary")).to_contain_text("from 2026-03-20 01:00 UTC to 2026-03-20 14:00 UTC")


def test_a_cell_says_what_was_only_read_and_how_its_smoke_test_went(dashboard, page):
    board, report = dashboard(), Channel(listed=1).report()
    read, passed, failed, *_ = report.cells
    ran = replace(passed, checked=tuple(Level)), replace(failed, checked=tuple(Level), smoke_failed=True)
    board.store(replace(report, cells=(read, *ran)))
    for cell, said in [
        (read, ["read", "read, not run", "not asked for", "not asked for"]),
        (passed, ["read", "read", "read", "passed"]),
        (failed, ["read", "read", "read", "failed"]),
    ]:
        page.goto(f"{board.url}/watches/pytorch/cells/{cell.cell.name}")
        expect(page.locator("#levels dd")).to_have_text(said)


def test_a_bad_cell_leads_to_its_first_bad_night_whose_command_compares_that_cell(channel, scan, scanned, page, cli):
    channel["cu128"].remove("*20260320*")
    scan(channel.watch, 1)
    channel.build("cu128", 0, requires=linux_pins({"nvidia-nccl-cu12": "9.99.0"}))
    board = scanned(channel.watch, scan(channel.watch))
    page.goto(f"{board.url}/watches/nightly/cells/{CELL}")
    expect(page.locator("#last-good .changes")).to_contain_text("9.99.0")
    expect(page.locator(".finding > summary")).not_to_contain_text("or earlier")
    page.get_by_role("link", name=f"The first bad night, {day()}").click()
    expect(page.locator(".night-cells tbody tr:visible")).to_have_count(1)
    command = shlex.split(copied(page, "Copy the command that compares the nights"))
    done = cli(*command[1:], "--now", f"{day()}T20:00Z", "--format", "json")
    assert done.returncode == 0 and "cu128" in json.dumps(json.loads(done.stdout)), done.stderr
    assert "+cpu" not in done.stdout


def test_a_conda_cell_that_gets_the_cpu_build_leads_to_its_night_and_to_a_command_that_works(
    host, scan, scanned, page, cli
):
    channel = CondaNightlies(host)
    channel.own.remove("*20260320*")
    scan(channel.watch, 1)
    channel.build(0, "cpu")
    channel.own.remove("*cuda128*")
    channel.build(1, "cuda128", ["toolkit 12.8.*"])
    board = scanned(channel.watch, scan(channel.watch))
    page.goto(f"{board.url}/watches/nightly/cells/{CELL}")
    expect(page.locator(".hero")).to_contain_text("bad (wrong-variant)")
    expect(page.locator(".finding > summary")).not_to_contain_text("or earlier")
    page.get_by_role("link", name=f"The first bad night, {day()}").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("3 of 3 bad (3 not built)")
    expect(page.locator("#changes .changes").first).to_contain_text("engine")
    expect(page.locator("#changes .command")).to_have_count(0)  # `diff` refuses a night with no build of the cell
    channel.build(-1, "cuda128", ["toolkit 12.8.*", "lost"])
    board = scanned(channel.watch, scan(channel.watch, -1))
    page.goto(f"{board.url}/watches/nightly/nights/{day(-1)}")
    command = shlex.split(copied(page, "Copy the command that compares the nights"))
    done = cli(*command[1:], "--now", f"{day(-1)}T20:00Z", "--format", "json")
    compared = json.loads(done.stdout)
    assert (compared["variant"], compared["from"], compared["to"]) == ("cu128", str(day(1)), str(day(-1)))
    assert [package["name"] for package in compared["packages"]] == ["engine"]


def test_known_errors_stay_while_the_host_is_down(channel, host, scan, scanned, page):
    channel["cu128"].remove("nvidia_nccl*")
    scan(channel.watch, at="19:00", more=AT_ONCE)
    host.faults["*"] = 401
    scan(channel.watch, at="19:30", more=AT_ONCE)
    board = scanned(channel.watch, scan(channel.watch, more=AT_ONCE))
    page.goto(f"{board.url}/")
    expect(page.get_by_role("heading", name="Open findings")).to_have_text("Open findings 2 2 open incidents")
    for path in ("/", f"/watches/nightly/cells/{CELL}"):
        page.goto(board.url + path)
        expect(page.locator(".finding", has_text="unresolvable-pin")).to_contain_text(
            "not checked since 2026-03-20 19:00"
        )


def test_a_flapping_incident_that_is_mended_says_when_it_closes_and_how_long_each_episode_was(dashboard, page):
    board = dashboard(WATCH + AT_ONCE)
    broken, mended = Channel(faults=[bad_pin("cu126/*", TODAY)], listed=2), Channel(listed=2)
    for hours, channel in [(0, broken), (1, mended), (2, broken), (4, mended), (5, broken), (6, mended)]:
        board.store(channel.report(NOW + hours * HOUR))
    board.now = NOW + 6 * HOUR
    standing = "Not seen since 2025-06-11 02:00 UTC; closes at 2025-06-11 08:00 UTC unless it returns"
    for path in ("/incidents", "/incidents/1"):
        page.goto(board.url + path)
        expect(page.locator("main")).to_contain_text(standing)
        expect(page.locator("main")).to_contain_text("open for 60 minutes; 4 hours in 3 episodes")
        expect(page.locator("main .is-error")).to_have_count(0)
    expect(page.locator("#episodes li")).to_have_text(
        [
            "2025-06-10 20:00 UTC: recovered in 60 minutes",
            "2025-06-10 22:00 UTC: recovered in 2 hours",
            "2025-06-11 01:00 UTC: open for 60 minutes",
        ]
    )


def test_the_form_gives_every_reason_also_a_muted_one(dashboard, page):
    board = dashboard(WATCH + '[[mute]]\ncheck = "unresolvable-pin"')
    report = Channel(faults=[replace(bad_pin("cu126/*", TODAY), verdict=Verdict.FAILS)], listed=2).report()
    cells = (replace(cell, offers=()) if cell.verdict.is_bad else cell for cell in report.cells)
    board.store(replace(report, cells=tuple(cells)))
    page.goto(f"{board.url}/watches/pytorch/gpus")
    answer = ask(page, "V100")
    expect(answer).to_contain_text("nvidia-cudnn-cu12==9.99.0")
    expect(answer).to_contain_text("cu130")


@pytest.mark.parametrize("exported", [False, True])
def test_the_driver_may_be_a_series_or_a_line_of_nvidia_smi(story, published_story, page, exported):
    page.goto(f"{published_story if exported else story.url}/watches/pytorch/gpus{'/' * exported}")
    expect(ask(page, "H100", "525.x")).to_contain_text("Install the cu126 build")
    line = "| NVIDIA-SMI 580.65.06              Driver Version: 580.65.06      CUDA Version: 13.0     |"
    expect(ask(page, "H100", line)).to_contain_text("Install the cu130 build")


def test_on_a_phone_dates_can_be_read_and_marks_tapped_across_new_year(dashboard, page):
    board = dashboard()
    board.now = datetime(2026, 1, 5, 20, tzinfo=UTC)
    board.store(Channel(listed=60).report(board.now))
    for width in (390, 1200):
        page.set_viewport_size({"width": width, "height": 844})
        for path, within in (("nights", "#cpu"), ("cells/cpu/linux-x86_64/3.12", ".chart")):
            page.goto(f"{board.url}/watches/pytorch/{path}")
            labels = page.locator(f"{within} .axis span:visible")
            boxes = [label.bounding_box() for label in labels.all()]
            assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))
            assert labels.all_text_contents()[-2:] == ["2025-12-29", "2026-01-05"]
            labels.last.scroll_into_view_if_needed()
            assert 0 < boxes[-1]["x"] < width - boxes[-1]["width"]
            assert page.evaluate("document.documentElement.scrollWidth") == width
    page.set_viewport_size({"width": 390, "height": 844})
    mark = page.get_by_title(f"{board.now.date() - 5 * DAY}: not judged")
    assert min(mark.bounding_box()[side] for side in ("width", "height")) >= 24
    mark.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("night of 2025-12-31")
