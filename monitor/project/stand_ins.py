"""Nightlies that are published under a name of their own, and write the same files as their release."""

import re
from collections.abc import Iterable, Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from checks.model.tables import read_table


def release_of(name: str) -> str | None:
    """Name the release that a nightly stands in for: `keras` for `keras-nightly`."""
    words = canonicalize_name(name).split("-")
    rest = "-".join(word for word in words if word not in ("nightly", "weekly"))
    shortened: dict[str, str] = read_table("monitor.project", "releases.toml")
    return shortened.get(rest, rest) if rest and rest != "-".join(words) else None


def stand_ins(entries: Iterable[str]) -> dict[str, str]:
    """Map releases to the nightlies among these names or requirements."""
    names = [canonicalize_name(name_in(entry)) for entry in entries]
    return {release: name for name in reversed(names) if (release := release_of(name))}


def name_in(entry: str) -> str:
    """Give the name with which a requirement or match spec starts."""
    return re.split(r"[^\w.{}-]", entry.strip().rpartition("::")[2])[0].lower()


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
