"""The pages in Chromium. A script error, or anything that the Content-Security-Policy blocks, fails a test."""

import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.web.export import export_site
from tests.web.channel import FULL, NOW, TODAY, Channel, bad_pin

LAPTOP, PHONE = {"width": 1280, "height": 680}, {"width": 360, "height": 700}
PAGES = (
    "/", "/watches/pytorch", "/watches/pytorch/nights", "/watches/pytorch/gpus?gpu=A100",
    "/watches/pytorch/cells/cu126/linux-x86_64/3.12", "/incidents", "/incidents/1", "/checks",
)  # fmt: skip


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    problems = []
    with browser.new_context(viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.clock.install(time=NOW)
        opened = context.new_page()
        opened.on("pageerror", problems.append)
        opened.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message))
        yield opened
    assert not problems


def test_from_a_bad_cell_to_a_command_on_the_clipboard(story, page):
    page.goto(story.url)
    page.get_by_title("cu126/linux-x86_64/3.12: stale").click()
    page.get_by_role("button", name="Copy the command for the last good build").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == (
        "pip install --pre torch==2.15.0.dev20250607+cu126 torchvision==0.30.0.dev20250607+cu126 "
        "--index-url https://download.example.org/whl/nightly/cu126"
    )


def test_through_nights_gpus_and_incidents_to_a_check(story, page):
    page.goto(story.url)
    page.get_by_role("link", name="Nights").click()
    page.get_by_role("button", name="Show or hide every Python").click()
    expect(page.get_by_role("link", name="Python 3.12")).to_have_count(0)
    page.get_by_text("cu130").click()
    expect(page.get_by_role("link", name="Python 3.12")).to_contain_text("2 missed")
    page.get_by_role("link", name="GPUs").click()
    page.get_by_label("GPU, if any").fill("V100")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Install the cu126 build of 7 Jun.")
    page.get_by_role("link", name="Incidents").click()
    page.get_by_role("link", name="nvidia-cudnn-cu12").click()
    page.get_by_role("link", name="What unresolvable-pin means").click()
    expect(page.get_by_role("heading", name="unresolvable-pin")).to_be_in_viewport()


def test_the_choice_of_cell_and_theme_is_remembered(story, page):
    page.goto(story.url)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_label("Variant").select_option("cu126")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator(".picker")).to_contain_text("torch==2.15.0.dev20250607+cu126")
    expect(page.locator(".picker")).to_contain_text("3 nights behind")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_the_matrix_is_one_tab_stop_and_follows_the_arrow_keys(story, page):
    page.goto(story.url)
    page.get_by_role("heading").get_by_role("link", name="pytorch").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowUp", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="1 open incident")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("cu126 · Linux x86_64 · Python 3.12")


def test_a_full_matrix_fits_a_laptop_and_no_page_is_wider_than_a_phone(dashboard, page):
    board = dashboard()
    board.store_nights(Channel(FULL, [bad_pin("cu126/linux-*", TODAY)], listed=5), 1)
    page.goto(board.url)
    expect(page.locator(".matrix a")).to_have_count(155)
    expect(page.locator(".finding")).to_be_in_viewport(ratio=1)
    assert page.locator(".matrix").evaluate("matrix => matrix.scrollWidth <= matrix.clientWidth")
    page.locator(".finding").hover()
    expect(page.locator(".matrix a:not(.faded)")).to_have_count(16)
    page.set_viewport_size(PHONE)
    for path in PAGES:
        page.goto(board.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path


def test_a_page_left_open_follows_the_scans_and_says_when_they_stop(dashboard, page):
    board = dashboard()
    board.store(Channel().report())
    page.goto(board.url)
    expect(page.locator(".headline")).to_have_text("The build of 10 Jun is good")
    board.store(Channel(faults=[bad_pin("cu126/*", TODAY)]).report(NOW + timedelta(minutes=1)))
    page.clock.fast_forward("01:00")
    expect(page).to_have_title("pytorch: 2 of 6 bad · nightly-monitor")
    expect(page.locator(".cause")).to_contain_text("nvidia-cudnn-cu12")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.context.set_offline(True)
    page.clock.fast_forward("45:00")
    expect(page.get_by_role("alert")).to_contain_text(["The monitor does not answer", "This data is old"])


def test_without_javascript_the_overview_still_gives_a_command(story, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(story.url)
        expect(page.locator(".picker code")).to_contain_text("torch==2.15.0.dev20250610+cu130")
        expect(page.get_by_role("button", name="Copy")).to_have_count(0)


def test_an_export_works_from_a_folder_and_knows_its_age(story, page, tmp_path):
    export_site(story.site, tmp_path / "under" / "a prefix")
    page.clock.set_system_time(NOW + timedelta(days=3))
    page.goto((tmp_path / "under" / "a prefix" / "index.html").as_uri())
    page.get_by_title("cpu/linux-x86_64/3.11: ok").click()
    expect(page.get_by_role("alert")).to_contain_text("3 days ago")
    page.get_by_role("link", name="GPUs").click()
    expect(page.locator("#advice")).to_contain_text("nightly-monitor advise --watch pytorch")
