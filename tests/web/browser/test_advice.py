"""The GPU page: its form, on a service and in an export, and its table."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from checks.cuda.gpus import GPUS, find_gpu
from checks.model.cell import Verdict
from tests.support.nightlies import LINUX, Nightlies
from tests.web.browser.reading import ask
from tests.web.channel import DAY, TODAY, Channel, Fault
from tests.web.reading import parse, text

PAGE = "/watches/pytorch/gpus"


@pytest.fixture
def broken(dashboard):
    """No listed build of cu126, the one variant for a V100, loads."""
    fault = Fault("missing-library", "cu126/*", TODAY - 20 * DAY, verdict=Verdict.BROKEN, summary="libgone.so is gone")
    board, report = dashboard(), Channel(faults=[fault]).report()
    cells = tuple(replace(cell, offers=()) if cell.verdict.is_bad else cell for cell in report.cells)
    for _ in range(2):
        board.store(replace(report, cells=cells))
    return board


def test_while_the_index_is_down_the_form_cannot_tell_or_gives_what_was_last_good(host, scan, scanned, page):
    channel = Nightlies(host, {"cu128": [LINUX]}, pythons=["3.12"], nights=1)
    host.faults["*"] = 401
    board = scanned(channel.watch, scan(channel.watch, at="19:45"))
    page.goto(f"{board.url}/watches/nightly/gpus")
    expect(page.locator("#advice")).to_contain_text("Cannot tell")
    answer = board.get("/api/watches/nightly/advice?platform=linux-x86_64&python=3.12&gpu=A100").json()
    assert answer["obstacle"] == "unknown"
    host.faults.clear()
    scan(channel.watch)
    host.faults["*"] = 401
    scan(channel.watch, at="20:15")
    page.reload()
    expect(ask(page, "A100")).to_contain_text("The last scan could not tell")


def test_the_form_names_a_broken_variant_and_leads_to_its_incident(broken, page):
    page.goto(broken.url + PAGE)
    answer = ask(page, "V100")
    expect(answer).to_contain_text("No build of cu126/linux-x86_64/3.12 works")
    answer.get_by_role("link", name="Incident 1").click()
    expect(page.locator(".cause")).to_have_text("libgone.so is gone")
    answer = broken.get("/api/watches/pytorch/advice?platform=linux-x86_64&python=3.12&gpu=V100").json()
    assert (answer["obstacle"], answer["incidents"]) == ("broken", [1])


def test_the_table_claims_no_gpu_for_a_variant_with_no_working_build(broken, page):
    page.goto(broken.url + PAGE)
    expect(page.locator(".about").first.locator("td")).to_have_text(["No build works", "2025-06-10"])
    expect(page.locator("[data-gpu] td:nth-child(2) [role=img]")).to_have_count(0)
    expect(page.locator('[data-gpu="sm_86"] th')).to_contain_text("RTX 30")


def test_when_no_scanned_build_serves_a_gpu_the_form_says_that_older_nights_were_not_searched(dashboard, page):
    board, report = dashboard(), Channel().report()
    cells = [
        replace(cell, offers=(replace(cell.last_good, gpus=("sm_80",), ptx=()),)) if cell.last_good.gpus else cell
        for cell in report.cells
    ]
    board.store(replace(report, cells=tuple(cells)))
    page.goto(board.url + PAGE)
    expect(ask(page, "V100")).to_contain_text("Only the last scan was searched")


def test_a_driver_must_know_the_gpu(story, page):
    page.goto(story.url + PAGE)
    expect(ask(page, "RTX 5090", "525")).to_contain_text("Driver 525 is too old")
    expect(ask(page, "5090", "R580")).to_contain_text("Install the cu130 build")


def test_the_form_takes_gpus_as_people_type_them_and_as_nvidia_smi_prints_them(story, page):
    page.goto(story.url + PAGE)
    for name, target in {
        "1080 Ti": "sm_61",
        "GRID A100D-40C": "sm_80",
        "Quadro P620": "sm_61",
        "RTX A400": "sm_86",
    }.items():
        expect(ask(page, name, "R525")).to_contain_text(f"runs on {target}")
    expect(ask(page, "Apple M4")).to_contain_text("is not a GPU known here")


def test_the_api_keeps_to_a_variant_and_refuses_an_unknown_parameter(story, page):
    address = f"{story.url}/api/watches/pytorch/advice?platform=linux-x86_64&python=3.12"
    assert json.loads(page.goto(f"{address}&variant=cu126").text())["variant"] == "cu126"
    refusal = page.goto(f"{address}&varient=cu126")
    assert refusal.status == 400
    assert "varient" in refusal.text()


def test_an_export_gives_the_answers_of_the_service(story, published_story, page):
    questions = [("", ""), ("V100", "550.54.14"), ("8xA100", "R470"), ("5090", "525"), ("MI300X", ""), ("8.6", "580")]
    served = (story.get(PAGE, params={"gpu": gpu, "driver": driver}) for gpu, driver in questions)
    expected = [text(parse(answer), ".answer") for answer in served]
    page.goto(f"{published_story}{PAGE}/")
    for question, answer in zip(questions, expected, strict=True):
        expect(ask(page, *question)).to_have_text(answer)
    expect(ask(page, "Apple M4")).to_contain_text("is not a GPU known here")
    expect(ask(page, "A100", "new")).to_contain_text("is not an NVIDIA driver")
    ask(page, "H100").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("cu130")


def test_an_export_reads_the_names_of_gpus_as_the_service_does(published_story, page):
    names = [
        *(name for gpu in GPUS for name in (gpu.target, *gpu.names)),
        *("5090", "1080 Ti", "8xA100", "GRID A100D-40C", "Quadro P620", "RTX A400", "NVIDIA GeForce RTX4090Ti"),
        *("Apple M4", "Tesla M40", "Jetson Orin Nano", "9.0", "SM 90a", "gfx90a:xnack-", "abacus", "constructor"),
    ]

    def target(name):
        try:
            return find_gpu(name).target
        except ValueError:
            return None

    page.goto(f"{published_story}{PAGE}/")
    found = page.evaluate("async names => Promise.all(names.map(findGpu))", names)
    assert dict(zip(names, found, strict=True)) == {name: target(name) for name in names}
