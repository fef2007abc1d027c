"""An attribute that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Like functools.cached_property, without its lock. In Python 3.11, that lock holds up other instances too."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Value:
        value = instance.__dict__[self._method.__name__] = self._method(instance)
        return value
