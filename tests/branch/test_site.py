"""The branch as a static host serves it, below a path."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.branch.repository import BRANCH, BROKEN
from tests.support.project import version


def test_a_browser_finds_its_way_and_pip_installs_with_the_constraints(repository, run, host, browser, tmp_path):
    repository.upstream.publish(1)
    repository.upstream.publish(0, BROKEN)
    run("scan")
    files = repository.clone(BRANCH)
    for path in filter(os.path.isfile, files.rglob("*")):
        host.files[f"/builds/{path.relative_to(files)}"] = path.read_bytes()
        if path.name == "index.html":
            host.files[f"/builds/{path.relative_to(files)}".removesuffix("index.html")] = path.read_bytes()
    for glob, kind in {
        "*.html": "text/html",
        "/builds*/": "text/html",
        "*.js": "text/javascript",
        "*.css": "text/css",
    }.items():
        host.headers[glob] = {"Content-Type": kind}
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("response", lambda answer: answer.status < 400 or problems.append(answer.url))
        page.goto(f"{host.url}/builds/")
        page.get_by_role("link", name="Incidents").first.click()
        page.get_by_role("link", name="mempool").first.click()
        expect(page.locator("body")).to_contain_text(f"--branch {BRANCH}")
        assert page.url.startswith(f"{host.url}/builds/incidents/1")
    assert not problems
    constraints = f"{host.url}/builds/watches/nightly/constraints/default.txt"
    options = ["--isolated", "--pre", "--index-url", repository.upstream.index.url, "--target", tmp_path / "target"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "-c", constraints, "acme"], check=True)
    assert (tmp_path / "target" / f"acme-{version(1)}.dist-info").exists()
