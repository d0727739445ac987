"""A page keeps the reader's choices, and keeps up with the scans."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.web.browser.reading import copied
from tests.web.channel import NOW, TODAY, Channel, bad_pin

BLOCK_STORAGE = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("Access is denied", "SecurityError"); },
});"""


def scan_later(board, page, minutes, faults=()):
    board.now = NOW + timedelta(minutes=minutes)
    board.store(Channel(faults=list(faults)).report(board.now))
    page.clock.set_system_time(board.now - timedelta(minutes=1))
    page.clock.fast_forward("01:00")


@pytest.mark.parametrize("script", ["", BLOCK_STORAGE], ids=["storage", "no storage"])
def test_after_going_back_copy_gives_what_the_picker_shows(story, page, script):
    page.add_init_script(script)
    page.goto(f"{story.url}/")
    page.get_by_label("Variant").select_option("cu126")
    assert "+cu126" in copied(page, "Copy the install command")
    page.get_by_role("link", name="Incidents", exact=True).click()
    page.go_back()
    expect(page.get_by_label("Variant")).to_have_value("cu126")
    assert "+cu126" in copied(page, "Copy the install command")


def test_updates_go_on_around_a_selection_the_focus_and_a_choice(dashboard, page):
    board = dashboard()
    board.store(Channel().report())
    page.goto(f"{board.url}/")
    page.get_by_label("Variant").select_option("cu126")
    page.get_by_label("Python").focus()
    page.get_by_role("heading", name="What to install").evaluate("title => getSelection().selectAllChildren(title)")
    scan_later(board, page, 45, [bad_pin("cu126/*", TODAY)])
    expect(page.locator(".headline")).to_have_text("2 of 6 install commands do not get a good build")
    expect(page.locator(".picker .command")).to_contain_text("torch==2.15.0.dev20250609+cu126")
    expect(page.get_by_label("Variant")).to_have_value("cu126")
    expect(page.get_by_label("Python")).to_be_focused()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert page.evaluate("getSelection().toString()") == "What to install"


@pytest.mark.parametrize("query", ["", "?gpu=abacus"])
def test_updates_go_on_while_the_gpu_form_is_typed_in(dashboard, page, query):
    board = dashboard()
    board.store(Channel().report())
    page.goto(f"{board.url}/watches/pytorch/gpus{query}")
    page.get_by_label("Python").select_option("3.11")
    page.get_by_label("GPU, if any").fill("RTX 40")
    scan_later(board, page, 45, [bad_pin("cu126/*", TODAY)])
    expect(page.locator(".about").first).to_contain_text("2025-06-09")
    page.keyboard.type("90")
    expect(page.get_by_label("GPU, if any")).to_have_value("RTX 4090")
    expect(page.get_by_label("Python")).to_have_value("3.11")
    expect(page.get_by_text("This data is old")).to_be_hidden()


def test_a_reader_whose_clock_is_ahead_is_not_told_that_the_data_is_old(story, page):
    page.clock.set_system_time(NOW + timedelta(hours=2))
    page.goto(f"{story.url}/")
    expect(page.locator(".hero")).to_contain_text("(just now)")
    expect(page.get_by_text("This data is old")).to_be_hidden()


def test_a_page_left_open_follows_the_scans_and_says_when_they_stop(dashboard, page):
    board = dashboard()
    page.goto(f"{board.url}/")
    expect(page.locator("[data-waiting]")).to_be_visible()
    scan_later(board, page, 1, [bad_pin("cu126/*", TODAY)])
    expect(page).to_have_title("pytorch: 2 of 6 bad · nightly-monitor")
    expect(page.locator(".cause")).to_contain_text("nvidia-cudnn-cu12")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.context.set_offline(True)
    page.clock.fast_forward("45:00")
    expect(page.get_by_role("alert")).to_contain_text(["The monitor does not answer", "This data is old"])
