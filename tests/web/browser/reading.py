"""Reading and using a page in the browser."""

from playwright.sync_api import expect


def marks(page, cell):
    """Return what Nights says of each night of a cell, as it does on hovering."""
    page.wait_for_url("**/nights")
    return page.locator(f'.night-row[data-cell="{cell}"] .strip a').evaluate_all("marks => marks.map(a => a.title)")


def copied(page, button):
    page.get_by_role("button", name=button).first.click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    page.clock.fast_forward(2000)
    return page.evaluate("navigator.clipboard.readText()")


def ask(page, gpu, driver=""):
    """Send the GPU form, and return its answer."""
    page.get_by_label("GPU, if any").fill(gpu)
    page.get_by_label("NVIDIA driver").fill(driver)
    page.get_by_role("button", name="Find a build").click()
    return page.locator("#advice .answer:not([aria-busy] *)")
