"""Findings' text as HTML. It quotes indexes and packages, so nothing in it ever becomes a link."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from markupsafe import Markup, escape

from checks.model.finding import Finding
from monitor.text import printable

_CODE = re.compile(r"`([^`]+)`")
_OF_TRACEBACK = re.compile(r" |\S+, line \d+, in ")


class Passage(NamedTuple):
    """A line of evidence, with the frames of a traceback or the indented lines under it."""

    line: str
    block: list[str]


def prose(text: str) -> Markup:
    """Escape text, and set what stands in backticks as code."""
    parts = _CODE.split(printable(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if n % 2 else escape(part) for n, part in enumerate(parts)
    )


def evidence_shown(finding: Finding) -> list[str]:
    """Leave out the lines that only give an address which the page links."""
    return [line for line in finding.evidence if not line.endswith(tuple(link.url for link in finding.links))]


def passages(evidence: Iterable[str]) -> list[Passage]:
    found: list[Passage] = []
    for line in (line for entry in evidence for line in entry.expandtabs().split("\n")):
        if not _OF_TRACEBACK.match(line):
            found.append(Passage(line, []))
        elif found:
            found[-1].block.append(line)
        else:
            found.append(Passage("", [line]))
    return found
