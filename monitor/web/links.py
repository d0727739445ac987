"""Addresses of pages. All are relative, so the site works under any path prefix and from a folder."""

from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

from checks.model.cell import Cell

Segments = tuple[str, ...]  # of a path


def watch_route(watch: str, *rest: str) -> Segments:
    return "watches", watch, *rest


def cell_route(watch: str, cell: Cell | str) -> Segments:
    return watch_route(watch, "cells", *(cell.split("/") if isinstance(cell, str) else cell))


def nights_route(watch: str, page: int = 1) -> Segments:
    return watch_route(watch, "nights") if page == 1 else watch_route(watch, "nights", "page", str(page))


def night_route(watch: str, night: date) -> Segments:
    return watch_route(watch, "nights", night.isoformat())


def incidents_route(page: int) -> Segments:
    return ("incidents",) if page == 1 else ("incidents", "page", str(page))


@dataclass(frozen=True)
class Links:
    root: str  # what leads from the page at hand to the top of the site; empty, or ending in a slash
    static: bool = False  # each page is the index.html of a folder

    @classmethod
    def from_file(cls, path: Segments, *, static: bool = False) -> "Links":
        """Make the links of the page that is served at `path`."""
        return cls("../" * max(len(path) - 1, 0), static)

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
