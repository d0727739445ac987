"""What a project's files declare, whichever kind they are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import InvalidRequirement, Requirement

from monitor.errors import UsageError
from monitor.text import redact

MAX_BYTES = 4 << 20
MAX_REQUIREMENTS = 2000


@dataclass
class ProjectFiles:
    """The readers fill it in, and files that include others share one."""

    file: Path
    folder: Path  # the project's: where its package lies and its tests run
    kind: Literal["pip", "conda"] = "pip"
    name: str | None = None
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    pythons: frozenset[str] | None = None  # those that it admits, if it says
    skipped: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)  # those of the skipped lines that an installer can take
    extras: list[str] = field(default_factory=list)  # that were asked for
    parts: dict[str, list[str]] = field(default_factory=dict)  # its extras and dependency groups, with their lines

    # Where it installs from. Only `init` reads these.
    index: str | None = None
    extra_indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # other keys of a watch
    pinned_in: dict[str, Path] = field(default_factory=dict)  # package -> the file that pins it to a night

    @property
    def names(self) -> list[str]:
        """What its package may be named after."""
        return [name for name in (self.name, self.folder.name) if name]

    def skip(self, place: str, what: str, why: str) -> None:
        self.skipped.append(f"{place}: {redact(what)[:200]} ({why})")

    def require(self, line: Any, place: str, constraint: bool = False) -> None:
        """Add a PEP 508 line. Raises UsageError if it is none."""
        requirement = parse_requirement(line, place)
        if requirement.url:
            self.skip(place, str(requirement), "it is not on an index")
            self.unjudged += [] if constraint else [str(requirement)]
        else:
            (self.constraints if constraint else self.requirements).append(str(requirement))
        if len(self.requirements) + len(self.constraints) > MAX_REQUIREMENTS:
            raise UsageError(f"{place}: there are more than {MAX_REQUIREMENTS} requirements, which is the limit")


def parse_requirement(line: Any, place: str) -> Requirement:
    try:
        return Requirement(line.strip() if isinstance(line, str) else "")
    except InvalidRequirement:
        raise UsageError(f'{place}: {redact(ascii(line))[:200]} is not a requirement such as "torch>=2.5"') from None


def shown(path: Path) -> str:
    """Give a path from the working folder if it lies there, and else its last parts."""
    path = path.resolve()
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(*path.parts[-2:])).as_posix()


def read_text(path: Path) -> str:
    """Read a file that people edit. Raises UsageError that names it."""
    try:
        if not path.is_file():
            raise UsageError(f"{shown(path)}: there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{shown(path)}: is larger than the limit of 4 MiB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{shown(path)}: is not UTF-8 text; save it as UTF-8")
    return text


# Every Python that a cell could stand for.
PYTHONS = tuple(f"3.{minor}" for minor in range(6, 40))
