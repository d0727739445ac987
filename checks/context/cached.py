"""A cached property for the facts of one cell, which may wait for a host."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Fact = TypeVar("_Fact")


class cached_fact(Generic[_Fact]):
    """Python 3.11's `cached_property` has one lock for all instances, so every cell would wait for every other."""

    def __init__(self, read: Callable[[Any], _Fact]) -> None:
        self._read, self._name = read, read.__name__

    def __get__(self, instance: Any, owner: type | None = None) -> _Fact:
        value = vars(instance)[self._name] = self._read(instance)
        return value
