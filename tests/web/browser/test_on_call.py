"""What the person on call does, and what happens to their alerts, shows on the pages at once."""

import shlex
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from checks.model.status import apply_mutes
from monitor.alerts.store import close_removed_watches, note_scanned
from monitor.history.tables import ReceiverRow
from tests.web.browser.reading import copied
from tests.web.channel import NOW, TODAY, WATCH, Channel, dropped_gpu


@pytest.fixture
def board(dashboard, tmp_path):
    """An incident is open for a dropped GPU, and the command line finds the same database."""
    made = dashboard(f'database = "sqlite:///{tmp_path / "history.db"}"\n{WATCH}')
    made.store_nights(Channel(faults=[dropped_gpu("cu126/*", TODAY)], listed=3), 1)
    return made


def paste(cli, command):
    done = cli(*shlex.split(command)[1:], "--now", NOW.isoformat())
    assert done.returncode == 0, done.stderr


def test_the_copied_mute_command_mutes_the_finding_and_its_incident_does_not_recover(board, page, cli):
    page.goto(f"{board.url}/watches/pytorch")
    page.get_by_text("Mute it").click()
    paste(cli, copied(page, "Copy the command that mutes it"))
    page.clock.fast_forward("01:00")
    expect(page.locator(".headline")).to_have_text("The build of 2025-06-10 has errors, all of them muted")
    expect(page.locator(".matrix .is-ok")).to_have_count(6)
    for minutes in (15, 30):
        board.now = NOW + timedelta(minutes=minutes)
        report = Channel(faults=[dropped_gpu("cu126/*", TODAY)], listed=3).report(board.now)
        board.store(apply_mutes(report, board.site.mutes(), TODAY))
    page.get_by_role("link", name="Incidents", exact=True).click()
    expect(page.locator(".incident .lasted")).to_have_text("open for 45 minutes, muted")
    expect(page.locator("#mutes")).to_contain_text("pytorch · gpu-dropped · torch · cu126/linux-x86_64/*")
    expect(page.get_by_text("median time to recover")).to_have_count(0)
    page.get_by_text("End it").click()
    paste(cli, copied(page, "Copy the command that ends mute 1"))
    page.reload()
    expect(page.locator("#mutes")).to_contain_text("None.")


def test_a_finding_leads_to_its_incident_and_says_who_has_it(board, page, cli):
    page.goto(f"{board.url}/watches/pytorch")
    page.get_by_role("link", name="Incident 1").click()
    paste(cli, copied(page, "Copy the command that acknowledges it") + " --by Ada")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".finding > summary")).to_contain_text("acknowledged by Ada")


def test_the_incident_of_a_renamed_watch_says_so_and_does_not_recover(board, dashboard, page):
    renamed = dashboard(WATCH.replace('"pytorch"', '"torch"'), board.database)
    with board.database.write() as session:
        note_scanned(session, "pytorch", board.config)
        close_removed_watches(session, renamed.config, NOW)
    page.goto(f"{renamed.url}/incidents")
    expect(page.locator(".incident .lasted")).to_contain_text("15 minutes, because its watch was renamed or removed")
    expect(page.locator(".incident .is-ok")).to_have_count(0)
    expect(page.get_by_text("median time to recover")).to_have_count(0)


def test_a_failing_receiver_shows_even_when_nothing_is_queued(dashboard, host, page):
    board = dashboard(f'{WATCH}[[receiver]]\ntype = "webhook"\nname = "pager"\nurl = "{host.url}/hook"')
    board.store(Channel(listed=3).report())
    with board.database.write() as session:
        session.get(ReceiverRow, ("pytorch", "pager")).sqlmodel_update({"cause": "HTTP 401", "next_try": NOW})
    page.goto(f"{board.url}/")
    expect(page.locator(".failing")).to_contain_text("Alerts do not reach pager: HTTP 401")
    page.get_by_role("link", name="Receivers").click()
    expect(page.locator("#receivers .pill")).to_have_text("failing")
    expect(page.locator("#receivers")).not_to_contain_text("not yet delivered")
