"""Reading a page as a person would."""

from selectolax.lexbor import LexborHTMLParser


def parse(response, status=200):
    assert response.status_code == status, response.text
    return LexborHTMLParser(response.text)


def texts(node, selector):
    return [" ".join(each.text().split()) for each in node.css(selector)]


def text(node, selector="main"):
    [only] = texts(node, selector)
    return only
