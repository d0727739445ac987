"""Conda's `environment.yml`."""

import re
from typing import Any

import yaml
from rattler import MatchSpec, Version, VersionSpec

from monitor.errors import UsageError
from monitor.project.declared import MAX_REQUIREMENTS, ProjectFiles, pythons_where, read_text, shown


def read_environment(declared: ProjectFiles) -> None:
    place = shown(declared.file)
    text = read_text(declared.file)
    try:
        content = yaml.load(text, yaml.BaseLoader)  # every scalar is text: "3.10" stays so
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; replace its no-break spaces" if "\xa0" in text else ""
        raise UsageError(f"{place}:{line}: is not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f"{place}: is not valid YAML: it holds a control character, or is nested too deeply") from None
    if not isinstance(content, dict) or not isinstance(entries := content.get("dependencies"), list):
        raise UsageError(f"{place}: has no list of dependencies, so it is no conda environment file")
    if len(entries) > MAX_REQUIREMENTS:
        raise UsageError(f"{place}: there are more than {MAX_REQUIREMENTS} requirements, which is the limit")
    declared.kind = "conda"
    declared.name = content["name"] if isinstance(content.get("name"), str) else None
    declared.channels = [name for name in _texts(content.get("channels"), f"{place}: channels") if name != "nodefaults"]
    for entry in entries:
        if not isinstance(entry, dict):
            for spec in _texts([entry], f"{place}: dependencies"):
                _add(declared, spec, place)
            continue
        for section, value in entry.items():
            lines = _texts(value if isinstance(value, list) else [value], f"{place}: {section}")
            declared.unjudged += (_from_folder(line, declared) for line in lines if section == "pip")
            declared.skip(place, f"{section}: {', '.join(lines)}", "only plain conda specs are judged")


def _from_folder(line: str, declared: ProjectFiles) -> str:
    """Conda hands the pip section to pip in the file's folder."""
    found = re.fullmatch(r"(-[rc]|--requirement|--constraint)\s+(?:file:)?([^:]+)|(?:-e\s+)?(\..*)", line)
    return line if found is None else f"{found[1] or ''} {declared.file.parent / (found[2] or found[3])}".strip()


def _texts(value: Any, place: str) -> list[str]:
    if value and not (isinstance(value, list) and all(isinstance(entry, str) for entry in value)):
        raise UsageError(f"{place}: must be a list of lines")
    return [entry.strip() for entry in value or () if entry.strip()]


def _add(declared: ProjectFiles, line: str, place: str) -> None:
    channel, _, bare = line.rpartition("::")
    bare = re.sub(r"\[[\w,-]+\]", "", bare)  # conda passes over extras that are written as for pip
    if "/" in bare:
        return declared.skip(place, line, "it is not in a channel")
    try:
        spec = MatchSpec(bare)
    except Exception:  # rattler's errors share no base class
        raise UsageError(f'{place}: {bare[:200]!a} is not a match spec such as "numpy>=2"') from None
    name = spec.name.normalized
    if channel:
        declared.sources[name] = channel
    if name != "python":
        declared.requirements.append(bare)
    elif spec.version:  # each cell pins its own Python
        admitted = VersionSpec(spec.version)
        declared.pythons = pythons_where(lambda python: admitted.matches(Version(python)))
    return None
