"""What given files declare about each other, for when no resolver has put them together."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from checks.cuda.libraries import is_cuda_library, is_runtime_package
from checks.cuda.nccl import is_nccl_package
from checks.model.binary import Binary, required_name
from checks.rules.libraries import names_library

_SYSTEMS = {
    "linux": ("Linux", "linux", "posix"),
    "windows": ("Windows", "win32", "nt"),
    "macos": ("Darwin", "darwin", "posix"),
}


class Declared(NamedTuple):
    name: str
    text: str  # without its marker
    extras: frozenset[str] = frozenset()


class Declarations:
    def __init__(self, binaries: Sequence[Binary], platform: str) -> None:
        self._given = {required_name(binary.package): binary for binary in binaries}
        system, _, processor = platform.partition("-")
        if system == "windows":
            processor = {"x86_64": "AMD64"}.get(processor, processor.upper())
        keys = ("platform_system", "sys_platform", "os_name")
        self._environment = dict(zip(keys, _SYSTEMS[system], strict=True), platform_machine=processor)
        self._absent: dict[Binary, set[str]] = {}

    def of(self, binary: Binary, extras: frozenset[str] = frozenset()) -> Iterator[Declared]:
        """The requirements that hold on the platform."""
        python = re.search(r"-cp(\d)(\d+)-", binary.file)
        version = (
            {"python_version": f"{python[1]}.{python[2]}", "python_full_version": f"{python[1]}.{python[2]}.0"}
            if python
            else {}
        )
        for text in binary.requires:
            if binary.kind == "conda":
                if not text.startswith("__"):  # a virtual package stands for the machine
                    yield Declared(required_name(text), text)
                continue
            try:
                requirement = Requirement(text)
                environments = ({**self._environment, **version, "extra": extra} for extra in ("", *extras))
                if not requirement.marker or any(map(requirement.marker.evaluate, environments)):
                    requirement.marker = None
                    yield Declared(required_name(text), str(requirement), frozenset(requirement.extras))
            except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
                yield Declared(required_name(text), text.partition(";")[0].strip())

    def absent(self, binary: Binary) -> set[str]:
        """The dependencies of a package, at any depth, that are not at hand or cannot be opened."""
        if binary not in self._absent:
            absent: set[str] = set()
            queue = [(binary, frozenset[str]())]
            for parent, extras in queue:
                for each in self.of(parent, extras):
                    given = self._given.get(each.name)
                    if not given or any(fault.path is None for fault in given.faults):
                        absent.add(each.name)
                    elif (given, each.extras) not in queue:
                        queue.append((given, each.extras))
            self._absent[binary] = absent
        return self._absent[binary]

    def is_optional(self, binary: Binary, library: str) -> bool:
        """Whether a library may come with one of the package's extras that is not at hand."""
        always = {each.name for each in self.of(binary)}
        optional = [text for text in binary.requires if re.search(r"\bextra\s*==", text)]
        names = [name for name in map(required_name, optional) if name not in always and name not in self._given]
        return names_library(names, library) or (is_cuda_library(library) and any(map(is_runtime_package, names)))

    def is_required(self, binary: Binary) -> bool:
        return any(other.declares(binary.package) for other in self._given.values() if other is not binary)

    def nccl(self, binary: Binary) -> Declared | None:
        return next((each for each in self.of(binary) if is_nccl_package(each.name)), None)


def admits(requirement: Declared, version: str) -> bool:
    """Whether a range admits a plain version. False for the forms of conda's that PEP 440 does not share."""
    match = re.fullmatch(r"[\w.-]+\s*(\S*)(\s\S+)?", requirement.text)
    try:
        return bool(match) and SpecifierSet(match[1] if match else "").contains(version)
    except InvalidSpecifier:
        return False
