"""A project's `pyproject.toml` and requirements files, each of which may include the other."""

import getopt
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import AliasPath, BaseModel, ConfigDict, Field, ValidationError

from checks.matrix.nights import is_prerelease, night_in_version
from checks.model.binary import name_in
from monitor.config.files import parse_toml
from monitor.errors import UsageError
from monitor.project.declared import PYPROJECT, ProjectFiles, parse_requirement, pythons_where, read_text, shown
from monitor.project.pin_file import logical_lines, without_options, written_lines

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_LONG = """requirement= constraint= editable= index-url= extra-index-url= pypi-url= find-links= no-index pre no-binary=
only-binary= prefer-binary require-hashes no-require-hashes hash= trusted-host= use-feature= all-releases= only-final=
config-settings="""
_PIN = re.compile(r"(?<=[\w\]])\s*==\s*([\w.+!]+)\s*$")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tar\.\w+|tgz)$", re.IGNORECASE)


class _Dashed(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), defer_build=True)


class _ProjectTable(_Dashed):
    name: str
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _UvIndex(_Dashed):
    url: str
    name: str = ""
    explicit: bool = False
    default: bool = False
    format: str = "simple"


class _UvSource(_Dashed):
    index: str | None = None
    extra: str | None = None
    group: str | None = None
    marker: str = ""


class _Uv(_Dashed):
    index: list[_UvIndex] = []
    sources: dict[str, _UvSource | list[_UvSource]] = {}
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    index_strategy: str | None = None
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[str] = []


class _Files(_Dashed):
    file: str | list[str]


class _Dynamic(_Dashed):
    dependencies: _Files | None = None
    optional_dependencies: dict[str, _Files] = {}


class Pyproject(_Dashed):
    project: _ProjectTable | None = None
    build_system: dict[str, Any] | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    uv: _Uv = Field(default_factory=_Uv, validation_alias=AliasPath("tool", "uv"))
    dynamic: _Dynamic = Field(default_factory=_Dynamic, validation_alias=AliasPath("tool", "setuptools", "dynamic"))


def load_pyproject(path: Path) -> Pyproject:
    try:
        return Pyproject.model_validate(parse_toml(read_text(path), shown(path)))
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{shown(path)}: {'.'.join(map(str, fault['loc'][:4]))}: {fault['msg'].lower()}") from None


class PyprojectReader:
    """`read_requirements` reads a file in which setuptools finds dynamic dependencies."""

    def __init__(self, declared: ProjectFiles, path: Path, read_requirements: Callable[[Path], None]) -> None:
        self._declared, self._folder, self._place = declared, path.parent, shown(path)
        self._read_requirements = read_requirements
        self._file = load_pyproject(path)
        self._project = self._file.project or _ProjectTable(name="")
        self._extras = _normalised(self._project.optional_dependencies)
        self._extra_files = _normalised(self._file.dynamic.optional_dependencies)
        self._groups = _normalised(self._file.dependency_groups)
        self._seen: set[tuple[str, str]] = set()

    def read(self, parts: Sequence[str]) -> None:
        declared, project, uv = self._declared, self._project, self._file.uv
        declared.name, declared.has_pyproject = project.name or declared.name, True
        try:
            admitted = SpecifierSet(project.requires_python)
        except InvalidSpecifier:
            raise UsageError(f'{self._place}: requires-python is not a range such as ">=3.10"') from None
        declared.pythons = pythons_where(admitted.contains) if admitted else None
        groups = {name: self._group(name) for name in (*self._groups, *["dev"] * bool(uv.dev_dependencies))}
        declared.parts = list(self._extra_files | groups | self._extras)
        start = len(declared.requirements)
        if files := self._file.dynamic.dependencies:
            self._read_files(files)
        elif "dependencies" in project.dynamic:
            declared.skip(self._place, "its dependencies", "they are dynamic, so only a build would tell them")
        elif not self._file.project:
            declared.skip(self._place, "its dependencies", "it has no [project] table")
        self._add(project.dependencies, None)
        for part in map(canonicalize_name, parts):
            if part in groups:
                self._add(groups[part], None)
            if part not in groups or part in self._extras:
                self._add_extra(part, None)
                declared.extras.append(part)
        for line in uv.constraint_dependencies:
            declared.require(line, self._place, constraint=True)
        for line in uv.override_dependencies:
            declared.skip(self._place, line, "overrides are not followed")
        declared.requirements[start:] = self._on_indexes(declared.requirements[start:], parts)
        self._read_indexes()

    def _group(self, name: str) -> list[str]:
        try:
            lines = resolve_dependency_groups(self._file.dependency_groups, name) if name in self._groups else ()
        except (ExceptionGroup, ValueError, RecursionError) as error:
            reason = str(getattr(error, "exceptions", [error])[0]).partition("\n")[0]
            raise UsageError(f"{self._place}: dependency-groups.{name}: {reason}") from None
        return [*lines, *(self._file.uv.dev_dependencies if name == "dev" else ())]

    def _read_files(self, files: _Files) -> None:
        for name in [files.file] if isinstance(files.file, str) else files.file:
            self._read_requirements(self._folder / name)

    def _add_extra(self, extra: str, marker: Marker | None) -> None:
        if (extra, str(marker)) in self._seen:
            return
        self._seen.add((extra, str(marker)))
        if len(self._seen) > 500 or len(str(marker)) > 2000:
            raise UsageError(f"{self._place}: its extras include each other without end")
        if extra in self._extras:
            self._add(self._extras[extra], marker)
        elif extra in self._extra_files:
            self._read_files(self._extra_files[extra])
        elif "optional-dependencies" in self._project.dynamic or not self._file.project:
            self._declared.skip(self._place, f"the extra {extra}", "only a build would tell its requirements")
        else:
            known = f"there are: {', '.join(self._declared.parts)}" if self._declared.parts else "it has none"
            raise UsageError(f"{self._place}: has no extra or dependency group named {extra}; {known}")

    def _add(self, lines: Sequence[str], marker: Marker | None) -> None:
        """Add requirements that hold where `marker` does. One on the project itself brings its extras."""
        for line in lines:
            requirement = parse_requirement(line, self._place)
            if marker and marker != requirement.marker:
                requirement.marker = Marker(f"({marker}) and ({requirement.marker})") if requirement.marker else marker
            if canonicalize_name(requirement.name) != canonicalize_name(self._project.name):
                self._declared.require(str(requirement), self._place)
                continue
            for extra in sorted(requirement.extras):
                self._add_extra(canonicalize_name(extra), requirement.marker)

    def _on_indexes(self, lines: Sequence[str], parts: Sequence[str]) -> Iterator[str]:
        """Note the index that uv's sources give each requirement, and leave out those that they take from elsewhere."""
        uv = self._file.uv
        urls, sources = {index.name: index.url for index in uv.index}, _normalised(uv.sources)
        for line in lines:
            name = canonicalize_name(parse_requirement(line, self._place).name)
            options = found if isinstance(found := sources.get(name, []), list) else [found]
            options = [one for one in options if canonicalize_name(one.extra or one.group or "") in ("", *parts)]
            options.sort(key=lambda one: not _holds_here(one.marker))
            if options and not any(one.index for one in options):
                self._declared.skip(self._place, line, "tool.uv.sources takes it from no index")
                continue
            if index := next((one.index for one in options if one.index), None):
                if index not in urls:
                    raise UsageError(f"{self._place}: tool.uv.sources.{name}: no [[tool.uv.index]] is named {index}")
                if self._declared.on_hosts(self._place, urls[index]):
                    self._declared.sources[name] = urls[index]
            yield line

    def _read_indexes(self) -> None:
        declared, uv = self._declared, self._file.uv
        shared = [index for index in uv.index if not (index.explicit or index.default)]
        default = next((index.url for index in uv.index if index.default), uv.index_url)
        flat = [index.url for index in shared if index.format == "flat"]
        simple = [index.url for index in shared if index.format != "flat"]
        declared.index = next(iter(declared.on_hosts(self._place, default)), declared.index)
        declared.extra_indexes += declared.on_hosts(self._place, *simple, *uv.extra_index_url)
        declared.find_links += declared.on_hosts(self._place, *flat, *uv.find_links)
        if uv.index or uv.extra_index_url or uv.index_url:
            declared.options["installer"] = "uv"
            declared.options |= {"index_strategy": uv.index_strategy} if uv.index_strategy else {}


def _holds_here(marker: str) -> bool:
    try:
        return not marker or Marker(marker).evaluate()
    except (ValueError, KeyError):
        return False


def _normalised(table: dict[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}


class RequirementsReader:
    """A project may include its pin file, whose pins must not hold their own watch back."""

    def __init__(self, declared: ProjectFiles, pin_file: Path | None) -> None:
        self._declared, self._pin_file = declared, pin_file and pin_file.resolve()
        self._read: set[tuple[Path, bool]] = set()

    def read(self, path: Path, constraint: bool = False, inside: tuple[Path, ...] = ()) -> None:
        path = path.resolve()
        if path in inside or len(inside) > 50:
            raise UsageError(f"{shown(path)}: includes itself, or lies more than 50 includes deep")
        if (inside and path == self._pin_file and not path.exists()) or (path, constraint) in self._read:
            return
        self._read.add((path, constraint))
        lines = read_text(path).splitlines()
        written = written_lines(lines)
        for (number, *_), text in logical_lines(lines):
            place = f"{shown(path)}:{number}"
            if not text.startswith("-"):
                line = without_options(text)
                pin = _PIN.search(line.partition(";")[0])
                is_night = bool(pin and (night_in_version(pin[1]) or is_prerelease(pin[1])))
                if pin and path == self._pin_file and (constraint or is_night or number in written):
                    line = "" if constraint else line.replace(pin[0], " ", 1)
                elif pin and night_in_version(pin[1]):
                    self._declared.pinned_in[canonicalize_name(name_in(line))] = path
                if line:
                    self._requirement(line, place, constraint)
                continue
            for option, value in _options(text, place):
                if option not in ("--requirement", "--constraint"):
                    self._option(option, value, place)
                elif "://" in value:
                    self._declared.skip(place, value, "files are not fetched")
                else:
                    self.read(path.parent / os.path.expandvars(value), option == "--constraint", (*inside, path))

    def _requirement(self, line: str, place: str, constraint: bool) -> None:
        name = re.split(r"[@;\[]", line)[0].strip()
        if name.startswith(".") or re.search(r"[/\\]", name) or _ARCHIVE.search(name):
            self._local(line, place, "it is not on an index")
        else:
            self._declared.require(os.path.expandvars(line), place, constraint)

    def _local(self, line: str, place: str, why: str) -> None:
        own = re.fullmatch(r"(?:file:)?\./?(?:\[([\w\s.,-]*)\])?", line)
        declared, extras = self._declared, (own[1] or "").replace(",", " ").split() if own else []
        if own and (declared.folder / PYPROJECT).is_file() and (extras or not declared.has_pyproject):
            PyprojectReader(declared, declared.folder / PYPROJECT, self.read).read(extras)
        elif not (own and declared.has_pyproject):
            declared.skip(place, line, why)
            is_address = re.match(r"[\w+-]{2,}:|.*@", line)
            declared.unjudged.append(os.path.expandvars(line) if is_address else str(declared.folder / line))

    def _option(self, option: str, value: str, place: str) -> None:
        declared = self._declared
        if option == "--editable":
            self._local(value, place, "it is editable")
        elif option in ("--index-url", "--pypi-url"):
            declared.index = next(iter(declared.on_hosts(place, value)), declared.index)
        elif option == "--extra-index-url":
            declared.extra_indexes += declared.on_hosts(place, value)
        elif option == "--find-links":
            declared.find_links += declared.on_hosts(place, value)
        elif option in ("--no-binary", "--only-final") and value != ":none:":
            declared.skip(place, f"{option} {value}", "the option is not followed")
        elif option == "--no-index":
            declared.index = ""


def _options(line: str, place: str) -> list[tuple[str, str]]:
    try:
        options, rest = getopt.getopt(shlex.split(line.replace("\\", "/")), "r:c:e:i:f:C:", _LONG.split())
    except ValueError:
        raise UsageError(f"{place}: a quote is not closed") from None
    except getopt.GetoptError as error:
        raise UsageError(f"{place}: {error.msg[:100]}") from None
    if rest:
        raise UsageError(f"{place}: pip ignores a requirement that follows an option; give it a line of its own")
    return [(_SHORT.get(option, option), value) for option, value in options]
