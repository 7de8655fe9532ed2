"""The few operations that an export is written in. ONNX and SQL each give them a meaning."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgekit.linalg.backend import Floats, Indices

Operand = Any
"""`Columns`, or a constant: one number, or one for each column."""


@dataclass(frozen=True, eq=False)
class Columns:
    """Some numbers for each row, which exist only once the export runs. A single column broadcasts."""

    graph: "Graph"
    handle: Any
    width: int

    def __add__(self, other: Operand) -> "Columns":
        return self.apply("Add", other) if _differs(other, 0) else self

    def __sub__(self, other: Operand) -> "Columns":
        return self.apply("Sub", other) if _differs(other, 0) else self

    def __mul__(self, other: Operand) -> "Columns":
        return self.apply("Mul", other) if _differs(other, 1) else self

    def __truediv__(self, other: Operand) -> "Columns":
        return self.apply("Div", other)

    def __neg__(self) -> "Columns":
        return self.apply("Neg")

    def __matmul__(self, matrix: Floats) -> "Columns":
        return Columns(self.graph, self.graph.product(self, matrix), matrix.shape[1])

    def __getitem__(self, columns: slice | Indices | list[int]) -> "Columns":
        places = np.arange(self.width)[columns]
        if np.array_equal(places, np.arange(self.width)):
            return self
        return Columns(self.graph, self.graph.taken(self, places), len(places))

    def apply(self, operation: str, *others: Operand) -> "Columns":
        """Cell by cell, under ONNX's names. A comparison gives 0 or 1."""
        widths = {one.width if isinstance(one, Columns) else np.size(one) for one in (self, *others)}
        return Columns(self.graph, self.graph.applied(operation, self, *others), max(widths - {1}, default=1))

    def clip(self, low: Operand = None, high: Operand = None) -> "Columns":
        raised = self if low is None else self.apply("Max", low)
        return raised if high is None else raised.apply("Min", high)

    def sum(self) -> "Columns":
        return self @ np.ones((self.width, 1))

    def reduced(self, operation: str) -> "Columns":
        """Each row's "Max" or "Min"."""
        half = (self.width + 1) // 2
        return self if self.width == 1 else self[:half].apply(operation, self[-half:]).reduced(operation)


@dataclass(frozen=True)
class Spellings:
    """The place that each text of a category stands for."""

    exact: dict[str, int]  # the empty text is a gap
    loose: dict[str, int]  # in lower case, without outer spaces
    unseen: int


class Graph(ABC):
    """A place is a whole number for each row, such as its level's. Only `looked_up` reads one."""

    @abstractmethod
    def numbers(self, names: Sequence[str], fill: Floats) -> tuple[Columns, Columns]:
        """Input columns with their gaps filled, and 1 where there was a gap."""

    @abstractmethod
    def date(self, name: str) -> Columns:
        """Year, month, day, seconds since midnight in UTC, and 1 for a gap, whose other fields are finite."""

    @abstractmethod
    def level(self, name: str, spellings: Spellings) -> Any:
        """The place of an input column's text."""

    @abstractmethod
    def piece(self, column: Columns, knots: Floats) -> Any:
        """The place that counts the sorted knots below the column."""

    @abstractmethod
    def looked_up(self, place: Any, table: Floats) -> Columns:
        """The table's row at each place."""

    @abstractmethod
    def joined(self, parts: Sequence[Columns]) -> Columns:
        """Side by side."""

    @abstractmethod
    def applied(self, operation: str, *operands: Operand) -> Any:
        """The handle of `Columns.apply`."""

    @abstractmethod
    def product(self, columns: Columns, matrix: Floats) -> Any:
        """The handle of `columns @ matrix`."""

    @abstractmethod
    def taken(self, columns: Columns, places: Indices) -> Any:
        """The handle of `columns[places]`."""


def _differs(operand: Operand, neutral: float) -> bool:
    return isinstance(operand, Columns) or bool(np.any(operand != neutral))
