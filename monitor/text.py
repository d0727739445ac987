"""Making outside text safe to show: no secrets, no control characters, no live markup or shell syntax."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache

from monitor.secrets import STAND_IN, conceal, is_stand_in, redact

__all__ = ["code_block", "code_span", "conceal", "markdown_table", "printable", "redact", "shell_line"]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return one line in which no character can steer a terminal or upset a database."""
    return _CONTROL.sub("\ufffd", text)


def code_span(text: str) -> str:
    """Return a Markdown code span, inside which no mention, link or markup comes alive."""
    fence = "`" * (_longest_run(text) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def code_block(lines: list[str], language: str = "text") -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, _longest_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def markdown_table(heads: list[str], rows: list[list[str]]) -> str:
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (heads, ["---"] * len(heads), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def shell_line(words: Iterable[str]) -> str:
    return " ".join(_quoted(printable(redact(word))) for word in words)


@lru_cache(maxsize=4096)
def _quoted(word: str) -> str:
    """Double quotes, which Windows understands too, wherever nothing inside them could be expanded but a secret."""
    quoted = shlex.quote(word)
    plain = STAND_IN.sub(lambda found: "_" if is_stand_in(found[1]) else found[0], word)
    is_safe = re.fullmatch(r"(?:[\w\[\]<>=~,.*+;:/@|'?&% -]|!=)+", plain, re.ASCII)
    return f'"{word}"' if quoted != word and is_safe else quoted


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
