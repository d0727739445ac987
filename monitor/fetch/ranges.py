"""Downloading a package, or a range of it."""

import re
from collections.abc import Callable

from checks.model.evidence import Probe, Unknown
from monitor.fetch.client import ABSENT, Http, InvalidResponse, Response, as_probe
from monitor.text import redact

LARGEST_FILE = 16 << 30

Write = Callable[[bytes], object]


class FileNotServed(Exception):
    """The file answers 403, 404 or 410."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(f"{redact(url)} answers HTTP {status}")
        self.url, self.status = url, status


class NoRanges(Exception):
    """The host sends whole files only."""


class TooLarge(Unknown):
    """A file is past the limit that its reader set."""


def range_headers(start: int, end: int | None) -> dict[str, str]:
    """Ask for a range from its start, since some CDNs refuse `bytes=-N`."""
    return {"Range": f"bytes={start}-{'' if end is None else end - 1}", "Accept-Encoding": "identity"}


def download(
    http: Http,
    url: str,
    write: Write,
    start: int = 0,
    end: int | None = None,
    *,
    validator: str | None = None,
    limit: int = LARGEST_FILE,
    any_content: bool = False,
) -> Probe:
    """Give `write` the bytes from `start` up to `end` or the file's own end, in order and once each.

    A body that breaks off is resumed. All answers must be of the same upload: the one with `validator`, if given.
    Returns what the host said of the file. `write` must make no request of its own.
    Raises FileNotServed, NoRanges (before any byte) or Unknown; that is ErrorPage for a page, unless `any_content`.
    """
    position = start
    headers = range_headers(start, end) if start or end else {"Accept-Encoding": "identity"}

    def read(answer: Response) -> Probe:
        nonlocal position, validator
        probe = as_probe(answer)
        if answer.status in ABSENT:
            raise FileNotServed(url, answer.status)
        if answer.status == 200 and start > 0:
            raise NoRanges
        if _differ(validator := validator or probe.etag, probe.etag):
            raise Unknown(redact(url), "was replaced while it was read")
        if answer.status == 416:
            return probe
        stop = min(filter(None, (end, probe.size)), default=None)
        _require_within(url, (stop or 0) - start, limit)
        if not 0 <= (offset := _first_byte(answer)) <= position:
            raise Unknown(redact(url), "answered with other bytes than were asked for")
        if any_content:
            answer.package = None
        for chunk in answer.chunks():
            wanted = chunk[max(0, position - offset) : None if end is None else end - offset]
            offset += len(chunk)
            if wanted:
                _require_within(url, position + len(wanted) - start, limit)
                write(wanted)
                position += len(wanted)
                headers.update(range_headers(min(position, stop - 1) if stop else position, end))
            if end is not None and offset > end:
                break
        if stop and position < stop:
            raise InvalidResponse("the answer was cut short")
        return probe

    return http.request("GET", url, headers, read)


def _first_byte(answer: Response) -> int:
    sent = re.match(r"bytes (\d{1,18})-", answer.headers.get("content-range", ""))
    return 0 if answer.status == 200 else int(sent[1]) if sent and answer.status == 206 else -1


def _differ(one: str | None, other: str | None) -> bool:
    """A proxy may weaken an ETag, or drop it from some answers, which leaves a date that cannot be held against it."""
    if not one or not other or one.endswith("GMT") != other.endswith("GMT"):
        return False
    return one.removeprefix("W/") != other.removeprefix("W/")


def _require_within(url: str, size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(redact(url), f"larger than the limit of {limit >> 20:,} MiB for a package")
