"""Files that an installer reads: requirements, `pylock.toml` (PEP 751), conda's list (CEP 23) and constraints."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from urllib.parse import quote

from checks.advice.recommendation import remarks
from checks.model.binary import required_name
from checks.model.build import Resolution, ResolvedFile
from checks.model.cell import Cell, Verdict, marker_environment, python_order
from checks.model.status import CellStatus
from checks.model.wording import listing

STRONG_HASHES = ("sha256", "sha384", "sha512")
NO_VERSION = "<0"  # a specifier that nothing meets, in pip and conda alike
_FILL_IN = "First fill in {}, as `envsubst` does."
_STAND_IN = re.compile(r"(\$\{\w+\})")


def cell_marker(cell: Cell) -> str:
    """No marker tells a free-threaded Python from the usual one."""
    return f'{_platform_marker(cell.platform)} and python_version == "{cell.python.rstrip("t")}"'


def _platform_marker(platform: str) -> str:
    values = marker_environment(platform, "3.0")
    return " and ".join(f'{key} == "{values[key]}"' for key in ("sys_platform", "platform_machine"))


def _comment(*paragraphs: str | None) -> Iterator[str]:
    """Yield comment lines in plain ASCII. pip would take `coding:` in one for the file's encoding."""
    for paragraph in filter(None, paragraphs):
        plain = re.sub(r"[^ -\[\]-~]", "?", paragraph).replace("coding:", "coding :").replace("coding=", "coding =")
        for line in textwrap.wrap(plain, 116, break_long_words=False, break_on_hyphens=False):
            yield f"# {line}"


def _as_file(lines: Iterable[str]) -> str:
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
    return _as_file([*_comment(*notes, usage, _variables(resolution, "They fill in {} from the environment.")), *pins])


def needs_hash(file: ResolvedFile) -> bool:
    """Whether the index lists no hash that is strong enough for `pylock.toml`, which demands one."""
    return (file.digest or "").partition("=")[0] not in STRONG_HASHES


def as_pylock(resolution: Resolution, computed: Mapping[str, str], notes: Sequence[str | None] = ()) -> str:
    """Write a `pylock.toml`. `computed` has the SHA-256 of each package that `needs_hash`."""
    lines = [
        *_comment(*notes, "Save it as pylock.toml, and install it with `pip install -r pylock.toml`, or with uv."),
        *_comment(_variables(resolution, _FILL_IN)),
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
    return _as_file(lines)


def as_explicit(resolution: Resolution, notes: Sequence[str | None] = ()) -> str:
    """Write conda's explicit list, which is installed in the order given."""
    addresses = (
        _address(file) + (f"#{file.digest.partition('=')[2]}" if file.digest else "")
        for file in _dependencies_first(resolution)
    )
    usage = "Install it with `conda create --name NAME --file FILE`, or with mamba or micromamba."
    return _as_file([*_comment(*notes, usage, _variables(resolution, _FILL_IN)), "@EXPLICIT", *addresses])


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
    lines = _comment(f"There is no lock of {subject}, so installing this file fails.", *why)
    return _as_file([*lines, *(["--no-index"] if kind == "pip" else []), *(name + NO_VERSION for name in cell.tracked)])


@dataclass(frozen=True)
class _Block:
    """The constraints of a run of Pythons on one platform."""

    pythons: tuple[str, ...]
    first: int | None  # minor versions; None is an open end
    last: int | None
    constraints: tuple[str, ...]
    notes: tuple[str, ...]
    files: tuple[str, ...]  # the tracked wheels, whose tags tell where else the constraints hold

    @property
    def markers(self) -> list[str]:
        bounds = {"==": self.first} if self.first == self.last else {">=": self.first, "<=": self.last}
        return [f'python_version {operator} "3.{minor}"' for operator, minor in bounds.items() if minor is not None]

    def all_tagged(self, position: int, *tags: str) -> bool:
        """Whether every wheel has one of `tags` as its ABI (-2) or its platform (-1)."""
        return bool(self.files) and all(file.removesuffix(".whl").split("-")[position] in tags for file in self.files)


def variant_constraints(watch: str, variant: str, statuses: Iterable[CellStatus]) -> str:
    """Write the file from cells in order. With no build known to be good, a constraint stops the install."""
    of_variant = (status for status in statuses if status.cell.variant == variant)
    cells = [status for status in of_variant if status.report.verdict is not Verdict.RETIRED]
    usage = f"The last good builds of {watch}, {variant}. Add `-c ADDRESS` to the install command of pip or uv."
    lines = list(_comment(usage, None if cells else "This variant is retired, so nothing is constrained."))
    rows = groupby(cells, lambda status: status.cell.platform)
    by_platform = {platform: _blocks(row) for platform, row in rows}
    # Pure wheels are judged on few platforms and installed on all, so the first speaks for the unwatched ones.
    first, *others = list(by_platform) or [""]
    negated = [f"({_platform_marker(other).replace('==', '!=').replace(' and ', ' or ')})" for other in others]
    for platform, blocks in by_platform.items():
        for block in blocks:
            where = negated if platform == first and block.all_tagged(-1, "any") else [_platform_marker(platform)]
            marker = " and ".join([*where, *block.markers])
            lines += ["", *_comment(f"{platform}, Python {listing(block.pythons, 20)}", *block.notes)]
            lines += (f"{constraint} ; {marker}" if marker else constraint for constraint in block.constraints)
    return _as_file(lines)


def _blocks(row: Iterable[CellStatus]) -> list[_Block]:
    by_minor = groupby(row, lambda status: python_order(status.cell.python)[1])
    merged: list[_Block] = []
    for block in _widened([_block(minor, list(twins)) for minor, twins in by_minor]):
        before = merged[-1] if merged else None
        follows = before and before.last is not None and before.last + 1 == block.first
        if before and follows and (before.constraints, before.notes) == (block.constraints, block.notes):
            pythons, files = before.pythons + block.pythons, before.files + block.files
            merged[-1] = replace(before, last=block.last, pythons=pythons, files=files)
        else:
            merged.append(block)
    return merged


def _widened(blocks: Sequence[_Block]) -> Iterator[_Block]:
    """Let pure and abi3 wheels hold for the Pythons that have no cell of their own."""
    for position, block in enumerate(blocks):
        if block.all_tagged(-2, "none", "abi3"):
            following = [later.first - 1 for later in blocks[position + 1 :] if later.first is not None]
            block = replace(block, first=block.first if position else None, last=min(following, default=None))
        yield block


def _block(minor: int, twins: Sequence[CellStatus]) -> _Block:
    """Constrain one Python and its free-threaded twin, which share a marker, to the older of their good builds."""
    chosen = min(twins, key=lambda status: (status.recommended.night or date.min) if status.recommended else date.max)
    offer, cell, notes = chosen.recommended, chosen.report, remarks(chosen)
    for twin in twins:
        if (twin.recommended and twin.recommended.install) != (offer and offer.install):
            has = "another good build in its own lock" if twin.recommended else "no build that is known to be good"
            notes.append(f"Python {twin.cell.python} has {has}, but no marker tells it from {cell.cell.python}.")
    gets = {name: got for name, got in (cell.gets or {}).items() if name in cell.tracked}
    if offer:
        constraints = [f"{name}=={version}" for name, version in offer.install.items()]
    else:
        constraints = [name + NO_VERSION for name in cell.tracked]
    locked = offer.resolution.files if offer and offer.resolution else ()
    files = [file.file for file in locked if file.name in cell.tracked] or [got.file for got in gets.values()]
    pythons = tuple(twin.cell.python for twin in twins)
    return _Block(pythons, minor, minor, tuple(constraints), tuple(notes), tuple(files))
