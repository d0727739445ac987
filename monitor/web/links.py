"""Addresses of pages. All are relative, so the site works under any path prefix and from a folder."""

from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from checks.model.cell import Cell
from monitor.errors import NotFoundError

Segments = tuple[str, ...]  # of a path


def watch_route(watch: str, *rest: str) -> Segments:
    return "watches", watch, *rest


def cell_route(watch: str, cell: Cell | str) -> Segments:
    return watch_route(watch, "cells", *(cell.split("/") if isinstance(cell, str) else cell))


def night_route(watch: str, night: date) -> Segments:
    return watch_route(watch, "nights", night.isoformat())


def numbered_routes(first: Segments, number: int, last: int) -> tuple[Segments | None, Segments, Segments | None]:
    """Return the addresses of one page of a list, between those of its newer and older neighbours."""
    if not 1 <= number <= last:
        raise NotFoundError(f"There is no page {number} of {first[-1]}; the last is page {last}.")
    newer, this, older = (first if page == 1 else (*first, "page", str(page)) for page in range(number - 1, number + 2))
    return newer if number > 1 else None, this, older if number < last else None


class Links(NamedTuple):
    root: str  # what leads from the page at hand to the top of the site; empty, or ending in a slash
    static: bool = False  # each page is the index.html of a folder

    def file(self, *route: str) -> str:
        return self.root + "/".join(quote(segment, safe="") for segment in route) or "./"

    def page(self, *route: str) -> str:
        return self.file(*route, "index.html") if self.static else self.file(*route)

    def watch(self, watch: str, *rest: str) -> str:
        return self.page(*watch_route(watch, *rest))

    def cell(self, watch: str, cell: Cell | str) -> str:
        return self.page(*cell_route(watch, cell))

    def night(self, watch: str, night: date) -> str:
        return self.page(*night_route(watch, night))

    def incident(self, number: int) -> str:
        return self.page("incidents", str(number))

    def check(self, name: str) -> str:
        return f"{self.page('checks')}#{quote(name)}"
