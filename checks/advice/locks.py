"""A resolution as a file that an installer reads: requirements, `pylock.toml` (PEP 751) or conda's list (CEP 23)."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

from checks.advice.markers import cell_marker
from checks.advice.recommendation import remarks
from checks.model.binary import required_name
from checks.model.build import Resolution, ResolvedFile
from checks.model.status import CellStatus
from checks.model.wording import listing

STRONG_HASHES = ("sha256", "sha384", "sha512")
NO_VERSION = "<0"  # a specifier that nothing meets, in pip and conda alike
_FILL_IN = "First fill in {}, as `envsubst` does."
_STAND_IN = re.compile(r"(\$\{\w+\})")


def comment(*paragraphs: str | None) -> Iterator[str]:
    """Yield comment lines in plain ASCII. pip would take `coding:` in one for the file's encoding."""
    for paragraph in filter(None, paragraphs):
        plain = re.sub(r"[^ -\[\]-~]", "?", paragraph).replace("coding:", "coding :").replace("coding=", "coding =")
        for line in textwrap.wrap(plain, 116, break_long_words=False, break_on_hyphens=False):
            yield f"# {line}"


def as_file(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _address(file: ResolvedFile) -> str:
    """Quote all that an installer could read as more than an address: spaces, `;`, and `$`, which it would expand.

    A `${VAR}` that stands for a secret of the watch is kept. A query without one is left out, since that is how a
    signed link carries its credential.
    """
    url = file.url.partition("#")[0]
    url = url if _STAND_IN.search(url.partition("?")[2]) else url.partition("?")[0]
    parts = _STAND_IN.split(url) if re.match(r"https?://|\$\{", url) else [url]
    safe = "/:%+@,[]!*()?=&"
    return "".join(part if place % 2 else quote(part, safe, errors="replace") for place, part in enumerate(parts))


def _variables(resolution: Resolution, advice: str) -> str | None:
    names = sorted({name for file in resolution.files for name in _STAND_IN.findall(_address(file))})
    return advice.format(listing(names)) if names else None


def as_requirements(resolution: Resolution, notes: Sequence[str | None] = ()) -> str:
    """Write one direct address for each file.

    A hash goes in the address, since one `--hash` would make pip demand it of files whose index lists none.
    """
    pins = (f"{file.name} @ {_address(file)}{f'#{file.digest}' if file.digest else ''}" for file in resolution.files)
    usage = "Install it with `pip install -r FILE` or `uv pip install -r FILE`."
    return as_file([*comment(*notes, usage, _variables(resolution, "They fill in {} from the environment.")), *pins])


def needs_hash(file: ResolvedFile) -> bool:
    """Whether the index lists no hash that is strong enough for `pylock.toml`, which demands one."""
    return (file.digest or "").partition("=")[0] not in STRONG_HASHES


def as_pylock(resolution: Resolution, computed: Mapping[str, str], notes: Sequence[str | None] = ()) -> str:
    """Write a `pylock.toml`. `computed` has the SHA-256 of each package that `needs_hash`."""
    lines = [
        *comment(*notes, "Save it as pylock.toml, and install it with `pip install -r pylock.toml`, or with uv."),
        *comment(_variables(resolution, _FILL_IN)),
        'lock-version = "1.0"',
        'created-by = "nightly-monitor"',
        f'requires-python = "=={resolution.cell.python.rstrip("t")}.*"',
        f"environments = ['{cell_marker(resolution.cell)}']",
    ]
    for file in resolution.files:
        digests = filter(None, [file.digest, f"sha256={computed[file.name]}" if needs_hash(file) else None])
        hashes = (f"{name} = {json.dumps(value)}" for name, _, value in (digest.partition("=") for digest in digests))
        lines += ["", "[[packages]]", f"name = {json.dumps(file.name)}", f"version = {json.dumps(file.version)}"]
        lines += ["", "[packages.sdist]" if file.sdist else "[[packages.wheels]]"]
        lines += [f"name = {json.dumps(file.file)}", f"url = {json.dumps(_address(file))}"]
        lines += [f"size = {file.size}"] if file.size else []
        lines.append(f"hashes = {{ {', '.join(hashes)} }}")
    return as_file(lines)


def as_explicit(resolution: Resolution, notes: Sequence[str | None] = ()) -> str:
    """Write conda's explicit list, which is installed in the order given."""
    addresses = (
        _address(file) + (f"#{file.digest.partition('=')[2]}" if file.digest else "")
        for file in _dependencies_first(resolution)
    )
    usage = "Install it with `conda create --name NAME --file FILE`, or with mamba or micromamba."
    return as_file([*comment(*notes, usage, _variables(resolution, _FILL_IN)), "@EXPLICIT", *addresses])


def _dependencies_first(resolution: Resolution) -> list[ResolvedFile]:
    """Order the files depth first, starting at Python, which must be there before any noarch package is linked."""
    unseen = {required_name(file.name): file for file in resolution.files}
    ordered = []
    stack: list[str | ResolvedFile] = [*reversed(unseen), "python"]
    while stack:
        entry = stack.pop()
        if isinstance(entry, ResolvedFile):
            ordered.append(entry)
        elif file := unseen.pop(entry, None):
            needs = map(required_name, file.requires)
            stack += [file, *(name for name in needs if (entry, name) != ("python", "pip"))]  # conda's own cycle
    return ordered


def cell_lock(watch: str, kind: str, status: CellStatus) -> str:
    """Write the lock of a cell's last good build. Where there is none, the file says why and fails to install."""
    offer, cell = status.recommended, status.report
    subject = f"{watch}, {cell.cell.name}"
    if offer and offer.resolution:
        night = f", night of {offer.night}" if offer.night else ""
        notes = [f"The last good build of {subject}{night}.", *remarks(status)]
        return (as_explicit if kind == "conda" else as_requirements)(offer.resolution, notes)
    why = ["The next scan will write it."] if offer else remarks(status)
    lines = comment(f"There is no lock of {subject}, so installing this file fails.", *why)
    return as_file([*lines, *(["--no-index"] if kind == "pip" else []), *(name + NO_VERSION for name in cell.tracked)])
