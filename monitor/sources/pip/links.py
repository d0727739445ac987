"""Index pages, in HTML (PEP 503) or JSON (PEP 691), as lists of links."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin

import msgspec
from packaging.utils import canonicalize_name
from selectolax.lexbor import LexborHTMLParser

from monitor.fetch.pages import Document

T = TypeVar("T")

MAX_TAGS = 600_000  # about 200,000 links
MAX_VALUES = 3_000_000  # in JSON
MAX_ATTRIBUTES = 100  # of one tag; the parser compares each with all before it
MAX_FIELD = 4000  # characters of an address or attribute; Python refuses to read a number of 4,300 digits
LARGEST_EMPTY_PAGE = 1 << 20
MOST_OTHER_TAGS = 2000  # beside links; with more, the page is flattened

_NOT_BEFORE_A_VALUE = bytes(set(range(256)) - set(b",{["))
_FILE = re.compile(r"[^?#]*\.(whl|tar\.\w+|tgz|zip|egg|exe)($|[?#])", re.IGNORECASE)
_REFUSAL = re.compile(r"not found|error|denied|forbidden|unavailable|maintenance|failed|cannot|(sign|log)[ -]?in\b")
_LISTING_TITLE = re.compile(r"(\S+ )?(links for|index of|directory listing for|simple (package )?index)( \S+)?")
_OTHER_TAG = re.compile(rb"<(?!/?(?:a|base|script|style)[\s>/]|!--)", re.IGNORECASE)
_ATTRIBUTE = rb"""[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))?+[\s/]*+"""
_TAG = rb"[a-z][^\s/>]*+[\s/]*+(?:%s){0,%d}+(?:>|\Z)" % (_ATTRIBUTE, MAX_ATTRIBUTES)
_NOT_MARKUP = rb"!--.*?(?:-->|\Z)|script.*?(?:</script|\Z)|style.*?(?:</style|\Z)"
_USUAL_LINK = (
    rb"""a href="[^"]*+"(?: ++data-[a-z-]++="[^"]*+"){0,9}+ *+>[^<]*+</a>(?:<br ?/?>)?+"""  # a quick case of _TAG
)
_UNCROWDED = re.compile(
    rb"(?:[^<]*+<(?:%s|(?i:%s|%s|(?![a-z]))))*+[^<]*+" % (_USUAL_LINK, _NOT_MARKUP, _TAG), re.DOTALL
)


class InvalidIndexPage(Exception):
    """The page is not an index page. The message says what it is instead."""

    def __init__(self, problem: str, past_limit: bool = False) -> None:
        super().__init__(problem)
        self.past_limit = past_limit  # installers may well read it


class Ending(Enum):
    CLOSED = "closed"  # with `</body>` or `</html>`
    OPEN = "open"  # it has `<html>` or `<body>` and no end tag, which HTML allows; or it was cut between two links
    BARE = "bare"  # it has neither, or is JSON


class PageLink(msgspec.Struct, rename="kebab", gc=False):
    """A file as PEP 691 lists it. Most are never used, so a value's type is checked when it is."""

    url: str
    core_metadata: Any = None  # hashes, or whether there is a metadata file; in HTML "sha256=…" or "true"
    dist_info_metadata: Any = None  # its name before PEP 714
    requires_python: Any = None
    yanked: Any = False
    upload_time: Any = None
    hashes: Any = None
    size: Any = None
    filename: Any = None  # installers go by the address, whatever is listed here

    def __post_init__(self) -> None:
        self.url = self.url.strip()
        file = self.url.partition("#")[0].partition("?")[0].rpartition("/")[2].replace("%2B", "+")
        self.filename = unquote(file) if "%" in file else file


class _JsonPage(msgspec.Struct):
    files: list[PageLink]


def read_links(page: Document, project: str | None, any_type: bool) -> tuple[str, list[PageLink]]:
    """Return the address that links are relative to, and the links. Raises InvalidIndexPage.

    An empty list means that the page says so: a login form or an error page must not pass for an empty project.
    """
    if "json" in page.content_type:
        return page.url, _if_any_file(_parse_json(page.body, _JsonPage).files)
    if "html" not in page.content_type and not any_type:
        raise InvalidIndexPage(f"served as {page.content_type[:60] or 'no type'}, so installers do not read it")
    tree = _parse(page.body)
    if not (links := _if_any_file(_html_links(tree))):
        if _is_empty_listing(page, tree, project):
            return page.url, []
        raise InvalidIndexPage("the page lists no files, and does not look like an index; is it a login or error page?")
    base = tree.css_first("base[href]")
    try:
        return urljoin(page.url, (base.attributes["href"] or "").strip()) if base else page.url, links
    except ValueError:
        raise InvalidIndexPage("its <base> is not an address") from None


def _if_any_file(found: Iterable[PageLink]) -> list[PageLink]:
    """List the links that are within the limit; none unless one of them names a file."""
    links = [link for link in found if len(link.url) <= MAX_FIELD]
    return links if any(_FILE.match(link.url) for link in links) else []


def ending_of(page: Document) -> Ending:
    start, body = page.body[:4096].lower(), page.body
    if "json" in page.content_type or not (b"<html" in start or b"<body" in start):
        return Ending.BARE
    is_closed = any(body.rfind(tag) >= 0 for tag in (b"</html", b"</body", b"</HTML", b"</BODY", b"</Html", b"</Body"))
    return Ending.CLOSED if is_closed else Ending.OPEN


def read_projects(page: Document) -> set[str]:
    """Return the projects on an index's root page; none if it is no such page."""
    try:
        if "json" in page.content_type:
            return {canonicalize_name(entry["name"]) for entry in _parse_json(page.body, dict)["projects"]}
        anchors = _parse(page.body).css("a[href]")
    except (InvalidIndexPage, LookupError, TypeError, AttributeError):
        return set()
    named = (((anchor.attributes["href"] or "").strip(), anchor.text().strip().rstrip("/")) for anchor in anchors)
    return {
        canonicalize_name(text)
        for href, text in named
        if text[:1].isalnum()
        and (href.endswith("/") or text.islower())  # a "Login" link to /login names no project
        and canonicalize_name(href.rstrip("/").rpartition("/")[2]) == canonicalize_name(text)
    }


def _parse_json(body: bytes, shape: type[T]) -> T:
    if len(body) > MAX_VALUES and len(body.translate(None, _NOT_BEFORE_A_VALUE)) > MAX_VALUES:
        raise InvalidIndexPage(f"the page has more than the limit of {MAX_VALUES:,} JSON values", past_limit=True)
    try:
        with suppress(ValueError, msgspec.DecodeError):  # pip also takes a byte order mark, NaN and lone surrogates
            return msgspec.json.decode(body, type=shape)
        return msgspec.convert(json.loads(body), shape)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise InvalidIndexPage("the JSON is not a list of a project's files") from None


def _parse(body: bytes) -> LexborHTMLParser:
    tags = body.count(b"<")
    if tags > MAX_TAGS:
        raise InvalidIndexPage(f"the page has more than the limit of {MAX_TAGS:,} tags", past_limit=True)
    tail = body[-8192:].lower().rstrip()
    inside_link = b"</a>" in tail and tail.rfind(b"<a ") > tail.rfind(b"</a>")
    if b"</html>" not in tail and (inside_link or tail.rfind(b"<") > tail.rfind(b">")):
        raise InvalidIndexPage("the page is cut short")
    if tags - sum(map(body.count, (b"<a ", b"</a>", b"<br"))) > MOST_OTHER_TAGS:
        body = _OTHER_TAG.sub(b"&lt;", body)  # nested, stray or misplaced tags take quadratic time to build a tree of
    if not _UNCROWDED.fullmatch(body):
        raise InvalidIndexPage(f"a tag has more than the limit of {MAX_ATTRIBUTES:,} attributes", past_limit=True)
    return LexborHTMLParser(body.decode("utf-8-sig", "replace"))


def _html_links(tree: LexborHTMLParser) -> Iterator[PageLink]:
    for anchor in tree.tags("a"):
        attributes = anchor.attributes
        get = attributes.get
        if href := get("href"):
            sidecar = get("data-core-metadata"), get("data-dist-info-metadata")
            python, uploaded = get("data-requires-python"), get("data-upload-time")
            yield PageLink(href, *sidecar, python, "data-yanked" in attributes, uploaded)


def _is_empty_listing(page: Document, tree: LexborHTMLParser, project: str | None) -> bool:
    """Tell whether a page is blank, or titled as listings are. An error page may quote the project's name too."""
    if b"<" not in page.body or len(page.body) > LARGEST_EMPTY_PAGE or tree.css_first("form, input[type=password]"):
        return False
    words = tree.text(separator=" ").lower().split()
    if not words:
        return not tree.css_first("script, meta[http-equiv=refresh i], iframe")
    if project and all(canonicalize_name(word) == project for word in words):
        return True
    titles = [" ".join(node.text(separator=" ").lower().split()) for node in tree.css("title, h1")] or [" ".join(words)]
    rest = " ".join(word for word in words if not (project and project in canonicalize_name(word)) and "/" not in word)
    return any(map(_LISTING_TITLE.fullmatch, titles)) and not _REFUSAL.search(rest)
