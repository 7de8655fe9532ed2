"""The columns of a pandas, polars or Arrow table as NumPy arrays."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from ridgekit.errors import RidgekitError, listed, unknown
from ridgekit.linalg.backend import Array, Floats, Indices, double
from ridgekit.tables.stored_index import index_columns

Kind = Literal["number", "date", "category"]

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
CLOCK = re.compile(r"\d\d:\d\d:\d\d(\.\d+)?")
# Beside these, polars would give a duration in microseconds, and it cannot convert 128-bit numbers.
PLAIN_TYPES = {"Float64", "Float32", "Int64", "Int32", "Int16", "Int8", "UInt32", "UInt16", "UInt8"}
TEXT_TYPES = {"StringDtype": "text", "CategoricalDtype": "categories"}
# A single cell of these types is its own label.
ONE_CELL_TYPES = {str, int, float, bool, np.int64, np.float64, np.bool_}
# Up to here, copying a pandas table's columns is quicker than asking it for a view.
COPIED_ROWS = 1000
TRUTH = {"true": 1.0, "false": 0.0, "": np.nan}


def is_frame(table: object) -> bool:
    return type(table) is not np.ndarray and (hasattr(table, "columns") or isinstance(table, Frame))


def numeric_matrix(table: Any, names: tuple[str, ...]) -> Array | None:
    """Those columns of a pandas or polars table, if they make a matrix of numbers as they stand.

    Wrapping the table in a `Frame` costs several times as much as a linear prediction of 10,000 rows.
    """
    if not hasattr(table, "to_numpy"):
        return None
    is_pandas = hasattr(table, "iloc")
    present = table.columns.tolist() if is_pandas else table.columns
    if tuple(present) != names:
        places = {name: place for place, name in enumerate(present)}
        if len(places) < len(present) or not all(name in places for name in names):
            return None
        table = table.take([places[name] for name in names], axis=1) if is_pandas else table[list(names)]
    if not is_pandas and not PLAIN_TYPES.issuperset(type(dtype).__name__ for dtype in table.dtypes):
        return None
    matrix = table.to_numpy()
    return matrix if matrix.dtype.char in "df" else double(matrix) if matrix.dtype.kind in "iu" else None


@dataclass(frozen=True)
class Labels:
    """A column as its distinct values and each row's place among them, −1 where it is missing."""

    codes: Indices
    values: list[Any]

    @cached_property
    def texts(self) -> list[str]:
        return [label_text(value) for value in self.values]

    def lookup(self, per_value: Sequence[Any], missing: Any) -> Array:
        return np.array([*per_value, missing])[self.codes]

    def renamed(self, values: Sequence[Any]) -> "Labels":
        """With other values in place of these. Equal ones merge, and None is missing."""
        places = {
            value: place for place, value in enumerate(v for v in dict.fromkeys(values) if v is not None)
        }
        return Labels(self.lookup([places.get(value, -1) for value in values], -1), list(places))

    def take(self, rows: Indices) -> "Labels":
        codes = self.codes[rows]
        occurs = np.bincount(codes + 1, minlength=len(self.values) + 1)[1:]
        return Labels(codes, self.values).renamed([v if n else None for v, n in zip(self.values, occurs)])

    def parsed(self, parse: Callable[[Any], float], what: str, expected: str) -> Floats:
        parsed = []
        for value in self.values:
            try:
                parsed.append(parse(value))
            except (TypeError, ValueError):
                raise RidgekitError(f"{what} holds {value!r} where {expected} is needed") from None
        values: Floats = self.lookup(parsed, np.nan)
        return values


@dataclass(frozen=True)
class Values:
    """A column of text, read as numbers or as the seconds of dates."""

    kind: Kind
    values: Floats

    def take(self, rows: Indices) -> "Values":
        return Values(self.kind, self.values[rows])


def loose_text(text: str) -> str:
    """What a level is matched by where its own spelling is unknown. True equals 1."""
    text = text.strip().casefold()
    return {"true": "1", "false": "0"}.get(text, text)


def label_text(value: object) -> str:
    """One spelling for a level, whether it arrives as 1, 1.0 or "1"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class Frame:
    """A table whose columns are asked for by name, in the form that the caller needs."""

    def __init__(self, table: Any) -> None:
        self._typed: dict[str, Labels | Values] = {}
        if isinstance(table, Frame):
            vars(self).update(vars(table))
            return
        # A pandas table is read from its arrays, as narwhals takes longer than the prediction of one row.
        self._native, self._pandas = table, hasattr(table, "iloc")
        keys = table.columns.tolist() if self._pandas else self._table.columns
        self._keys = dict(zip(map(str, keys), keys))
        if len(self._keys) < len(keys) or len(set(keys)) < len(keys):
            self._keys = _told_apart(keys)
        self._labels: dict[str, Labels] = {}
        self._arrays = dict(zip(self._keys, _column_arrays(table))) if self._pandas else {}
        metadata = None
        if self._pandas:
            self._plain = {name for name, array in self._arrays.items() if _is_plain(array, "fiu")}
        else:
            self._native, types = self._table.to_native(), zip(self._keys, self._table.schema.values())
            self._plain = {name for name, dtype in types if type(dtype).__name__ in PLAIN_TYPES}
            metadata = self._native.schema.metadata if self._table.implementation.is_pyarrow() else None
        self._index = index_columns(self._keys, (metadata or {}).get(b"pandas", b""))

    def __len__(self) -> int:
        return len(self._native if self._pandas else self._table)

    @cached_property
    def _table(self) -> Any:
        import narwhals as nw

        try:
            return nw.from_native(self._native, eager_only=True)
        except nw.exceptions.DuplicateError:
            raise _repeated(list(getattr(self._native, "column_names", self._native.columns))) from None

    @property
    def names(self) -> list[str]:
        """The columns, less a stored index, which can still be asked for."""
        return [name for name in self._keys if name not in self._index]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self._keys)

    @property
    def has_floats(self) -> bool:
        return any(self._column(name).dtype.is_float() for name in self._keys)

    @property
    def has_text_names(self) -> bool:
        return all(isinstance(key, str) for key in self._keys.values())

    def require(self, names: Sequence[str]) -> None:
        absent = [name for name in names if name not in self._keys]
        if len(absent) == 1:
            others = [name for name in self._keys if name not in set(names)]
            raise unknown("column", absent[0], others or self._keys)
        if absent:
            raise RidgekitError(f"the table lacks the columns {listed(absent)}")

    def take(self, rows: Indices) -> "Frame":
        typed = {name: column.take(rows) for name, column in self._typed.items()}
        return Frame(self._table[rows].to_native()).with_typed(typed)

    def with_typed(self, columns: Mapping[str, Labels | Values]) -> "Frame":
        """The table with these in place of its text columns."""
        frame = Frame(self)
        frame._typed = {**self._typed, **columns}
        return frame

    def holds_text(self, name: str, or_categories: bool = False) -> bool:
        """Whether there is such a column, with text in it that has not been typed."""
        if name in self._plain or name in self._typed or name not in self._keys:
            return False
        if stored := self._stored_as(name):
            return stored == "text" or or_categories
        import narwhals as nw

        dtype = (column := self._column(name)).dtype
        if dtype == nw.Object:
            return any(isinstance(value, str) for value in column.to_list())
        return dtype == nw.String or (or_categories and dtype in (nw.Categorical, nw.Enum))

    def kind(self, name: str) -> Kind:
        import narwhals as nw

        if (typed := self._typed.get(name)) is not None:
            return typed.kind if isinstance(typed, Values) else "category"
        if name in self._plain:
            return "number"
        dtype = self._column(name).dtype
        if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration):
            return "number"
        if dtype in (nw.Datetime, nw.Date):
            return "date"
        if dtype in (nw.Categorical, nw.Enum):
            return "category"
        if dtype.is_nested():
            raise _nested(name)
        values = self.labels(name).values
        if all(isinstance(value, Real | Decimal | np.bool_) for value in values):
            return "number"
        return "date" if all(_is_date(str(value)) for value in values) else "category"

    def numbers(self, names: Sequence[str]) -> Array:
        """A (rows, columns) array with NaN for missing values, a view of the table where that is possible."""
        if not names:
            return np.empty((len(self), 0))
        if not self._plain.issuperset(names):
            return np.array([self._number(name) for name in names]).T
        if self._pandas and len(self) <= COPIED_ROWS:
            matrix = np.array([self._arrays[name] for name in names]).T
        else:
            matrix = (self._native if self._pandas else self._table)[
                [self._keys[name] for name in names]
            ].to_numpy()
        return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float64)

    def seconds(self, name: str) -> Floats:
        """Dates as seconds since 1970, in UTC where they have a zone. Clock times count from midnight."""
        import narwhals as nw

        if isinstance(typed := self._typed.get(name), Values) and typed.kind == "date":
            return typed.values
        if _is_plain(array := self._arrays.get(name), "M"):
            since = np.asarray(array, "datetime64[us]") - np.datetime64(0, "us")
            return np.asarray(since / np.timedelta64(1, "s"))
        if not self._stored_as(name) and (column := self._column(name)).dtype in (nw.Datetime, nw.Date):
            stamps = (column.cast(nw.Datetime) if column.dtype == nw.Date else column).dt.timestamp("us")
            return np.asarray(stamps.cast(nw.Float64).to_numpy(), dtype=np.float64) / 1e6
        return self._parsed(name, _iso_seconds, "a date such as 2024-01-31")

    def times(self, name: str) -> Floats:
        """A column of dates or numbers, as numbers in the same order."""
        return self.seconds(name) if self.kind(name) == "date" else self.numbers([name])[:, 0]

    def labels(self, name: str) -> Labels:
        if isinstance(typed := self._typed.get(name), Labels):
            return typed
        if name not in self._labels:
            self._labels[name] = self._factorised(name)
        return self._labels[name]

    def _stored_as(self, name: str) -> str | None:
        """Of a pandas column whose type alone says that it holds text or categories."""
        return TEXT_TYPES.get(type(self._arrays[name].dtype).__name__) if self._pandas else None

    def _column(self, name: str) -> Any:
        import narwhals as nw

        column = self._table.get_column(self._keys[name])
        if self._pandas and column.to_native().dtype.name.startswith("period"):
            return nw.from_native(column.to_native().dt.to_timestamp(), series_only=True)
        return column

    def _factorised(self, name: str) -> Labels:
        if self._pandas:
            return self._pandas_labels(name)
        import narwhals as nw

        column = self._column(name)
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        if column.dtype.is_float():
            column = column.fill_nan(None)
        present = column.drop_nulls().unique(maintain_order=True)
        if not len(present):
            return Labels(np.full(len(column), -1), [])
        # Python's own dates and durations have no nanoseconds.
        exact = nw.Int64 if column.dtype in (nw.Datetime, nw.Duration) else None
        keys, old = (column.cast(exact), present.cast(exact)) if exact else (column, present)
        codes = keys.replace_strict(old.to_list(), range(len(present)), return_dtype=nw.Int64)
        return Labels(codes.fill_null(-1).to_numpy(), present.to_list())

    def _pandas_labels(self, name: str) -> Labels:
        array = self._arrays[name]
        if len(array) == 1 and type(cell := array[0]) in ONE_CELL_TYPES:
            value = cell.item() if isinstance(cell, np.generic) else cell
            return Labels(np.zeros(1, np.intp), [value]) if value == value else Labels(np.full(1, -1), [])
        try:
            codes, values = (array if self._stored_as(name) else self._native[self._keys[name]]).factorize()
        except TypeError:
            raise _nested(name) from None
        return Labels(codes, values.tolist())

    def _number(self, name: str) -> Floats:
        if isinstance(typed := self._typed.get(name), Values) and typed.kind == "number":
            return typed.values
        if _is_plain(array := self._arrays.get(name), "fiub"):
            return np.asarray(array, np.float64)
        import narwhals as nw

        column = self._column(name)
        if column.dtype == nw.Duration:
            return np.asarray(column.to_numpy() / np.timedelta64(1, "s"))
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return np.asarray(column.cast(nw.Float64).to_numpy(), dtype=np.float64)
        return self._parsed(name, _number_of, "a number")

    def _parsed(self, name: str, parse: Any, expected: str) -> Floats:
        return self.labels(name).parsed(parse, f"column {name!r}", expected)


def _column_arrays(table: Any) -> Iterable[Any]:
    """pandas' public way makes a Series of each column, which takes twenty times as long."""
    if hasattr(table, "_iter_column_arrays"):
        return list(table._iter_column_arrays())
    return [column.to_numpy() if _is_plain(column, "fiub") else column.array for _, column in table.items()]


def _is_plain(array: Any, kinds: str) -> bool:
    return isinstance(dtype := getattr(array, "dtype", None), np.dtype) and dtype.kind in kinds


def _repeated(names: list[Any]) -> RidgekitError:
    repeated = sorted({str(name) for name in names if names.count(name) > 1})
    return RidgekitError(f"more than one column is named {listed(repeated)}; rename them")


def _told_apart(keys: list[Any]) -> dict[str, Any]:
    """pandas lets the columns 1 and "1" stand side by side."""
    if len(set(keys)) < len(keys):
        raise _repeated(keys)
    texts = {key for key in keys if isinstance(key, str)}
    return {
        f"{key} ({type(key).__name__})" if key not in texts and str(key) in texts else str(key): key
        for key in keys
    }


def _nested(name: str) -> RidgekitError:
    return RidgekitError(f"column {name!r} holds lists or records; unpack it or leave it out")


def time_of(value: Any) -> float:
    return float(value) if isinstance(value, Real | Decimal) else _iso_seconds(value)


def _number_of(value: Any) -> float:
    return float(TRUTH.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _is_date(text: str) -> bool:
    return bool(ISO_DATE.fullmatch(text) or CLOCK.fullmatch(text))


def iso_moment(text: str) -> datetime:
    """In UTC unless it states an offset. A clock time falls on the first day of 1970."""
    moment = datetime.fromisoformat(f"1970-01-01 {text}" if CLOCK.fullmatch(text) else text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _iso_seconds(value: object) -> float:
    return iso_moment(str(value)).timestamp()
