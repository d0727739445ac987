"""Install commands that can be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache

from monitor.text import printable, redact


def shell_line(words: Iterable[str]) -> str:
    return " ".join(_quoted(printable(redact(word))) for word in words)


@lru_cache(maxsize=4096)
def _quoted(word: str) -> str:
    """Double quotes, which Windows understands too, wherever nothing inside them could be expanded."""
    quoted = shlex.quote(word)
    return (
        f'"{word}"' if quoted != word and re.fullmatch(r"(?:[\w\[\]<>=~,.*+;:/@|' -]|!=)+", word, re.ASCII) else quoted
    )
