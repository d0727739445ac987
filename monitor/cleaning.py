"""The boundary at which secrets and control characters leave a report, before it is stored, shown or sent."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

from checks.model.build import ResolvedFile
from checks.model.report import Got, WatchReport
from monitor.text import printable, redact

T = TypeVar("T")

LONGEST_TEXT = 1000
_UNCUT = ("command", "workaround", "url", "requires")  # they must still work


def clean_report(report: WatchReport) -> WatchReport:
    """Clean every field but the name, which is the watch's key in the history."""
    return replace(clean(report), name=report.name)


def clean(value: T, longest: int | None = LONGEST_TEXT) -> T:
    """Clean every string in a value made of dataclasses, Structs and collections."""

    def walk(part: Any, name: str) -> Any:
        if type(part) is str:
            return text(part)[: None if name in _UNCUT else longest]
        if name == "nights":  # thousands of parsed versions and sizes
            return part
        if isinstance(part, tuple) and hasattr(part, "_fields"):
            return shared_record(part) if isinstance(part, ResolvedFile | Got) else record(part)
        if isinstance(part, tuple | list | set | frozenset):
            return type(part)(walk(item, name) for item in part)
        if isinstance(part, Mapping):
            return {walk(key, name): walk(item, name) for key, item in part.items()}
        if isinstance(part, Struct):
            return structs.replace(part, **{name: walk(getattr(part, name), name) for name in part.__struct_fields__})
        if is_dataclass(part) and not isinstance(part, type):
            names = (field.name for field in fields(part) if field.init)
            return replace(part, **{name: walk(getattr(part, name), name) for name in names})
        return part

    def record(part: Any) -> Any:
        return type(part)(*map(walk, part, part._fields))

    text, shared_record = cache(lambda part: printable(redact(part))), cache(record)  # cells share most of their files
    return cast(T, walk(value, ""))
