"""Making outside text safe to show: no secrets, no control characters, no live markup."""

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
CONDA_TOKEN = re.compile(r"/t/[\w-]{8,}(?=/)")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_secrets: dict[str, str] = {}  # a value -> what is shown in its place


def keep_secret(value: str, stand_in: str) -> None:
    """For a secret that may stand anywhere in an address. A very short one would be found in innocent words."""
    if len(value) >= 8:
        _secrets[value] = stand_in


def redact(text: str) -> str:
    """`text` without known secrets, and without the passwords, conda tokens and queries of its URLs."""
    if "://" in text:
        text = _QUERY.sub(r"\1", CONDA_TOKEN.sub("", _USERINFO.sub("", text)))
    for value, stand_in in _secrets.items():
        text = text.replace(value, stand_in)
    return text


def printable(text: str) -> str:
    """One line in which no character can steer a terminal or upset a database."""
    return _CONTROL.sub("\ufffd", text)


def code_span(text: str) -> str:
    """A Markdown code span, inside which no mention, link or markup comes alive."""
    fence = "`" * (_longest_run(text) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def code_block(lines: list[str], language: str = "text") -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, _longest_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
