"""Platforms, and what environment markers see on each."""

from functools import cache
from typing import NamedTuple

LATEST_PATCH = 99  # a cell stands for the latest patch release of its Python
DEFAULT_MACOS = (14, 0)

_MARKER_NAMES = {
    "linux": ("posix", "linux", "Linux"),
    "windows": ("nt", "win32", "Windows"),
    "macos": ("posix", "darwin", "Darwin"),
}


class Platform(NamedTuple):
    """`linux-x86_64` is `("linux", "x86_64")`."""

    system: str  # linux, windows or macos
    processor: str  # as that system spells it: x86_64, aarch64 or arm64

    def __str__(self) -> str:
        return f"{self.system}-{self.processor}"

    @property
    def machine(self) -> str:
        """The processor under one name on every system, as `Library.machine` gives it."""
        return "aarch64" if self.processor == "arm64" else self.processor

    @classmethod
    def of(cls, system: str, machine: str) -> "Platform":
        """Name a platform from any usual spelling of its parts, such as `Darwin` and `AMD64`."""
        system = system.lower().replace("darwin", "macos")
        processor = machine.lower().replace("amd64", "x86_64")
        if processor in ("aarch64", "arm64"):
            processor = "aarch64" if system == "linux" else "arm64"
        return cls(system, processor)


@cache
def parse_platform(name: str) -> Platform:
    system, _, processor = name.partition("-")
    return Platform(system, processor)


@cache
def marker_environment(platform: str, python: str, macos: tuple[int, int] = DEFAULT_MACOS) -> dict[str, str]:
    """Return the PEP 508 marker values of CPython on a platform. Callers share the result, and must not change it."""
    system, processor = parse_platform(platform)
    os_name, sys_platform, platform_system = _MARKER_NAMES[system]
    minor = python.rstrip("t")
    darwin = f"{macos[0] + 9 if macos[0] < 26 else macos[0] - 1}.0.0"
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{minor}.{LATEST_PATCH}",
        "os_name": os_name,
        "platform_machine": processor.replace("x86_64", "amd64").upper() if system == "windows" else processor,
        "platform_python_implementation": "CPython",
        "platform_release": {"linux": "6.0.0", "windows": "11", "macos": darwin}[system],
        "platform_system": platform_system,
        "platform_version": "",
        "python_full_version": f"{minor}.{LATEST_PATCH}",
        "python_version": minor,
        "sys_platform": sys_platform,
    }
