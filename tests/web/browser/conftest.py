import pytest
from playwright.sync_api import expect

from tests.web.channel import NOW

LAPTOP = {"width": 1280, "height": 680}

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    """A script error, or anything that the Content-Security-Policy blocks, fails the test."""
    problems = []
    with browser.new_context(viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.clock.install(time=NOW)
        opened = context.new_page()
        opened.on("pageerror", problems.append)
        opened.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message))
        yield opened
    assert not problems


@pytest.fixture
def scanned(scan, dashboard, page):
    """Opens the dashboard over what real scans stored, with every clock at the time of the last."""

    def open_dashboard(watch, outcome):
        board = dashboard(scan.configure(watch).read_text())
        board.now = outcome.report.scanned_at
        page.clock.set_system_time(board.now)
        return board

    return open_dashboard
