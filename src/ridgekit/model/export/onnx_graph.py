"""The operations of an export as ONNX nodes, in double precision."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ridgekit.linalg.backend import Array, Floats, Indices
from ridgekit.model.export.graph import Columns, Graph, Operand, Spellings

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
COMPARISONS = ("Less", "Greater", "Equal", "IsNaN")
CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
ISO_DATE = rf"\d{{4}}-(0\d|1[012])-([012]\d|3[01])([T ]{CLOCK}(Z|[+-]\d\d(:\d\d)?)?)?"
# Of a category's levels together. RE2 refuses a much longer pattern.
MOST_LOOSE_CHARACTERS = 20_000


class OnnxGraph(Graph):
    """A handle is the name of a tensor. A place is a vector of int64."""

    def __init__(self, taken: Collection[str]) -> None:
        """No tensor inside the graph gets one of the names that are `taken`."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, ValueInfoProto] = {}
        self._names = (name for number in itertools.count() if (name := f"t{number}") not in taken)

    def node(self, operation: str, *operands: Any, **attributes: Any) -> str:
        """An operand is `Columns`, a tensor's name, or a constant array."""
        inputs, output = [self._named(operand) for operand in operands], next(self._names)
        outputs = [output, next(self._names)] if operation == "StringSplit" else [output]
        arrays = {key: _tensor(value) for key, value in attributes.items() if isinstance(value, np.ndarray)}
        self.nodes.append(helper.make_node(operation, inputs, outputs, **attributes | arrays))
        return output

    def numbers(self, names: Sequence[str], fill: Floats) -> tuple[Columns, Columns]:
        given = self.joined([Columns(self, self._input(name, TensorProto.DOUBLE), 1) for name in names])
        filled = self.node("Where", self.node("IsNaN", given), np.asarray(fill, np.float64), given)
        return Columns(self, filled, len(names)), given.apply("IsNaN")

    def date(self, name: str) -> Columns:
        text = self._input(name, TensorProto.STRING)
        gap, refused = self._matches(text, ""), _text("?")
        text = self.node("Where", gap, _text("0:00"), text)
        text = self.node("Where", self._matches(text, CLOCK), self._glued("1970-01-01 ", text), text)
        year, rest = self._halves(self.node("Where", self._matches(text, ISO_DATE), text, refused), "-")
        month, rest = self._halves(rest, "-")
        rest, east = self._halves(self._halves(rest, "Z")[0], "+")
        rest, west = self._halves(rest, "-")
        before, after = self._halves(rest, "T")
        day, clock = self._halves(self.node("StringConcat", before, self._glued(" ", after)), " ")
        # ONNX cannot raise an error, but a cast that fails shows its node's name.
        rule = f"column {name!r} must hold dates such as 2024-01-31 or 2024-01-31T12:00:00Z"
        fields = [
            self._number(year, name=rule),
            *(self._number(self._glued("0", one)) for one in (month, day)),
        ]
        seconds = self._seconds(clock) - self._seconds(east) + self._seconds(west)
        return self.joined([*fields, seconds, self._number(gap)])

    def level(self, name: str, spellings: Spellings) -> str:
        text = self._input(name, TensorProto.STRING)
        keys, values = list(spellings.exact), list(spellings.exact.values())
        exact = self.node(
            "LabelEncoder", text, domain=ML, keys_strings=keys, values_int64s=values, default_int64=-1
        )
        loose = self._loose_place(text, spellings)
        return self.flat(self.node("Where", self.node("Less", exact, np.array(0)), loose, exact))

    def piece(self, column: Columns, knots: Floats) -> str:
        return self.place(column.apply("Greater", np.append(knots, np.inf)).sum())

    def place(self, column: Columns) -> str:
        return self.flat(self.node("Cast", column, to=TensorProto.INT64))

    def flat(self, column: Columns | str) -> str:
        return self.node("Squeeze", column, np.array([1]))

    def looked_up(self, place: Any, table: Floats) -> Columns:
        return Columns(self, self.node("Gather", np.asarray(table, np.float64), place), table.shape[1])

    def joined(self, parts: Sequence[Columns]) -> Columns:
        if len(parts := [part for part in parts if part.width]) == 1:
            return parts[0]
        handle = self.node("Concat", *parts, axis=1) if parts else np.zeros((1, 0))
        return Columns(self, handle, sum(part.width for part in parts))

    def applied(self, operation: str, *operands: Operand) -> str:
        given = (one if isinstance(one, Columns) else np.asarray(one, np.float64) for one in operands)
        result = self.node(operation, *given)
        return self.node("Cast", result, to=TensorProto.DOUBLE) if operation in COMPARISONS else result

    def product(self, columns: Columns, matrix: Floats) -> Any:
        if not columns.width:
            return np.zeros((1, matrix.shape[1]))
        # onnxruntime folds a factor into a MatMul beside it in single precision, but leaves a Gemm alone.
        return self.node("Gemm", columns, np.asarray(matrix, np.float64))

    def taken(self, columns: Columns, places: Indices) -> str:
        return self.node("Gather", columns, places.astype(np.int64), axis=1)

    def _named(self, operand: Any) -> str:
        operand = operand.handle if isinstance(operand, Columns) else operand
        if isinstance(operand, str):
            return operand
        self.constants.append(_tensor(operand, name := next(self._names)))
        return name

    def _input(self, name: str, kind: int) -> str:
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["rows", 1])
        return name

    def _loose_place(self, text: str, spellings: Spellings) -> Any:
        """ONNX changes case only under a locale that a server may lack. So a pattern tells each bit."""
        unseen, found = spellings.unseen, spellings.loose
        if not found or sum(map(len, found)) > MOST_LOOSE_CHARACTERS:
            return np.array(unseen)
        bits = {_escaped(one): place ^ unseen for one, place in found.items()}
        place: Any = np.array(unseen)
        for bit in (1 << k for k in range(max(bits.values()).bit_length())):
            if texts := [one for one, differing in bits.items() if differing & bit]:
                matches = self._matches(text, rf"(?i)[\s\pZ]*(?:{'|'.join(texts)})[\s\pZ]*")
                place = self.node(
                    "BitwiseXor", place, self.node("Where", matches, np.array(bit), np.array(0))
                )
        return place

    def _matches(self, text: str, pattern: str) -> str:
        return self.node("RegexFullMatch", text, pattern=f"^(?:{pattern})$")

    def _glued(self, prefix: str, text: str) -> str:
        return self.node("StringConcat", _text(prefix), text)

    def _halves(self, text: str, mark: str) -> tuple[str, str]:
        """What comes before the first `mark`, and after it."""
        # The split is as wide as its widest row, so one more row makes sure of two parts.
        padded = self.node("Concat", _text([[f"0{mark}0"]]), text, axis=0)
        parts = self.node("StringSplit", padded, delimiter=mark, maxsplit=1)
        parts = self.node("Slice", parts, np.array([1]), np.array([np.iinfo(np.int64).max]))
        return self.node("Gather", parts, np.array(0), axis=2), self.node(
            "Gather", parts, np.array(1), axis=2
        )

    def _number(self, tensor: str, **attributes: Any) -> Columns:
        return Columns(self, self.node("Cast", tensor, to=TensorProto.DOUBLE, **attributes), 1)

    def _seconds(self, clock: str) -> Columns:
        hours, rest = self._halves(clock, ":")
        fields = [self._number(self._glued("0", one)) for one in (hours, *self._halves(rest, ":"))]
        return self.joined(fields) @ np.array([[3600], [60], [1]])


def _text(texts: Any) -> Array:
    return np.array(texts, dtype=object)


def _tensor(array: Array, name: str | None = None) -> TensorProto:
    return numpy_helper.from_array(np.asarray(array), name)


def _escaped(text: str) -> str:
    return "".join(sign if sign.isalnum() else rf"\x{{{ord(sign):x}}}" for sign in text)
