"""A module's source without the bodies of its functions, on the same lines.

Parsing is three quarters of what a summary costs, and most of what is parsed is bodies. A summary needs those only to
find syntax errors, so source that is known to compile can do without.
"""

import re
from collections.abc import Callable

# Each repeated group is atomic: before Python 3.11.5, a possessive repeat kept what its last, failed round had read.
_TEXT = "|".join(
    [rf"{q * 3}(?>[^{q}\\]++|\\.|{q}(?!{q * 2}))*+{q * 3}|{q}(?>[^{q}\\\n]++|\\.)*+{q}" for q in "\"'"] + [r"#[^\n]*+"]
)
_LINE = rf"(?>[^\"'#\n\\]++|{_TEXT}|\\.)*+"  # with the further lines of its strings
_BRACKETS = r"(?!)"
for _ in range(4):  # a deeper signature keeps its body
    _BRACKETS = rf"[(\[{{](?>[^\"'#()\[\]{{}}]++|{_TEXT}|{_BRACKETS})*+[)\]}}]"
_HEAD = rf"(?P<indent>[ \t]*+)(?>async )?def (?>[^\"'#(\[{{:\n]++|{_BRACKETS}|\"[^\"\n]*\"|'[^'\n]*')*+:"
_BODY = rf"[ \t]*+(?>#[^\n]*+)?(?>\n(?>[ \t]*+(?>#[^\n]*+)?\n)*+(?P=indent)[ \t]{_LINE})++"
_OTHER_LINES = rf"(?>(?![ \t]*+(?>async )?def ){_LINE}\n)*+"
_NEXT_FUNCTION = re.compile(rf"{_OTHER_LINES}(?>{_HEAD}(?P<body>{_BODY}))?{_LINE}\n", re.DOTALL)


def outline(text: str, is_needed: Callable[[str], bool]) -> str:
    """Replace each body with `()`, unless it is needed.

    A body that has a line to the left of its `def`, within brackets, is cut short. The result then does not parse.

    >>> outline("def run():\\n    start()\\n    stop()\\nrun()", lambda body: False)
    'def run():(\\n\\n)\\nrun()'
    """
    pieces: list[str] = []
    copied = position = 0
    while match := _NEXT_FUNCTION.match(text, position):
        position = match.end()
        if (body := match["body"]) and not is_needed(body):
            pieces += text[copied : match.start("body")], "(", "\n" * body.count("\n"), ")"
            copied = match.end("body")
    return "".join([*pieces, text[copied:]])
