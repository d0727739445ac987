"""PEP 508 requirements, parsed once and remembering what they matched."""

import re
from functools import lru_cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from checks.model.build import Build
from monitor.sources.pip.builds import UNKNOWN_VERSION
from monitor.sources.pip.machines import Markers

MAX_LENGTH = 2000  # which also bounds how deep a marker's brackets go
NO_EXTRAS: frozenset[str] = frozenset()
_EXTRA = re.compile(r'extra == "([^"]*)"')


class PipRequirement:
    """There is one object for each spelling, so that memos can key on identity."""

    optional = False

    def __init__(self, name: str, extras: frozenset[str], specifier: SpecifierSet, url: str | None) -> None:
        self.name, self.extras, self.specifier, self.url = name, extras, specifier, url
        self.identifier = identifier(name, extras)
        exact = [clause for clause in specifier if clause.operator == "==" and not clause.version.endswith(".*")]
        self.pin = Version(Version(exact[0].version).public) if exact else None
        self.pinned = bool(exact or url) or any(clause.operator == "===" for clause in specifier)
        self.capped = any(
            clause.operator in ("<", "<=", "~=") or (clause.operator == "==" and "*" in clause.version)
            for clause in specifier
        )
        self.names_prerelease = bool(specifier.prereleases)
        self._matches: dict[str, bool] = {}
        lower_bounds_first = sorted(map(str, specifier), key=lambda text: (text[0] in "<!", text))
        self._text = self.identifier + (f" @ {url}" if url else ",".join(lower_bounds_first))

    def __str__(self) -> str:
        return self._text

    def matches(self, build: Build) -> bool:
        if self.url:
            return build.origin.base == self.url
        known = self._matches.get(build.version)
        if known is None:
            known = build.version == UNKNOWN_VERSION or self.specifier.contains(build.native.version, prereleases=True)
            self._matches[build.version] = known
        return known

    def on(self, name: str) -> "PipRequirement":
        """Ask for the same extras of any version of another project."""
        return _requirement(name, self.extras, "", None)

    def without_extras(self) -> "PipRequirement":
        return _requirement(self.name, NO_EXTRAS, str(self.specifier), self.url)


class Declared:
    """One `Requires-Dist` line."""

    def __init__(self, parsed: Requirement) -> None:
        name, extras = canonicalize_name(parsed.name), frozenset(map(canonicalize_name, parsed.extras))
        self.name: str = name
        self.requirement = _requirement(name, extras, str(parsed.specifier), parsed.url)
        self._marker = str(parsed.marker or "")
        if self._marker:
            _marker(self._marker)  # one may parse, but not as it is printed
        self.extras = frozenset(map(canonicalize_name, _EXTRA.findall(self._marker)))  # that bring it
        self.text = f"{self.requirement}; {self._marker}".removesuffix("; ")

    def applies(self, markers: Markers, extras: frozenset[str]) -> bool:
        return not self._marker or _holds(self._marker, markers, extras)


_marker = lru_cache(maxsize=4096)(Marker)


@lru_cache(maxsize=65536)
def _holds(marker: str, markers: Markers, extras: frozenset[str]) -> bool:
    try:
        return any(_marker(marker).evaluate(dict(markers, extra=extra)) for extra in ("", *extras))
    except (UndefinedComparison, UndefinedEnvironmentName):
        return False


def identifier(name: str, extras: frozenset[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


@lru_cache(maxsize=16384)
def parse(line: str) -> Declared | None:
    """Parse a `Requires-Dist` line; None if it is not a requirement."""
    try:
        return Declared(Requirement(line)) if len(line) <= MAX_LENGTH else None
    except (ValueError, RecursionError):
        return None


def for_plain_wheel(line: str) -> str:
    """Work out the markers of PEP 825 for a wheel with no variant label, so that the rest can be parsed."""

    def constant(holds: bool) -> str:
        return f'python_version {">=" if holds else "<"} "0"'

    def of_label(found: re.Match[str]) -> str:
        return constant((found["text"] == "") == (found["operator"] == "=="))

    text, operator = r"""["'](?P<text>[^"']*)["']""", r"\s*(?P<operator>[=!]=)\s*"
    in_set = rf"{text}\s*(not\s+)?in\s+variant_(?:properties|features|namespaces)"
    line = re.sub(in_set, lambda found: constant(bool(found[2])), line)
    return re.sub(f"{text}{operator}variant_label", of_label, re.sub(f"variant_label{operator}{text}", of_label, line))


def repaired(line: str) -> str:
    """Mend the slips that uv mends: `>=1.0.*`, `>=1.0<2`, and stray commas."""
    wanted, mark, marker = line.partition(";")
    wanted = re.sub(r"([<>]=?\s*[\d.]*\d)\.\*", r"\1", wanted)
    wanted = re.sub(r"(\d)\s*(?=[<>!~]|==)", r"\1,", wanted) if re.search(r"[<>=].*\d\s*[<>!~]", wanted) else wanted
    return re.sub(r"^([\w.-]+),", r"\1", wanted).rstrip(", ") + mark + marker


@lru_cache(maxsize=16384)
def _requirement(name: str, extras: frozenset[str], specifier: str, url: str | None) -> PipRequirement:
    return PipRequirement(name, extras, SpecifierSet(specifier), url)
