"""Install commands that can be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache

from monitor.secrets import STAND_IN, is_stand_in
from monitor.text import printable, redact


def shell_line(words: Iterable[str]) -> str:
    return " ".join(_quoted(printable(redact(word))) for word in words)


@lru_cache(maxsize=4096)
def _quoted(word: str) -> str:
    """Double quotes, which Windows understands too, wherever nothing inside them could be expanded but a secret."""
    quoted = shlex.quote(word)
    plain = STAND_IN.sub(lambda found: "_" if is_stand_in(found[1]) else found[0], word)
    is_safe = re.fullmatch(r"(?:[\w\[\]<>=~,.*+;:/@|'?&% -]|!=)+", plain, re.ASCII)
    return f'"{word}"' if quoted != word and is_safe else quoted
