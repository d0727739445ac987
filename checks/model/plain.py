"""Values as plain JSON and back, by their type annotations; and their digests."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import PlainSerializer, TypeAdapter

_Shaped = TypeVar("_Shaped")

BY_NAME = PlainSerializer(lambda fields: fields._asdict())  # annotates a NamedTuple, which would otherwise be a list

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def dump(value: object, shape: Any = None, **options: Any) -> Any:
    """`shape` is the value's type, if that is more than its class. `options` are those of pydantic's `dump_python`."""
    return _adapter(shape or type(value)).dump_python(value, mode="json", **options)


def load(shape: type[_Shaped], data: Any, **options: Any) -> _Shaped:
    """Keys that the type lacks are ignored, and fields that the data lacks take their defaults."""
    value: _Shaped = _adapter(shape).validate_python(data, **options)
    return value


def digest_of(value: object, length: int) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:length]
