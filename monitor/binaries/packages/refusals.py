"""What makes an installer refuse a wheel after it has chosen it. Each rule is held against pip and uv by a test."""

import posixpath
import re
from collections.abc import Iterator
from email.parser import HeaderParser
from itertools import islice

from checks.model.members import Refusal
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.wheel import Wheel, leads_outside

MOST_REFUSALS = 10
LONGEST_NAME = 255  # bytes of one part of a path, on any file system

_SCHEMES = ("data", "headers", "platlib", "purelib", "scripts")
_SCRIPT_GROUPS = ("[console_scripts]", "[gui_scripts]")


def refusals(wheel: Wheel) -> tuple[Refusal, ...]:
    found: list[Refusal] = []
    for rule in (_of_info, _of_paths, _of_entry_points, _of_contents):
        try:
            found += islice(rule(wheel), MOST_REFUSALS)
        except InvalidArchive as error:
            found.append(as_refusal(error))
    return tuple(dict.fromkeys(found))


def as_refusal(error: InvalidArchive) -> Refusal:
    return Refusal(str(error), past_limit=isinstance(error, PastLimit))


def _of_info(wheel: Wheel) -> Iterator[Refusal]:
    files = {name: wheel.info(name) for name in ("METADATA", "WHEEL")}
    for name, content in files.items():
        try:
            content.decode()
        except UnicodeDecodeError:
            yield Refusal(f"has a {name} file that is not UTF-8", uv_overlooks=name == "METADATA")
    version = str(HeaderParser().parsestr(files["WHEEL"].decode(errors="replace")).get("Wheel-Version", "")).strip()
    if not re.fullmatch(r"0*[01](\.\d+)*", version):
        said = f"Wheel-Version: {version[:40]}" if version else "no Wheel-Version"
        yield Refusal(f"has {said} in its WHEEL file, where installers need 1.x")
    if not wheel.has_info("RECORD"):
        yield Refusal("has no .dist-info/RECORD", uv_overlooks=True)


def _of_paths(wheel: Wheel) -> Iterator[Refusal]:
    files = [entry.name for entry in wheel.entries if not entry.name.endswith("/")]
    folders = {name.rpartition("/")[0] for name in files}
    for folder in list(folders):
        while (folder := folder.rpartition("/")[0]) not in folders and len(folder) < 4096:
            folders.add(folder)
    for name in files:
        top, _, below = name.partition("/")
        if (".." in name or ":" in name or name.startswith(("/", "\\"))) and leads_outside(name):
            yield Refusal(f"has a member that would be written outside the install: {name[:200]}", uv_overlooks=True)
        elif top.endswith(".data") and not posixpath.normpath(below).startswith(tuple(f"{s}/" for s in _SCHEMES)):
            # uv takes only NAME-VERSION.data for the folder of PEP 427.
            problem = f"has {name[:200]}, but a .data folder may hold only the folders {', '.join(_SCHEMES)}"
            yield Refusal(problem, uv_overlooks="-" not in top)
        elif name in folders:
            yield Refusal(f"has both a file and a folder {name[:200]!r}")
        elif len(name) > LONGEST_NAME // 4 and max(map(len, name.encode().split(b"/"))) > LONGEST_NAME:
            yield Refusal(f"has a member whose name is too long for a file system: {name[:200]}")


def _of_contents(wheel: Wheel) -> Iterator[Refusal]:
    return (Refusal(f"has a member, {name[:200]}, that {error}") for name, error in wheel.unreadable_members())


def _of_entry_points(wheel: Wheel) -> Iterator[Refusal]:
    text = wheel.info("entry_points.txt").decode(errors="replace") if wheel.has_info("entry_points.txt") else ""
    group = None
    for line in map(str.strip, text.splitlines()):
        name, equals, target = map(str.strip, line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            group = line
        elif not group or not line or line.startswith("#"):
            continue
        elif not equals:
            yield Refusal(f"has a line in entry_points.txt that is not NAME = TARGET: {line[:200]}")
        elif group in _SCRIPT_GROUPS and leads_outside(name):
            yield Refusal(f"has a script that would be written outside the install: {line[:200]}")
        elif group in _SCRIPT_GROUPS and re.match(r"\w", target) and not re.match(r"[\w.]+:\w", target):
            yield Refusal(f"has a script that is not NAME = MODULE:FUNCTION: {line[:200]}", uv_overlooks=":" in target)
