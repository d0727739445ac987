"""The machine that a cell stands for: its installer, which wheel tags it takes, and what its markers see."""

import re
from functools import cache, lru_cache, partial

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from checks.model.build import Fit
from checks.model.cell import LATEST_PATCH, marker_environment, parse_platform
from checks.model.wheel_name import parse_wheel_tags, platforms_named

_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_SOME_PLATFORM = "some"
_SDIST_RANK = 1_000_000

Markers = frozenset[tuple[str, str]]  # the value of each of PEP 508's names


class Installer:
    """The ways in which pip and uv choose differently. Each trait is held against the real installer by a test."""

    def __init__(self, name: str) -> None:
        self.name, pip, uv = name, name == "pip", name == "uv"
        self.command = ("uv", "pip", "install") if uv else ("pip", "install")
        self.prerelease_option = "--prerelease=allow" if uv else "--pre"

        # Indexes
        self.ranks_indexes = uv  # the extra ones before the main one, as `index_strategy` says; pip merges them
        self.ignores_403_from = ("download.pytorch.org",) if uv else ()  # hosts whose 403 does not stop it
        self.asks_only_own_source = uv  # of a package in `sources`; otherwise that is one more extra index
        self.reads_any_content_type = uv  # of a find-links page
        self.quotes_plus = pip  # object stores answer 403 to a bare plus in a path

        # Files
        self.prefers_first_listed = uv  # of files that are otherwise equal
        self.tries_other_files_of_a_version = pip  # when the best one has the wrong `Requires-Python` or bad metadata
        self.prefers_manylinux = uv  # to a plain `linux` tag
        self.honours_python_upper_bound = pip
        self.dependencies_may_pin_yanked = pip  # PEP 592; otherwise only the command's own pins may
        self.prereleases_as_last_resort = uv  # once no release works out, and no sooner for being named

        # Metadata
        self.repairs_requirements = uv
        self.knows_variant_markers = uv  # PEP 825
        self.needs_provides_extra = pip  # an extra that `Provides-Extra` does not name is ignored
        self.stops_at_wrong_metadata = uv  # once it has chosen that file, rather than trying an older one
        self.overlooks_missing_local_label = uv
        self.follows_urls_of_dependencies = pip


PIP, UV = Installer("pip"), Installer("uv")


class Machines:
    def __init__(self, glibc: tuple[int, int], macos: tuple[int, int], installer: Installer = PIP) -> None:
        self.glibc, self.macos, self.installer = glibc, macos, installer
        self.tags = cache(partial(Tags, self))
        self.platform_ranks = cache(self._platform_ranks)

    def _platform_ranks(self, platform: str) -> dict[str, int]:
        system, machine = parse_platform(platform)
        if system == "windows":
            order = ["win_amd64" if machine == "x86_64" else "win_arm64"]
        elif system == "macos":
            order = list(tags.mac_platforms(self.macos, machine))
        else:
            order = []
            for minor in range(self.glibc[1], 4 if machine == "x86_64" else 16, -1):
                names = filter(None, (f"manylinux_2_{minor}", _LEGACY_MANYLINUX.get(minor)))
                order += (f"{name}_{machine}" for name in names)
            order.insert(len(order) if self.installer.prefers_manylinux else 0, f"linux_{machine}")
        return {tag: rank for rank, tag in enumerate(order)} | {"any": 0}

    def markers(self, platform: str, python: str) -> Markers:
        return frozenset(marker_environment(platform, python, self.macos).items())

    def admit_python(self, requires_python: str | None, python: str) -> bool:
        return not requires_python or _admits_python(requires_python, python, self.installer.honours_python_upper_bound)


class Tags(Fit):
    """The Fit of all files with the same tags and `Requires-Python`. An sdist has no tags and fits anywhere."""

    def __init__(self, machines: Machines, text: str, requires_python: str | None) -> None:
        self._machines, self.requires_python = machines, requires_python
        parsed = parse_wheel_tags(text) or frozenset()
        self._kinds = [((tag.interpreter, tag.abi, tag.platform == "any"), tag.platform) for tag in parsed]
        self.rank = cache(self._rank)
        self.platforms = frozenset(name for tag in parsed for name in platforms_named(tag.platform))
        self.pythons = frozenset(filter(None, map(_python_named, parsed)))
        self.stable_abi = any(tag.abi.startswith("abi3") for tag in parsed)

    def _rank(self, platform: str, python: str) -> int | None:
        """Rank the tags for a cell. Lower is preferred; None if they do not suit."""
        interpreters, platforms = _interpreter_ranks(python), self._machines.platform_ranks(platform)
        suited = [(kind, place) for kind, place in self._kinds if kind in interpreters and place in platforms]
        ranks = (interpreters[kind] * 1000 + platforms[place] for kind, place in suited)
        return min(ranks, default=None) if self._kinds else _SDIST_RANK

    def admits(self, platform: str, python: str) -> bool:
        """Tell whether this is a build for a cell. One that names a Python is, whatever its `Requires-Python` says."""
        return self.rank(platform, python) is not None and (
            bool(self.pythons) or self._machines.admit_python(self.requires_python, python)
        )


def _python_named(tag: tags.Tag) -> str | None:
    match = re.fullmatch(r"cp([23])(\d{1,2})", tag.interpreter)
    if not match or tag.abi.startswith("abi3"):
        return None
    return f"{match[1]}.{int(match[2])}{'t' if tag.abi.endswith('t') else ''}"


@cache
def _interpreter_ranks(python: str) -> dict[tuple[str, str, bool], int]:
    """Rank interpreter and ABI tags. Installers order by these first, so one made-up platform stands for all."""
    version = tuple(map(int, python.rstrip("t").split(".")))
    interpreter = f"cp{version[0]}{version[1]}"
    suffixes = ["t"] if python.endswith("t") else ["mu", "m"] if version < (3, 8) else [""]
    order = (
        *tags.cpython_tags(version, [interpreter + suffix for suffix in suffixes], [_SOME_PLATFORM]),
        *tags.compatible_tags(version, interpreter, [_SOME_PLATFORM]),
    )
    return {(tag.interpreter, tag.abi, tag.platform == "any"): rank for rank, tag in enumerate(order)}


@lru_cache(maxsize=4096)
def _admits_python(requires_python: str, python: str, with_upper_bound: bool) -> bool:
    """Test a `Requires-Python`. Both installers ignore one that does not parse."""
    try:
        specifiers = SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True
    version = Version(f"{python.rstrip('t')}.{LATEST_PATCH}")
    if not with_upper_bound:
        lower = (bound.version.removesuffix(".*") for bound in specifiers if bound.operator in (">", ">=", "==", "~="))
        return all(version >= Version(bound) for bound in lower)
    return specifiers.contains(version, prereleases=True)
