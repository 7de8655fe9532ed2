"""The types that the schema is made of. Each writes a value as JSON, and reads it back with checks.

Reading raises TypeError, ValueError or LookupError for JSON that is not of the type.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, is_sparse, scipy_module
from ridgekit.model.deferred import Deferred, known

Json: TypeAlias = Any


class ArrayStore(list[Array]):
    """The arrays of a file, which its JSON names by their place here."""

    def reference(self, array: Array) -> Json:
        """An array that several operations share, such as the centres of kernels, is stored once."""
        place = next((place for place, stored in enumerate(self) if stored is array), len(self))
        if place == len(self):
            self.append(array)
        return {"array": place}

    def named_by(self, node: Json) -> Array:
        return self[_checked(node["array"], int)]


class Codec(Protocol):
    def write(self, value: Any, arrays: ArrayStore) -> Json: ...

    def read(self, node: Json, arrays: ArrayStore) -> Any: ...


def _checked(node: Json, kind: Any) -> Any:
    if not isinstance(node, kind):
        raise TypeError(f"expected {kind}, not {type(node)}")
    return node


@dataclass(frozen=True)
class Plain:
    """A value that JSON has itself. A number that is not finite is written as {"float": "inf"}."""

    kind: Any

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, self.kind):
            raise RidgekitError(f"a model file cannot hold {value!r}; use text or numbers as class labels")
        return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        is_number = isinstance(node, dict) and self.kind is not dict
        return _checked(float(node["float"]) if is_number else node, self.kind)


TEXT, INTEGER, NUMBER, FLAG, OBJECT = map(Plain, (str, int, int | float, bool, dict))
SCALAR = Plain(str | int | float | None)


@dataclass(frozen=True)
class Keyword:
    """One of a few words, each of which stands for a value."""

    values: Mapping[str, Any]
    refusal: str = "a model file cannot hold this model"

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        if value not in self.values.values():
            raise RidgekitError(self.refusal)
        return next(word for word, meant in self.values.items() if meant == value)

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        return self.values[node]


@dataclass(frozen=True)
class Stored:
    """An array. With `objects`, it may hold Python's own text and numbers, and is then written as a list."""

    objects: bool = False

    def write(self, value: Array, arrays: ArrayStore) -> Json:
        return ListOf(SCALAR).write(value, arrays) if value.dtype == object else arrays.reference(value)

    def read(self, node: Json, arrays: ArrayStore) -> Array:
        if self.objects and isinstance(node, list):
            return np.array(ListOf(SCALAR).read(node, arrays), dtype=object)
        return arrays.named_by(node)


class Matrix:
    """An array, or a sparse matrix as its compressed rows."""

    PARTS = ("data", "indices", "indptr")

    def write(self, value: Array, arrays: ArrayStore) -> Json:
        if not is_sparse(value):
            return arrays.reference(value)
        parts = {part: arrays.reference(getattr(value, part)) for part in self.PARTS}
        return parts | {"columns": int(value.shape[1])}

    def read(self, node: Json, arrays: ArrayStore) -> Array:
        if "array" in node:
            return arrays.named_by(node)
        parts = tuple(arrays.named_by(node[part]) for part in self.PARTS)
        matrix = scipy_module("sparse").csr_array(parts, (len(parts[-1]) - 1, _checked(node["columns"], int)))
        # SciPy's products trust the indices.
        matrix.check_format()
        return matrix


ARRAY, LABELS, MATRIX = Stored(), Stored(objects=True), Matrix()


class Argument:
    """An argument of a basis: a scalar, an array, a list of arguments, or a value for each column."""

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        if isinstance(value, Mapping):
            return {"by_column": self.write(list(value.items()), arrays)}
        if isinstance(value, list | tuple):
            return [self.write(item, arrays) for item in value]
        return (ARRAY if isinstance(value, np.ndarray) else SCALAR).write(value, arrays)

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        match node:
            case {"by_column": pairs}:
                return dict(self.read(pairs, arrays))
            case {"array": _}:
                return arrays.named_by(node)
            case list():
                return [self.read(item, arrays) for item in node]
        return SCALAR.read(node, arrays)


@dataclass(frozen=True)
class Nullable:
    item: Codec

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        return None if value is None else self.item.write(value, arrays)

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        return None if node is None else self.item.read(node, arrays)


@dataclass(frozen=True)
class ListOf:
    item: Codec

    def write(self, value: Iterable[Any], arrays: ArrayStore) -> Json:
        return [self.item.write(item, arrays) for item in value]

    def read(self, node: Json, arrays: ArrayStore) -> tuple[Any, ...]:
        return tuple(self.item.read(item, arrays) for item in _checked(node, list))


@dataclass(frozen=True)
class MapOf:
    item: Codec

    def write(self, value: Mapping[str, Any], arrays: ArrayStore) -> Json:
        return {name: self.item.write(item, arrays) for name, item in value.items()}

    def read(self, node: Json, arrays: ArrayStore) -> dict[str, Any]:
        return {name: self.item.read(item, arrays) for name, item in _checked(node, dict).items()}


@dataclass(frozen=True)
class Lazy:
    """A value that a fitted model works out when it is first wanted. The file just holds the value."""

    item: Codec

    def write(self, value: Deferred[Any], arrays: ArrayStore) -> Json:
        return self.item.write(value.value, arrays)

    def read(self, node: Json, arrays: ArrayStore) -> Deferred[Any]:
        return known(self.item.read(node, arrays))


class Struct:
    """A JSON object with fixed fields, given as `name_in_file=codec` or `name_in_file=(attribute, codec)`.

    Reading calls `build` with the attributes. Without a `build`, the struct is one section's view of an
    object: an attribute may be a dotted path or a function, and reading gives the fields by the file's names.
    """

    def __init__(self, name: str, build: Any = None, /, **fields: Codec | tuple[Any, Codec]) -> None:
        self.name, self.build = name, build
        self.fields = {key: one if isinstance(one, tuple) else (key, one) for key, one in fields.items()}

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        return {
            key: codec.write((source if callable(source) else attrgetter(source))(value), arrays)
            for key, (source, codec) in self.fields.items()
        }

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        if _checked(node, dict).keys() != self.fields.keys():
            raise ValueError(f"{self.name} has the fields {list(node)}, not {list(self.fields)}")
        values = {key: codec.read(node[key], arrays) for key, (_, codec) in self.fields.items()}
        if self.build is None:
            return SimpleNamespace(**values)
        return self.build(**{self.fields[key][0]: value for key, value in values.items()})


class OneOf:
    """One of several structs, whose name is written in the field `tag`."""

    def __init__(self, tag: str, *options: Struct) -> None:
        self.tag, self.options = tag, {option.name: option for option in options}

    def write(self, value: Any, arrays: ArrayStore) -> Json:
        (option,) = (option for option in self.options.values() if type(value) is option.build)
        return {self.tag: option.name} | option.write(value, arrays)

    def read(self, node: Json, arrays: ArrayStore) -> Any:
        fields = dict(_checked(node, dict))
        return self.options[fields.pop(self.tag)].read(fields, arrays)
