"""A part of the result that is worked out when first wanted, so that a plain fit does not pay for it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute

    @property
    def value(self) -> Value:
        if (compute := self._compute) is not None:
            self._value = compute()
            self._compute = None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy gets the result alone, not the training rows that it was made from.
        return known, (self.value,)


def known(value: Value) -> Deferred[Value]:
    return Deferred(lambda: value)
