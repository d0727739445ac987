"""What a project's files declare, whichever kind they are, and the nightlies that stand in for those requirements."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from checks.model.binary import name_in
from checks.model.tables import read_table
from monitor.config import files
from monitor.errors import UsageError
from monitor.text import redact

MAX_REQUIREMENTS = 2000
PYPROJECT = "pyproject.toml"


@dataclass
class ProjectFiles:
    """The readers fill it in, and files that include others share one."""

    file: Path
    folder: Path  # the project's: where its package lies and its tests run
    kind: Literal["pip", "conda"] = "pip"
    name: str | None = None
    has_pyproject: bool = False  # among the files that were read
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    pythons: frozenset[str] | None = None  # those that it admits, if it says
    skipped: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)  # those of the skipped lines that an installer can take
    extras: list[str] = field(default_factory=list)  # that were asked for
    parts: list[str] = field(default_factory=list)  # its extras and dependency groups

    # Where it installs from. Only `init` reads these.
    index: str | None = None
    extra_indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # other keys of a watch
    pinned_in: dict[str, Path] = field(default_factory=dict)  # package -> the file that pins it to a night

    def skip(self, place: str, what: str, why: str) -> None:
        self.skipped.append(f"{place}: {redact(what)[:200]} ({why})")

    def on_hosts(self, place: str, *addresses: str | None) -> list[str]:
        """Keep the indexes and pages that a watch can name, which a folder is not."""
        kept = []
        for address in filter(None, addresses):
            if address.lower().startswith(("http://", "https://", "${")):
                kept.append(address)
            else:
                self.skip(place, address, "a local source is not followed")
        return kept

    def require(self, line: str, place: str, constraint: bool = False) -> None:
        """Add a PEP 508 line. Raises UsageError if it is none."""
        requirement = parse_requirement(line, place)
        if requirement.url:
            self.skip(place, str(requirement), "it is not on an index")
            self.unjudged += [] if constraint else [str(requirement)]
        else:
            (self.constraints if constraint else self.requirements).append(str(requirement))
        if len(self.requirements) + len(self.constraints) > MAX_REQUIREMENTS:
            raise UsageError(f"{place}: there are more than {MAX_REQUIREMENTS} requirements, which is the limit")


def parse_requirement(line: str, place: str) -> Requirement:
    try:
        return Requirement(line.strip())
    except InvalidRequirement:
        raise UsageError(f'{place}: {redact(ascii(line))[:200]} is not a requirement such as "torch>=2.5"') from None


def shown(path: Path) -> str:
    """Give a path from the working folder if it lies there, and else its last parts."""
    path = path.resolve()
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(*path.parts[-2:])).as_posix()


def read_text(path: Path) -> str:
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        raise UsageError(f"{shown(path)}: there is no such file")
    return files.read_text(path, shown(path), most_mib=4)


def pythons_where(admits: Callable[[str], bool]) -> frozenset[str]:
    """Find the Pythons of which any patch release is admitted."""
    pythons = (f"3.{minor}" for minor in range(6, 40))
    return frozenset(python for python in pythons if any(admits(f"{python}.{patch}") for patch in range(30)))


def release_of(name: str) -> str | None:
    """Name the release that a nightly stands in for: `keras` for `keras-nightly`."""
    words = canonicalize_name(name).split("-")
    rest = "-".join(word for word in words if word not in ("nightly", "weekly"))
    shortened: dict[str, str] = read_table("monitor.project", "releases.toml")
    return shortened.get(rest, rest) if rest and rest != "-".join(words) else None


def stand_ins(entries: Iterable[str]) -> dict[str, str]:
    """Map releases to those of these requirements that are their nightlies, and so write the same files."""
    names = [canonicalize_name(name_in(entry)) for entry in entries]
    return {release: name for name in reversed(names) if (release := release_of(name))}


def replaced(line: str, nightlies: Mapping[str, str]) -> str:
    """Put the nightly in a requirement. Its 3.1.dev5 has what `>=3.1` asks for, and no installer compares the two."""
    requirement = Requirement(line)
    if requirement.url or not (nightly := nightlies.get(canonicalize_name(requirement.name))):
        return line
    bounds = (
        f">={Version(bound.version).base_version}.dev0" if bound.operator == ">=" else str(bound)
        for bound in requirement.specifier
    )
    requirement.name, requirement.specifier = nightly, SpecifierSet(",".join(bounds))
    return str(requirement)
