"""A cached property for the facts of one cell, which may wait for a host."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_fact(Generic[Value]):
    """Python 3.11's `cached_property` has one lock for all instances, so every cell would wait for every other."""

    def __init__(self, read: Callable[[Any], Value]) -> None:
        self._read, self.__doc__ = read, read.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            raise AttributeError(self._read.__name__)
        value = vars(instance)[self._read.__name__] = self._read(instance)
        return value
