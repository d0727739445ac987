"""PEP 508 markers that select cells."""

from collections.abc import Iterable

from checks.model.cell import Cell, marker_environment

_PLATFORM_KEYS = ("sys_platform", "platform_machine")


def platform_marker(platform: str) -> str:
    values = marker_environment(platform, "3.0")
    return " and ".join(f'{key} == "{values[key]}"' for key in _PLATFORM_KEYS)


def other_platforms_marker(platforms: Iterable[str]) -> str:
    """Select every platform but these. Markers have no `not`."""
    negated = (platform_marker(platform).replace("==", "!=").replace(" and ", " or ") for platform in platforms)
    return " and ".join(f"({marker})" for marker in negated)


def python_marker(first: int | None, last: int | None) -> str:
    """Select the minor versions of Python 3 from `first` to `last`; None leaves that end open."""
    if first is not None and first == last:
        return f'python_version == "3.{first}"'
    bounds = ((">=", first), ("<=", last))
    return " and ".join(f'python_version {operator} "3.{minor}"' for operator, minor in bounds if minor is not None)


def minor_version(python: str) -> int:
    """Return 13 for `3.13` and `3.13t`: no marker tells a free-threaded Python from the usual one."""
    return int(python.rstrip("t").partition(".")[2])


def cell_marker(cell: Cell) -> str:
    minor = minor_version(cell.python)
    return f"{platform_marker(cell.platform)} and {python_marker(minor, minor)}"
