"""The page that explains each check, from the same Markdown as the documentation."""

import re
from functools import cache

from markdown_it import MarkdownIt
from markupsafe import Markup

from monitor.manual import checks_manual
from monitor.web.render import Page


@cache
def checks_page() -> Page:
    parser = MarkdownIt("js-default")
    tokens = parser.parse(checks_manual())
    sections = []
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            title = tokens[place + 1].content.replace("`", "")
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")  # as GitHub makes them
            token.attrSet("id", anchor)
            if token.tag == "h2":
                sections.append((anchor, title))
        token.attrs.pop("style", None)  # the alignment of a column, which the Content-Security-Policy forbids
        for child in token.children or ():
            if child.type == "link_open" and not str(child.attrGet("href")).startswith(("#", "http://", "https://")):
                del child.attrs["href"]  # the other pages of the documentation are not served
    manual = Markup(parser.renderer.render(tokens, parser.options, {}))
    return Page(("checks",), "checks.html", {"manual": manual, "sections": sections})
