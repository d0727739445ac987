"""Making outside text safe to show: no secrets, no control characters, no live markup."""

import re
from urllib.parse import quote

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]{1,2000})\?[^\s'\"]*")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_TOKEN_FOLDER = re.compile(r"/t/[^/\s?#]+(?=/)")
# Any index may have a folder named `t`. What follows it is a token if it has the form of anaconda.org's,
# or if the address is that of a conda file.
_EVIDENT_TOKEN = re.compile(
    r"/t/(?:\w\w-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=/)"
    r"|[^/\s?#]{8,500}(?=/\S{0,500}/(?:noarch|(?:linux|osx|win)-\w+)/[^/\s]{0,250}(?:\.conda|\.tar\.bz2|repodata)))"
)

_secrets: dict[str, str] = {}  # a value -> what is shown in its place
_conda_tokens: set[str] = set()  # as "/t/TOKEN/"


def keep_secret(value: str, stand_in: str) -> None:
    """Hide a value wherever it stands. A very short one would be found in innocent words, so it is not hidden."""
    if len(value) >= 8:
        _secrets.update(dict.fromkeys([value, quote(value, safe="")], stand_in))


def keep_conda_token(channel: str) -> None:
    """Hide the `/t/TOKEN` in a conda channel's address, whatever its form."""
    if found := _TOKEN_FOLDER.search(channel):
        _conda_tokens.add(f"{found[0]}/")


def secrets_in(text: str) -> dict[str, str]:
    """Return the known secrets that `text` holds, by their stand-ins."""
    return {stand_in: value for value, stand_in in list(_secrets.items()) if value in text}


def without_conda_token(text: str) -> str:
    if "/t/" not in text:
        return text
    for token in list(_conda_tokens):
        text = text.replace(token, "/")
    return _EVIDENT_TOKEN.sub("", text)


def conceal(text: str) -> str:
    """Remove secrets, and leave the URLs such that `Http` can fetch them with the watch's credentials."""
    if "://" in text:
        text = without_conda_token(_USERINFO.sub("", text))
    for value, stand_in in list(_secrets.items()):
        text = text.replace(value, stand_in)
    return text


def redact(text: str) -> str:
    """Remove secrets, and also the queries of URLs, which may be signatures."""
    text = conceal(text)
    return _QUERY.sub(r"\1", text) if "?" in text else text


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


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
