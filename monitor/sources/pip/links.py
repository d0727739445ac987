"""Index pages, in HTML (PEP 503) or JSON (PEP 691), as lists of links."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import urljoin

from packaging.utils import canonicalize_name
from selectolax.lexbor import LexborHTMLParser

from monitor.fetch.pages import Page

MAX_TAGS = 600_000  # about 200,000 links
MAX_NESTING = 10_000

_FILE = re.compile(r"\.(whl|tar\.\w+|tgz|zip|egg|exe)\b", re.IGNORECASE)
_REFUSAL = re.compile(r"not found|error|denied|forbidden|unavailable|maintenance|(sign|log)[ -]?in")
_NESTING_TAG = re.compile(rb"<(/?)(?!(?:a|br|hr|img|li|p|t[dhr])\b)[a-z]", re.IGNORECASE)


class InvalidIndexPage(Exception):
    """The page is not an index page. The message says what it is instead."""


class Link(NamedTuple):
    href: str
    digest: str | None = None  # "sha256=…", when not in the address
    sidecar: str | None = None  # the metadata file's digest, or "true"
    requires_python: str | None = None
    yanked: bool = False
    uploaded: str | None = None
    size: int | None = None


def read_links(page: Page, project: str | None, any_type: bool) -> tuple[str, list[Link]]:
    """The address that links are relative to, and the links. Raises InvalidIndexPage.

    An empty list means that the page says so: a login form or an error page must not pass for an empty project.
    """
    if "json" in page.content_type:
        if page.body.count(b"{") + page.body.count(b"[") > MAX_TAGS:
            raise InvalidIndexPage(f"the page has more than the limit of {MAX_TAGS:,} objects")
        try:
            return page.url, list(map(_json_link, json.loads(page.body)["files"]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InvalidIndexPage("the JSON is not a list of a project's files") from None
    if "html" not in page.content_type and not any_type:
        raise InvalidIndexPage(f"served as {page.content_type[:60] or 'no type'}, so installers do not read it")
    tree = _parse(page.body)
    links = list(_html_links(tree))
    if not any(_FILE.search(link.href) for link in links) and not _is_empty_listing(page, tree, project):
        raise InvalidIndexPage("the page lists no files, and does not look like an index; is it a login or error page?")
    base = tree.css_first("base[href]")
    try:
        return urljoin(page.url, (base.attributes["href"] or "").strip()) if base else page.url, links
    except ValueError:
        raise InvalidIndexPage("its <base> is not an address") from None


def read_projects(page: Page) -> set[str]:
    """The projects on an index's root page. Raises InvalidIndexPage."""
    if "json" in page.content_type:
        try:
            return {canonicalize_name(project["name"]) for project in json.loads(page.body)["projects"]}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InvalidIndexPage("the JSON is not a list of projects") from None
    anchors = _parse(page.body).css("a[href]")
    named = (((anchor.attributes["href"] or "").strip(), anchor.text().strip().rstrip("/")) for anchor in anchors)
    return {
        canonicalize_name(text)
        for href, text in named
        if text[:1].isalnum()
        and (href.endswith("/") or text.islower())  # a "Login" link to /login names no project
        and canonicalize_name(href.rstrip("/").rpartition("/")[2]) == canonicalize_name(text)
    }


def _parse(body: bytes) -> LexborHTMLParser:
    opened = body.count(b"<")
    if opened > MAX_TAGS:
        raise InvalidIndexPage(f"the page has more than the limit of {MAX_TAGS:,} tags")
    if opened > MAX_NESTING and _nesting(body) > MAX_NESTING:  # parsing them takes quadratic time
        raise InvalidIndexPage(f"the page nests elements deeper than the limit of {MAX_NESTING:,}")
    tail = body[-8192:].lower().rstrip()
    inside_link = b"</a>" in tail and tail.rfind(b"<a ") > tail.rfind(b"</a>")
    if b"</html>" not in tail and (inside_link or tail.rfind(b"<") > tail.rfind(b">")):
        raise InvalidIndexPage("the page is cut short")
    return LexborHTMLParser(body.decode("utf-8-sig", "replace"))


def _nesting(body: bytes) -> int:
    """How deep the elements go that do not close themselves."""
    return max(
        accumulate((-1 if slash else 1 for slash in _NESTING_TAG.findall(body)), lambda a, b: max(0, a + b)), default=0
    )


def _html_links(tree: LexborHTMLParser) -> Iterator[Link]:
    for anchor in tree.tags("a"):
        attributes = anchor.attributes
        get = attributes.get
        if href := get("href"):
            sidecar = get("data-core-metadata") or get("data-dist-info-metadata")
            python, uploaded = get("data-requires-python"), get("data-upload-time")
            yield Link(href.strip(), None, sidecar, python, "data-yanked" in attributes, uploaded)


def _is_empty_listing(page: Page, tree: LexborHTMLParser, project: str | None) -> bool:
    words = canonicalize_name(tree.text(separator=" ").strip())
    if (
        b"<" not in page.body
        or tree.css_first("input[type=password]")
        or _REFUSAL.search(words.replace(project or "", ""))
    ):
        return False
    headings = ("links", "index", "listing", project or "")
    return not words or (
        len(words) < 200 and any(word and word in words for word in headings) and not tree.css_first("form")
    )


def _json_link(entry: dict[str, Any]) -> Link:
    sidecar = entry.get("core-metadata") or entry.get("dist-info-metadata")
    python, uploaded, size = entry.get("requires-python"), entry.get("upload-time"), entry.get("size")
    return Link(
        entry["url"].strip(),
        _best_digest(entry.get("hashes") or {}),
        (isinstance(sidecar, dict) and _best_digest(sidecar)) or ("true" if sidecar else None),
        python if isinstance(python, str) else None,
        bool(entry.get("yanked")),
        uploaded if isinstance(uploaded, str) else None,
        size if isinstance(size, int) and 0 <= size < 1 << 60 else None,
    )


def _best_digest(hashes: dict[str, str]) -> str | None:
    name = "sha256" if "sha256" in hashes else next(iter(hashes), None)
    return f"{name}={hashes[name]}" if name else None
