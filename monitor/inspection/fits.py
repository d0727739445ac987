"""Which platforms and Pythons a given package is for, on systems of any age."""

import re
from dataclasses import dataclass

from checks.model.binary import Binary
from checks.model.cell import python_order
from checks.model.wheel_name import parse_wheel_name

# Wheel tags and conda subdirs.
_PLATFORMS = {
    "linux-x86_64": r"\w*linux\w*_x86_64|linux-64",
    "linux-aarch64": r"\w*linux\w*_aarch64|linux-aarch64",
    "windows-x86_64": r"win_amd64|win-64",
    "windows-arm64": r"win[-_]arm64",
    "macos-arm64": r"macosx_\w+_(arm64|universal2)|osx-arm64",
    "macos-x86_64": r"macosx_\w+_(x86_64|intel|universal2?)|osx-64",
}


@dataclass(frozen=True)
class GivenFit:
    platforms: frozenset[str]
    pythons: frozenset[str]
    lowest: str | None = None  # the oldest Python of an abi3 file
    is_portable: bool = False  # for any platform
    is_musl: bool = False

    @property
    def stable_abi(self) -> bool:
        return self.lowest is not None

    def is_for(self, platform: str, is_musl: bool) -> bool:
        return self.is_portable or (platform in self.platforms and self.is_musl == is_musl)

    def admits(self, platform: str, python: str) -> bool:
        if not (self.is_portable or platform in self.platforms):
            return False
        if self.lowest:
            return not python.endswith("t") and python_order(python) >= python_order(self.lowest)
        return not self.pythons or python in self.pythons


def fit_of(binary: Binary) -> GivenFit:
    """Read the fit from a wheel's name, an installed wheel's tags, or a conda package's subdir and dependencies."""
    if binary.kind == "conda":
        names = [tag for tag in binary.tags if tag] or ["noarch"]
        pins = (re.fullmatch(r"python_abi (3\.\d+)\S*(?: \S*?(t?))?", spec) for spec in binary.requires)
        exact = [pin[1] + (pin[2] or "") for pin in pins if pin] or [
            f"3.{bounds[1]}"
            for spec in binary.requires
            if (bounds := re.match(r"python >=3\.(\d+)[^,]*,<3\.(\d+)", spec)) and int(bounds[2]) == int(bounds[1]) + 1
        ]
        if binary.package == "python":
            exact = [".".join(binary.version.split(".")[:2]) + "t" * bool(re.search(r"_cp\d+t\b", binary.file))]
        return GivenFit(_platforms(names), frozenset(exact[:1]), is_portable="noarch" in names)
    wheel = parse_wheel_name(binary.file)
    tags = [tag.split("-") for tag in (map(str, wheel.tags) if wheel else binary.tags) if tag.count("-") == 2]
    names = [platform for _, _, platform in tags] or ["any"]
    named = [(f"3.{match[1]}", abi) for python, abi, _ in tags if (match := re.fullmatch(r"cp3(\d{1,2})", python))]
    return GivenFit(
        _platforms(names),
        frozenset(python + "t" * abi.endswith("t") for python, abi in named if not abi.startswith("abi3")),
        min((python for python, abi in named if abi.startswith("abi3")), key=python_order, default=None),
        "any" in names,
        any(name.startswith("musl") for name in names),
    )


def _platforms(names: list[str]) -> frozenset[str]:
    return frozenset(platform for platform, tag in _PLATFORMS.items() if any(re.fullmatch(tag, name) for name in names))
