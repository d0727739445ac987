"""Operators and pure functions on known values. Whatever cannot be told, or could grow without bound, is UNKNOWN."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from packaging.version import Version

from checks.imports.modules import Function, Module
from checks.imports.values import UNKNOWN, Container, Known, Prefix, Special, Standard, VersionInfo

LONGEST = 5000  # characters or items of a result

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge, "In": lambda item, whole: item in whole, "NotIn": lambda item, whole: item not in whole,
}  # fmt: skip
_TEXT_METHODS = frozenset({
    "startswith", "endswith", "split", "rsplit", "partition", "rpartition", "lower", "upper", "strip", "lstrip",
    "rstrip", "removeprefix", "removesuffix", "isdigit", "find", "count",
})  # fmt: skip
_PURE: dict[str, Callable[..., Any]] = {"int": int, "str": str, "repr": repr, "min": min, "max": max}
_ERRORS = (TypeError, ValueError, LookupError, OverflowError)


def plain(value: Known, depth: int = 3) -> Any:
    """Return a value as the Python object that it stands for, if all of it is known."""
    if value is None or isinstance(value, str | int | Version):
        return value
    content = value.content if isinstance(value, Container) else value
    if depth and isinstance(content, tuple | list | set):
        parts = [plain(part, depth - 1) for part in items_of(value) or ()]
        kind: Callable[[list[Any]], Any] = iter if getattr(value, "sources", None) else type(content)
        return UNKNOWN if any(part is UNKNOWN for part in parts) else kind(parts)
    return UNKNOWN


def truth(value: Known) -> bool | None:
    if value is None or isinstance(value, str | int | tuple):
        return bool(value)
    if isinstance(value, Container):  # an empty one is there to be filled
        return True if value.content else None
    if isinstance(value, Standard):
        return value.is_module or None
    return True if value is Special.SOME_OBJECT or isinstance(value, Module | Function | Prefix) else None


def items_of(value: Known) -> list[Known] | None:
    """Return what iterating over a value gives. That uses up an iterator."""
    if type(value) is not Container or (content := value.content) is None:
        return list(value) if type(value) is tuple else None
    if value.sources:
        value.content = None
    return sorted(content, key=str) if isinstance(content, set) else list(content)


def state_of(value: Known) -> object:
    """Return what stays equal only for as long as a loop over a value is sure to get the items that it started with."""
    if type(value) is Container:
        return list(map(state_of, value.sources)) if value.sources else value.changes
    return object() if value is UNKNOWN else None


def is_dict(value: Known) -> bool:
    return isinstance(value, Container) and isinstance(value.content, dict)


def is_key(value: Known) -> bool:
    return value is None or isinstance(value, str | int)


def compare(name: str, left: Known, right: Known) -> Known:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if name in ("Is", "IsNot"):
        singletons = [side is None or isinstance(side, bool) for side in (left, right)]
        known = all(side is None or isinstance(side, Container) or truth(side) is not None for side in (left, right))
        return (left is right) == (name == "Is") if any(singletons) and known else UNKNOWN
    if isinstance(left, VersionInfo) or isinstance(right, VersionInfo):
        at = [[side.at_patch(n) if isinstance(side, VersionInfo) else side for side in (left, right)] for n in (0, 99)]
        first, last = (compare(name, *sides) for sides in at)
        is_exact = name in ("Eq", "NotEq", "In", "NotIn")
        return first if first == last and not is_exact else UNKNOWN
    if name in ("In", "NotIn") and isinstance(right, Container) and not isinstance(right.content, list):
        is_known = right.content or isinstance(right.content, set)  # an empty dictionary is there to be filled
        return _COMPARISONS[name](left, right.content) if is_known and is_key(left) else UNKNOWN
    if isinstance(right, Container) and not right.content:
        return UNKNOWN
    has_table = name not in ("In", "NotIn") and (isinstance(left, Container) or isinstance(right, Container))
    left, right = plain(left), plain(right)
    if has_table and not all(map(_is_numbers, (left, right))):  # a list also stands for a dictionary's keys
        return UNKNOWN
    if left is not UNKNOWN and right is not UNKNOWN:
        with suppress(*_ERRORS):
            return _COMPARISONS[name](left, right)
    return UNKNOWN


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int) for item in value)


def apply(name: str, parts: list[Known]) -> Known:
    if name == "JoinedStr":
        return concatenate(parts)
    if name == "Not":
        return UNKNOWN if (holds := truth(parts[0])) is None else not holds
    if name == "Slice":
        return slice(*parts) if all(part is None or isinstance(part, int) for part in parts) else UNKNOWN
    left, right = parts
    if name == "Add" and isinstance(left, str | Prefix):
        return concatenate([left, right]) if not isinstance(right, int) else UNKNOWN
    if name == "Mod" and isinstance(left, str):
        return _fill(left, "%s", list(right) if isinstance(right, tuple) else [right])
    if name in ("Add", "Sub") and isinstance(left, int) and isinstance(right, int):
        return left + right if name == "Add" else left - right
    if name == "Add" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right if len(left) + len(right) <= LONGEST else UNKNOWN
    lists = [side.content for side in (left, right) if isinstance(side, Container) and isinstance(side.content, list)]
    if name == "Add" and len(lists) == 2 and sum(map(len, lists)) <= LONGEST:
        return Container(lists[0] + lists[1])
    return UNKNOWN


def concatenate(parts: Sequence[Known]) -> Known:
    text = ""
    for part in parts:
        if not isinstance(part, str | int | Version) or len(text) > LONGEST:
            text += part.text if isinstance(part, Prefix) else ""
            return Prefix(text[:LONGEST]) if text else UNKNOWN
        text += str(part)
    return text


def _fill(template: str, hole: str, values: list[Known]) -> Known:
    pieces = template.split(hole)
    if len(pieces) != len(values) + 1 or any(hole[0] in piece for piece in pieces):
        return concatenate([template.partition(hole[0])[0], UNKNOWN])
    return concatenate([part for piece, value in zip(pieces, [*values, ""], strict=True) for part in (piece, value)])


def subscript(whole: Known, index: Known) -> Known:
    if isinstance(whole, VersionInfo) and isinstance(index, int | slice):
        first, last = (subscript(whole.at_patch(patch), index) for patch in (0, 99))
        return first if first == last else VersionInfo(whole.minor, 3) if first == (3, whole.minor, 0) else UNKNOWN
    content = whole.content if isinstance(whole, Container) else whole
    if isinstance(content, str | tuple | list) and isinstance(index, int | slice):
        with suppress(*_ERRORS):
            part = content[index]
            return Container(part) if isinstance(part, list) else part
    return UNKNOWN


def call_text_method(text: str, name: str, arguments: list[Known]) -> Known:
    if name == "format":
        return _fill(re.sub(r"\{0\}", "{}", text, count=1), "{}", arguments)
    if name == "join" and len(arguments) == 1 and (items := items_of(arguments[0])):
        return concatenate([part for item in items for part in (text, item)][1:])
    known = [plain(argument) for argument in arguments]
    if name in _TEXT_METHODS and UNKNOWN not in known:
        with suppress(*_ERRORS):
            result = getattr(str(text), name)(*known)
            return Container(result) if isinstance(result, list) else result
    return UNKNOWN


def call_builtin(name: str, arguments: list[Known]) -> Known:
    """Call a builtin that only computes a value."""
    if name in ("list", "tuple", "set", "frozenset", "sorted", "len", "any", "all") and len(arguments) == 1:
        items = items_of(arguments[0])
        if items is None or not (items or name in ("list", "tuple", "set", "sorted")):
            return UNKNOWN
        if name in ("any", "all"):
            truths = {truth(item) for item in items}
            return name == "any" if (name == "any") in truths else UNKNOWN if None in truths else name == "all"
        if name in ("set", "frozenset"):
            return Container(set(items)) if all(map(is_key, items)) else UNKNOWN
        if name == "sorted":
            return Container(sorted(items)) if all(isinstance(item, str) for item in items) else UNKNOWN
        return len(items) if name == "len" else tuple(items) if name == "tuple" else Container(items)
    if name == "bool" and len(arguments) == 1:
        return UNKNOWN if truth(arguments[0]) is None else truth(arguments[0])
    if name in _PURE and arguments and all(is_key(argument) for argument in arguments):
        with suppress(*_ERRORS):
            result = _PURE[name](*arguments)
            return result if len(str(result)) <= LONGEST else UNKNOWN
    return UNKNOWN


def parse_version(text: Known) -> Known:
    with suppress(*_ERRORS):
        return Version(text) if isinstance(text, str) else UNKNOWN
    return UNKNOWN
