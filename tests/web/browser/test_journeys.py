"""Finding one's way through the pages, on a laptop and on a phone, served and exported."""

from datetime import timedelta
from urllib.parse import urljoin
from xml.etree import ElementTree

from playwright.sync_api import expect

from monitor.web.export import export_site
from tests.web.browser.reading import ask, copied
from tests.web.channel import FULL, NOW, TODAY, Channel, bad_pin

PHONE = {"width": 360, "height": 700}
CELL = "/watches/pytorch/cells/cu126/linux-x86_64/3.12"
PAGES = (
    "/", "/watches/pytorch", "/watches/pytorch/gpus?gpu=A100", CELL, "/incidents", "/incidents/1", "/checks",
    "/watches/pytorch/nights/2025-06-10", "/watches/pytorch/nights",
)  # fmt: skip


def test_from_a_bad_cell_to_a_command_on_the_clipboard(story, page):
    page.goto(f"{story.url}/")
    page.get_by_title("cu126/linux-x86_64/3.12: bad (stale)").click()
    page.get_by_role("button", name="Copy the command for the last good build").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == (
        "pip install --pre torch==2.15.0.dev20250607+cu126 torchvision==0.30.0.dev20250607+cu126 "
        "--index-url https://download.example.org/whl/nightly/cu126"
    )


def test_through_nights_gpus_and_incidents_to_a_check(story, page):
    page.goto(f"{story.url}/")
    page.get_by_role("link", name="Nights", exact=True).click()
    page.get_by_role("button", name="Show or hide every Python").click()
    expect(page.get_by_role("link", name="Python 3.12")).to_have_count(0)
    page.locator("summary .name").last.click()
    expect(page.locator('[data-cell="cu130/linux-x86_64/3.12"]').get_by_text("2 not built")).to_be_visible()
    page.get_by_role("link", name="GPUs").click()
    page.get_by_label("GPU, if any").fill("V100")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Install the cu126 build of 2025-06-07.")
    page.get_by_role("link", name="Incidents").click()
    page.get_by_role("link", name="nvidia-cudnn-cu12").click()
    page.get_by_role("link", name="What unresolvable-pin means").click()
    expect(page.get_by_role("heading", name="unresolvable-pin")).to_be_in_viewport()


def test_the_choice_of_cell_and_theme_is_remembered(story, page):
    page.goto(f"{story.url}/")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_label("Variant").select_option("cu126")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator(".picker")).to_contain_text("torch==2.15.0.dev20250607+cu126")
    expect(page.locator(".picker")).to_contain_text("3 nights behind")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_the_matrix_is_one_tab_stop_and_follows_the_arrow_keys(story, page):
    page.goto(f"{story.url}/")
    page.get_by_role("heading").get_by_role("link", name="pytorch").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowUp", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="1 open incident")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("cu126 · Linux x86_64 · Python 3.12")


def test_the_keyboard_reaches_every_night(story, page):
    page.goto(f"{story.url}/watches/pytorch/nights")
    page.get_by_role("button", name="Show or hide every Python").focus()
    for key in ("Tab", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".axis").first.get_by_text("2025-06-08", exact=True)).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("night of 2025-06-08")


def test_a_full_matrix_fits_a_laptop_and_no_page_is_wider_than_a_phone(dashboard, page):
    board = dashboard()
    board.store_nights(Channel(FULL, [bad_pin("cu126/linux-*", TODAY)], listed=5), 1)
    page.goto(f"{board.url}/")
    expect(page.locator(".matrix a")).to_have_count(155)
    expect(page.locator(".finding > summary")).to_be_in_viewport(ratio=1)
    assert page.locator(".matrix").evaluate("matrix => matrix.scrollWidth <= matrix.clientWidth")
    page.locator(".finding > summary").hover()
    expect(page.locator(".matrix a:not(.faded)")).to_have_count(16)
    page.set_viewport_size(PHONE)
    for path in PAGES:
        page.goto(board.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
    expect(page.locator(".axis").first.get_by_text("2025-06-10")).to_be_in_viewport(ratio=1)


def test_a_matrix_that_has_cards_beside_it_is_never_cut_off(dashboard, page):
    board = dashboard()
    cells = tuple(cell for cell in FULL if cell.python in ("3.10", "3.14", "3.14t", "3.15t"))
    board.store(Channel(cells, listed=1).report())
    page.goto(f"{board.url}/")
    for width in (900, 1024, 1200, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".narrow .matrix").evaluate("matrix => matrix.scrollWidth <= matrix.clientWidth"), width


def test_copy_gives_addresses_that_work(story, page):
    page.goto(f"{story.url}/watches/pytorch")
    constraints = copied(page, "Copy the constraints address of cu126")
    assert constraints == f"{story.url}/watches/pytorch/constraints/cu126.txt"
    assert "torch==2.15.0.dev20250607+cu126" in story.get(constraints).text
    watch = f"{story.url}/watches/pytorch"
    assert copied(page, "Copy the badge's Markdown") == f"[![pytorch]({watch}/badge.svg)]({watch})"
    page.goto(story.url + CELL)
    assert copied(page, "Copy the command with the lock") == f"pip install -r {story.url}{CELL}/requirements.txt"


def test_the_feed_of_an_export_under_a_path_leads_to_its_pages(story, published_story, page):
    feed = f"{published_story}/incidents.atom"
    links = ElementTree.fromstring(story.get(feed).content).findall(".//{*}link")
    itself, *pages = (urljoin(feed, link.get("href")) for link in links)
    assert (itself, len(pages)) == (feed, 3)
    for address in pages:
        page.goto(address)
        expect(page.locator("[aria-current]")).to_have_text("Incidents")


def test_without_javascript_the_overview_still_gives_a_command(story, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{story.url}/")
        expect(page.locator(".picker .command")).to_contain_text("torch==2.15.0.dev20250610+cu130")
        expect(page.get_by_role("button", name="Copy")).to_have_count(0)


def test_an_export_works_from_a_folder_and_knows_its_age(story, page, tmp_path):
    export_site(story.site, tmp_path / "under" / "a prefix")
    page.clock.set_system_time(NOW + timedelta(days=3))
    page.goto((tmp_path / "under" / "a prefix" / "index.html").as_uri())
    page.get_by_title("cpu/linux-x86_64/3.11: good").click()
    expect(page.get_by_role("alert")).to_contain_text("3 days ago")
    page.get_by_role("link", name="GPUs").click()
    expect(ask(page, "V100")).to_contain_text("Install the cu126 build of 2025-06-07.")
