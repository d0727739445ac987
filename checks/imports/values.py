"""What an expression is known to be. Strings, numbers, None and tuples stand for themselves."""

from enum import Enum
from typing import Any

from msgspec import Struct

Known = Any


class Special(Enum):
    UNKNOWN = "anything"
    ABSENT = "no value: the name is not bound"
    SOME_MODULE = "a module whose name cannot be told"
    SOME_OBJECT = "an object that is true"
    CLASS = "a class of the install that has no side effects"
    PARSE_VERSION = "packaging's Version or parse, by which packages compare their dependencies' versions"
    PROTOBUF_CLASS = "a class of protobuf that only code from an old generator calls"
    PROTOBUF_CHECK = "the function by which generated code checks protobuf's version"


UNKNOWN, ABSENT, SOME_MODULE, *_ = Special


class Prefix(Struct, frozen=True):
    """A string of which only the start is known."""

    text: str


class Standard(Struct, frozen=True):
    """A module of the standard library, or something in one: `os`, `sys.path`, `builtins.len`."""

    name: str
    is_module: bool = False


class VersionInfo(Struct, frozen=True):
    """`sys.version_info`, or its first three parts. A cell does not tell its patch release."""

    minor: int
    length: int = 5

    def at_patch(self, patch: int) -> tuple[int | str, ...]:
        return (3, self.minor, patch, "final", 0)[: self.length]


class Container(Struct, eq=False):
    """A list, set or dictionary. Its content is None once code that is not followed may have changed it."""

    content: Any
    changes: int = 0  # how often it was changed
    sources: list[Known] | None = None  # if it stands for an iterator or a dictionary's view: what that draws on


class Method(Struct, frozen=True):
    owner: Known
    name: str


def merged(first: Known, second: Known) -> Known:
    """Return what is known of a value that is either of two."""
    same = first is second or (type(first) is type(second) and not isinstance(first, tuple) and first == second)
    return first if same else UNKNOWN
