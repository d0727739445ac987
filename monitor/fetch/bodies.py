"""Bodies of answers: inflating them in small pieces, and telling an error page from a package."""

import re
import zlib
from collections.abc import Iterable, Iterator

import httpx

from checks.model.evidence import Unknown
from monitor.text import redact

PIECE = 256 << 10
SNIFFED = 256  # bytes at the start of a file

_PACKAGES = (".whl", ".conda", ".tar.bz2", ".tar.gz", ".tar.xz", ".tgz", ".zip")
_TEXT = re.compile(rb"[\t\r\n -~]*")
_ERROR_WORDS = re.compile(
    rb"error|unavailable|denied|forbidden|unauthori|not found|too many|time[d -]*out|maintenance|limit|gateway"
    rb"|upstream|try again|(sign|log)[ -]?in|\A(ok|success|healthy|alive|pong)\W*\Z",  # or a health check's answer
    re.IGNORECASE,
)


class ErrorPage(Unknown):
    """A package's address answered with status 200 and a page or message."""

    def __init__(self, url: str) -> None:
        super().__init__(redact(url), "answered with a web page, a message or nothing; is it a login or error page?")
        self.address = url  # `url` is only for showing


def is_package(url: str) -> bool:
    return url.partition("?")[0].endswith(_PACKAGES)


def is_error_page(start: bytes) -> bool:
    """Tell whether a file that should be an archive starts like HTML, XML, JSON or an error message, or is empty."""
    text = start[:SNIFFED].removeprefix(b"\xef\xbb\xbf").lstrip()
    return text[:1] in (b"", b"<", b"{", b"[") or bool(_TEXT.fullmatch(text) and _ERROR_WORDS.search(text))


def refusing_error_page(url: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Pass on a package's bytes from its start. Raises ErrorPage before the first."""
    start = b""
    while len(start) < SNIFFED and (chunk := next(chunks, None)) is not None:
        start += chunk
    if is_error_page(start):
        raise ErrorPage(url)
    yield start
    yield from chunks


def inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Undo gzip or deflate. httpx would inflate each chunk whole, which can turn 64 kB into 64 MB."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        for chunk in chunks:
            while piece := inflater.decompress(chunk, PIECE):
                yield piece
                chunk = inflater.unconsumed_tail
            if inflater.unused_data:
                break
    except zlib.error as error:
        raise httpx.DecodingError(f"the compressed answer is corrupt ({error})") from None
    if not inflater.eof:
        raise httpx.DecodingError("the compressed answer was cut short")
