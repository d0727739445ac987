"""The secrets in sources' addresses and in variables, and the stand-ins that take their place.

An address holds `${NAME}` for each secret from the moment that it is configured until a request is sent. The process
has one register, so whatever text quotes a secret can be cleaned, in whichever spelling.
"""

import hashlib
import html.entities
import posixpath
import re
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

SHORTEST = 8  # a shorter value would be found in innocent words, so it is hidden only beside what precedes it
LONG = 16  # characters of a token

STAND_IN = re.compile(r"\$(?:\{|%7B)(\w+)(?:\}|%7D)")  # rattler and httpx quote the braces

_UNNAMED = "SECRET_"  # starts the name of a secret that no variable supplied
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|(^|_)PAT($|_)", re.IGNORECASE)
_COMMIT = re.compile("[0-9a-f]{40}")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_SHOWN_LOGIN = re.compile(r"([^:@]*:)?\$\{\w+\}(:[\w-]{0,15})?@")
_SUPPLIED_ADDRESS = re.compile(r"https?://\$\{(\w+)\}@[^/\s]+([^\s?#'\"]*)(\?[^\s#'\"]*)?")
_QUERY = re.compile(r"(https?://[^\s?]{1,2000}|\$\{\w+\}[^\s?]{0,2000})\?([^\s'\"#]*)")
_ADDRESS = re.compile(r"(?:https?:)?//[^\s\"'<>]{1,4000}")
_QUOTED_LETTER = re.compile(r"%(?:3\d|[46][1-9a-fA-F]|[57][\daA])")
# Any index may have a folder named `t`. What follows it is a token if it has the form of anaconda.org's,
# or if the address is that of a conda file.
_CONDA_TOKEN = re.compile(
    r"/t/(?:\w\w-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=/)"
    r"|[^/\s?#$]{8,500}(?=/\S{0,500}/(?:noarch|(?:linux|osx|win)-\w+)/[^/\s]{0,250}(?:\.conda|\.tar\.bz2|repodata)))"
)


class _Hidden(NamedTuple):
    shown: str
    spellings: re.Pattern[str]
    hint: str  # letters and digits that the usual spellings hold; a quick test before the pattern


class UnfilledStandIn(ValueError):
    """An address names a secret that is unknown, or that is not for its host."""


_lock = threading.RLock()
_values: dict[str, str] = {}  # of variables and unnamed secrets, by name
_hidden: dict[str, _Hidden] = {}  # by value, longest first; replaced whole, so that readers need no lock
_sites: dict[str, set[str]] = {}  # by name, the schemes and hosts to which it may be sent
_addresses: dict[str, str] = {}  # by name, the whole addresses with secrets that variables supplied, as protected
_phrases: dict[str, str] = {}  # several folders that one variable supplied, as protected -> its stand-in
_queries: set[str] = set()  # that can be filled in from variables


def note_variable(name: str, value: str) -> None:
    """Note what a variable supplied to the configuration. All of it is secret if the name says so."""
    with _lock:
        _values[name] = value = value.strip()
        if _SECRET_NAME.search(name) and len(value) >= SHORTEST:
            _hide(value, _stand_in(name))


def protect(address: str, is_channel: bool = False) -> str:
    """Learn the secrets in a source's address, and return it with stand-ins.

    A login stays only if a variable supplied it; `Credentials` sends the others. Where one variable supplied the whole
    address, its stand-in takes the login's place, and marks every link that is to be shown relative to it.
    """
    if "://" not in address:
        return address
    with _lock:
        scheme, netloc, path, query, _ = urlsplit(address)
        login, _, host = netloc.rpartition("@")
        shown_login = _protect_login(login)
        rest = _protect_path(host, path, is_channel) + _protect_query(query)
        names = STAND_IN.findall(with_stand_ins(f"{login}@") + shown_login + rest)
        for name, value in list(_values.items()):
            if "/" not in value or value not in address or "{" in value:
                continue
            protected = with_stand_ins(_LOGIN.sub("", value))
            if "://" in value and (protected != value or _SECRET_NAME.search(name)):
                shown_login, _addresses[name] = f"{_stand_in(name)}@", protected
                names.append(name)
            elif "${" in protected and protected in rest and name not in names:
                _phrases[protected] = _stand_in(name)
                names.append(name)
        permit({name: [_site_of(address)] for name in names})
        return f"{scheme}://{shown_login}{rest}"


def protect_page(page: bytes) -> tuple[bytes, dict[str, list[str]]]:
    """Put stand-ins into a page. Also return the hosts that its links send each secret to, for `permit`."""
    if not (_sites and holds_secret(page)):
        return page, {}
    text, hosts = page.decode("latin-1"), dict[str, list[str]]()
    for address in set(_ADDRESS.findall(text.replace("\\/", "/"))):
        for name in set(STAND_IN.findall(_of_sources(address))) - set(STAND_IN.findall(address)):
            hosts.setdefault(name, []).append(_site_of(address))
    hosts = {name: sorted(set(found)) for name, found in hosts.items()}
    permit(hosts)
    return _of_sources(text).encode("latin-1", "replace"), hosts


def protect_link(address: str) -> str:
    """Put stand-ins into an address that a source gave, and let its secrets go to its host."""
    return STAND_IN.sub(r"${\1}", protect_page(address.encode())[0].decode())


def permit(hosts: dict[str, list[str]]) -> None:
    """Let secrets go to further hosts, which a page that knew them has linked to."""
    with _lock:
        for name, more in hosts.items():
            _sites.setdefault(name, set()).update(more)


def holds_secret(content: bytes) -> bool:
    return bool(_hidden) and next(_secrets_in(content.decode("latin-1")), None) is not None


def reveal(address: str) -> str:
    """Fill in the stand-ins, for a request. Raises UnfilledStandIn, so that no link can draw a secret to its host."""
    if "$" not in address:
        return address
    names = STAND_IN.findall(address := STAND_IN.sub(r"${\1}", address))
    bare = _LOGIN.sub(lambda login: "" if login[0][2:-2] in _addresses else login[0], address, 1)
    revealed = STAND_IN.sub(lambda found: _values.get(found[1], found[0]), bare)
    if refused := [name for name in names if _site_of(revealed) not in _sites.get(name, ())]:
        raise UnfilledStandIn(f"it holds {_stand_in(refused[0])}, which no source's address has for this host")
    return revealed


def with_stand_ins(text: str, chosen: Callable[[str], bool] = lambda value: "://" not in value) -> str:
    """Put stand-ins for the `chosen` secrets: by default not for whole addresses, since links are joined to those."""
    for value, hidden in list(_secrets_in(text)):
        if chosen(value):
            text = hidden.spellings.sub(hidden.shown.replace("\\", r"\\"), text)
    return text


def conceal(text: str) -> str:
    """Remove secrets, and leave the addresses such that `Http` can fetch them, and pip can with the same variables."""
    text = with_stand_ins(text, bool) if _hidden else text
    if "://" not in text:
        return text
    if "$" in text:
        text = STAND_IN.sub(r"${\1}", text)
    if "@" in text:
        text = _LOGIN.sub(lambda login: login[0] if _SHOWN_LOGIN.fullmatch(login[0]) else "", text)
        text = _SUPPLIED_ADDRESS.sub(_from_its_variable, text)
    for phrase, stand_in in list(_phrases.items()):
        text = text.replace(phrase, stand_in)
    return _CONDA_TOKEN.sub("", text) if "/t/" in text else text


def redact(text: str) -> str:
    """Remove secrets, and also the queries of addresses, which may be signatures, unless variables can fill them in."""
    text = conceal(text)
    return _QUERY.sub(lambda found: found[0] if _can_be_filled(found[2]) else found[1], text) if "?" in text else text


def is_stand_in(name: str) -> bool:
    """Tell whether `${name}` stands for a secret of some source."""
    return name in _sites


def with_login_of(source: str, address: str) -> str:
    """Give an address on a source's host the login that the source is shown with."""
    start = re.match(r"(\w+://)[^/]*@([^/]*/?)", source)
    return address.replace(start[1] + start[2], start[0], 1) if start else address


def _protect_login(login: str) -> str:
    user, colon, password = login.partition(":")
    is_named_secret = _SECRET_NAME.search(_variable_of(user) or "") and len(password) < LONG
    is_token = _is_token(user) or not password or is_named_secret
    if password and not (is_token and password == "x-oauth-basic"):
        stand_in = _name(password, hides=len(password) >= LONG)  # a short one may be a word, such as a package's name
        _hide(f":{password}@", f":{stand_in}@")
        password = stand_in
    if user and is_token:
        user = _name(user)
    elif name := _variable_of(user):
        user = _stand_in(name)
    shown = f"{user}{colon}{password}@"
    return shown if _SHOWN_LOGIN.fullmatch(shown) and "${" + _UNNAMED not in shown else ""


def _protect_path(host: str, path: str, is_channel: bool) -> str:
    given = host + path
    for name, value in list(_values.items()):
        if 0 < len(value) < SHORTEST and _SECRET_NAME.search(name) and f"/{value}/" in f"{path}/":
            before = given[: f"{given}/".index(f"/{value}/") + 1]
            _hide(before + value, with_stand_ins(before) + _stand_in(name))
    folders = re.split(r"/|\{\w+\}", with_stand_ins(given).replace("${", "/{"))[1:]
    for before, folder in zip(["", *folders], folders, strict=False):
        if folder and (_is_token(folder) or (is_channel and before == "t")):
            stand_in = _name(folder)
            if len(folder) < SHORTEST:
                _hide(f"/t/{folder}/", f"/t/{stand_in}/")
    return with_stand_ins(given)


def _protect_query(query: str) -> str:
    if not query:
        return ""
    fields = [one.partition("=") if "=" in one.rstrip("=") else one.rpartition("=") for one in query.split("&")]
    parts = [
        key + mark + (_name(value) if _variable_of(value) or len(value) >= LONG else with_stand_ins(value))
        for key, mark, value in fields
    ]
    if not _variable_of(query) and "${" in (shown := "&".join(parts)) and "${" + _UNNAMED not in shown:
        _queries.add(shown)
    else:
        shown = _name(query, hides=len(query) >= LONG)
    _hide(f"?{query}", f"?{shown}")
    return f"?{shown}"


def _is_token(text: str) -> bool:
    runs = re.findall(rf"[A-Za-z0-9]{{{LONG},}}", unquote(text))
    return any(not (run.isalpha() or run.isdigit() or _COMMIT.fullmatch(run)) for run in runs)


def _variable_of(value: str) -> str | None:
    return next((name for name, known in _values.items() if value and known == value), None)


def _name(secret: str, hides: bool = True) -> str:
    """Return a secret's stand-in: its variable, or else a name that every process works out alike."""
    digest = hashlib.sha256(secret.encode()).hexdigest().upper()
    made_up = (_UNNAMED + digest[:length] for length in range(4, 65))  # too short to test a guess against
    name = _variable_of(secret) or next(name for name in made_up if name not in _values)
    _values[name] = secret
    if hides and len(secret) >= SHORTEST:
        _hide(secret, _stand_in(name))
    return _stand_in(name)


def _stand_in(name: str) -> str:
    return f"${{{name}}}"


def _hide(value: str, shown: str) -> None:
    global _hidden
    if value not in _hidden or _hidden[value].shown != shown:
        plain = unquote(value)
        hint = max(re.findall("[A-Za-z0-9]*", plain), key=len)
        spellings = re.compile(f"{re.escape(value)}|{''.join(map(_spellings_of, plain))}")
        entries = _hidden | {value: _Hidden(shown, spellings, hint)}
        _hidden = dict(sorted(entries.items(), key=lambda entry: -len(entry[0])))


def _spellings_of(character: str) -> str:
    """Match a character as it is, quoted any number of times, as an HTML entity, or escaped in JSON."""
    code = ord(character)
    spellings = ["".join(f"%(?:25)*{byte:02X}" for byte in character.encode(errors="replace"))]
    if not character.isalnum():
        named = (re.escape(f"&{name}") for name, value in html.entities.html5.items() if value == character)
        spellings += [f"&#0*{code};", f"&#x0*{code:x};", rf"\\u{code:04x}", rf"\\{re.escape(character)}"]
        spellings += [name for name in named if name.endswith(";")]
    return f"(?:(?i:{'|'.join(spellings)})|{re.escape(character)})"


def _secrets_in(text: str) -> Iterator[tuple[str, _Hidden]]:
    is_obscured = "%" in text and _QUOTED_LETTER.search(text)
    for value, hidden in _hidden.items():
        if (is_obscured or hidden.hint in text) and hidden.spellings.search(text):
            yield value, hidden


def _of_sources(text: str) -> str:
    """Put stand-ins only for the secrets of sources. Another variable may hold a word that an index needs."""

    def is_of_a_source(value: str) -> bool:
        return "://" not in value and any(map(is_stand_in, STAND_IN.findall(_hidden[value].shown)))

    return with_stand_ins(text, is_of_a_source)


def _from_its_variable(found: re.Match[str]) -> str:
    """Write an address relative to the one that a variable supplied."""
    name, path, query = found[1], found[2], found[3] or ""
    if name not in _addresses:
        return found[0]
    _, _, base, base_query, _ = urlsplit(_addresses[name])
    if base_query:
        return _stand_in(name) if (path, query[1:]) == (base, base_query) else _LOGIN.sub("", found[0])
    if f"{path}/".startswith(f"{base.rstrip('/')}/"):
        return _stand_in(name) + path[len(base) :] + query
    relative = posixpath.relpath(path or "/", base or "/") + "/" * path.endswith("/")
    return _stand_in(name) + "/" * (not base.endswith("/")) + relative + query


def _can_be_filled(query: str) -> bool:
    return query in _queries or (_UNNAMED not in query and bool(re.fullmatch(r"((\w+=)?\$\{\w+\}&?)+", query)))


def _site_of(address: str) -> str:
    scheme, _, rest = address.partition("//")
    return f"{scheme or 'https:'}//{re.split('[/?#]', rest)[0].rpartition('@')[2]}".lower()
