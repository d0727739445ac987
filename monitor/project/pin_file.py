"""The pin file: constraints for pip, or specs for conda. What people wrote there about other packages is kept."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name

from checks.advice.locks import cell_marker
from checks.model.binary import name_in
from checks.model.build import Build, build_string
from checks.model.cell import Cell, split_label
from checks.model.groups import grouped
from monitor.errors import StorageError
from monitor.project.declared import read_text, shown

PINS_START, PINS_END = "# Written by `nightly-monitor pin`", "# End of the pins."
_WITH_EXTRAS = re.compile(r"[\w.-]+\[[\w\s,.-]+\]")
# As `_worded` ends a line whose pin holds in one cell.
_OF_A_CELL = re.compile(
    r'(?:\((.*)\) and )?sys_platform == "\w+" and platform_machine == "\w+" and python_version == "[\d.]+"'
)
_VERSION = re.compile(r"(?<![<>!~=])==?\s*(\d[\w.+!]*)(?:=(\w\S*))?")


def pin_lines(kind: str, builds: Mapping[Cell, Sequence[Build]], others: Mapping[str, str]) -> list[str]:
    by_name = grouped((build.name, (cell, build)) for cell, of_cell in builds.items() for build in of_cell)
    pins = (line for name, got in by_name.items() for line in (_pip if kind == "pip" else _conda)(name, dict(got)))
    return [*pins, *(f"{name}=={version}" for name, version in others.items() if name not in by_name)]


def _pip(name: str, builds: Mapping[Cell, Build]) -> Iterator[str]:
    """`==2.8.0.dev1` also admits `+cpu` and `+cu126`, so one line serves every variant."""
    versions = {cell: _without_variant(build) for cell, build in builds.items()}
    if len({*versions.values()}) > 1 and len(public := {build.public_version for build in builds.values()}) == 1:
        versions = dict.fromkeys(versions, *public)
    if len(distinct := set(versions.values())) == 1:
        yield f"{name}=={distinct.pop()}"
        return
    by_marker = {cell_marker(cell): version for cell, version in reversed(versions.items())}
    yield from (f"{name}=={version} ; {marker}" for marker, version in reversed(by_marker.items()))


def _without_variant(build: Build) -> str:
    return build.version if split_label(build.version.partition("+")[2])[1] else build.public_version


def _conda(name: str, builds: Mapping[Cell, Build]) -> Iterator[str]:
    """Where one version is built night after night, only the build string tells the night."""
    versions = sorted({build.version for build in builds.values()})
    strings = {build_string(build.file) for build in builds.values()}
    is_plain = all(re.fullmatch(r"[\w.+]+", string) for string in strings)
    if len(versions) == len(strings) == 1 and is_plain and not any(build.dated for build in builds.values()):
        yield f"{name}=={versions[0]}={strings.pop()}"
    else:
        yield name + "|".join(f"=={version}" for version in versions)


class PinFile:
    def __init__(self, path: Path) -> None:
        """Raises UsageError if the file is there and cannot be read."""
        self.path, self.name = path, shown(path)
        self._lines = read_text(path).splitlines() if path.exists() else []

    def versions(self, name: str) -> list[str]:
        return [version for version, _ in self._pins(name)]

    def holds(self, build: Build) -> bool:
        return any(
            version.lower() in (build.version.lower(), build.public_version.lower())
            and string in ("", build_string(build.file))
            for version, string in self._pins(build.name)
        )

    def _pins(self, name: str) -> list[tuple[str, str]]:
        lines = (line.partition(";")[0] for line in _specs(self._lines) if _is_about(line, [name]))
        return [pin for line in lines for pin in _VERSION.findall(line)]

    def _forms(self, name: str) -> list[tuple[str, str]]:
        """List the extras and markers that a person gave a package: in its pins, or else where it has no version."""
        ours, pinned, bare = written_lines(self._lines), list[tuple[str, str]](), list[tuple[str, str]]()
        for numbers, line in logical_lines(self._lines):
            if _is_about(line, [name]):
                spec, _, marker = map(str.strip, without_options(line).partition(";"))
                if numbers[0] in ours and (of_cell := _OF_A_CELL.fullmatch(marker)):
                    marker = of_cell[1] or ""
                head = found[0] if (found := _WITH_EXTRAS.match(spec)) else name
                if _is_pin(spec):
                    pinned.append((head, marker))
                elif not re.search("[<>~=@]", spec):
                    bare.append((head, marker))
        return list(dict.fromkeys(pinned or bare or [(name, "")]))

    def write(self, pins: Sequence[str], watch: str, night: date) -> bool:
        """Replace the file in one step, unless it has these pins already. Tell whether it changed."""
        names, dropped = list(map(name_in, pins)), set(written_lines(self._lines))
        for numbers, line in logical_lines(self._lines):
            if _is_about(line, names) and _is_pin(line):
                dropped.update(numbers)
        kept = [line for number, line in enumerate(self._lines, 1) if number not in dropped]
        worded = (_worded(pin, *form) for pin in pins for form in self._forms(name_in(pin)))
        lines = [*kept, f"{PINS_START}: {watch}, the night of {night}.", *worded, PINS_END]
        if _meaning(lines) == _meaning(self._lines):
            return False
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text("\n".join([*lines, ""]), encoding="utf-8")
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        except OSError as error:
            raise StorageError(f"cannot write {self.name}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                draft.unlink()
        self._lines = lines
        return True


def logical_lines(lines: Sequence[str]) -> Iterator[tuple[range, str]]:
    """Yield each line with its numbers, joined with those that continue it, and without its comment."""
    parts: list[str] = []
    for number, line in enumerate([*lines, ""], 1):
        is_comment = line.lstrip().startswith("#")
        parts.append(" " if is_comment else line.removesuffix("\\"))
        if is_comment or not line.endswith("\\"):
            if joined := re.split(r"(?:^|\s)#", "".join(parts))[0].strip():
                yield range(number - len(parts) + 1, number + 1), joined
            parts = []


def without_options(requirement: str) -> str:
    """Drop what may follow a requirement on its line, such as `--hash`."""
    return re.split(r"\s+--?[a-zA-Z]", requirement)[0]


def written_lines(lines: Sequence[str]) -> range:
    """Number the lines that `pin` wrote, from 1."""
    first = next((number for number, line in enumerate(lines, 1) if line.startswith(PINS_START)), 0)
    last = next((number for number, line in enumerate(lines, 1) if number > first and line.strip() == PINS_END), first)
    return range(first, last + 1)


def _specs(lines: Sequence[str]) -> list[str]:
    return [without_options(line.partition("#")[0]) for _, line in logical_lines(lines)]


def _meaning(lines: Sequence[str]) -> list[str]:
    return sorted("".join(spec.split()) for spec in _specs(lines))


def _is_pin(line: str) -> bool:
    return bool(_VERSION.search(re.split("[;#]", without_options(line))[0]))


def _worded(pin: str, head: str, marker: str) -> str:
    """Give a pin a person's extras and marker. Brackets tell that marker from a cell's when the file is next read."""
    spec, _, of_cell = pin.replace(name_in(pin), head, 1).partition(" ; ")
    if marker and (of_cell or _OF_A_CELL.fullmatch(marker)):
        marker = f"({marker})"
    return " ; ".join(filter(None, [spec, " and ".join(filter(None, [marker, of_cell]))]))


def _is_about(line: str, names: Collection[str]) -> bool:
    return canonicalize_name(name_in(line)) in map(canonicalize_name, names)
