"""Applying a column's format to its cells."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from ridgekit.tables.reading import spellings as spelt
from ridgekit.tables.reading.dates import parse_moments

DTYPES: dict[str, pl.DataType] = {
    "number": pl.Float64(),
    "integer": pl.Int64(),
    "boolean": pl.Boolean(),
    "category": pl.String(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "time": pl.Time(),
}
NUMERIC = ("number", "integer")
FAMILY = {"integer": "number", "datetime": "date"}
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


@dataclass
class Format:
    """How one column of this table is written. Its tally has shown that every cell fits it."""

    type: str
    missing: set[str] = field(default_factory=set)
    decimal: str | None = None  # None where a cast is enough
    percent: bool = False
    has_unit: bool = False
    date_order: str = "dmy"
    respellings: dict[str, str] = field(default_factory=dict)
    sentinels: list[float] = field(default_factory=list)  # numbers that stand for missing

    def level(self, cell: str) -> str | None:
        """One cell of a category."""
        cell = cell.strip()
        return None if cell in self.missing else self.respellings.get(cell, cell)


def sentinels(na: tuple[str, ...]) -> list[float]:
    """The numbers among the `--na` texts, so that -200 also covers -200.0."""
    numbers = []
    for text in na:
        with suppress(ValueError):
            numbers.append(float(text.replace(",", ".")))
    return numbers


def convert(block: pl.DataFrame, formats: Mapping[str, Format]) -> pl.DataFrame:
    changes = []
    for key, dtype in block.schema.items():
        form = formats[key]
        if dtype == pl.String and form.type in ("date", "datetime", "time"):
            changes.append(pl.lit(_moments(block.select(_text(pl.col(key), form)).to_series(), form)))
        elif dtype == pl.String:
            changes.append(_parsed(_text(pl.col(key), form), form).alias(key))
        elif dtype != DTYPES[form.type] and not (form.type == "number" and _is_long_whole(dtype)):
            changes.append(_cast(pl.col(key), dtype, form))
    block = block.with_columns(changes) if changes else block
    # A sum finds the few columns that hold a NaN in less time than it takes to copy them all.
    for column in block.get_columns():
        gaps = formats[column.name].sentinels
        if column.dtype == pl.Float64 and (total := column.sum()) != total:
            gaps = [*gaps, float("nan")]
        if gaps:
            values = pl.col(column.name)
            block = block.with_columns(pl.when(~values.cast(pl.Float64).is_in(gaps)).then(values))
    return block


def as_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Typed values as a CSV file would hold them. Writers turn 7 into 7.0 beside a gap, so that is undone."""
    if dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def _is_long_whole(dtype: pl.DataType) -> bool:
    """As floats, such identifiers would run together."""
    return dtype in (pl.UInt64, pl.Int128) or (isinstance(dtype, pl.Decimal) and not dtype.scale)


def _cast(values: pl.Expr, dtype: pl.DataType, form: Format) -> pl.Expr:
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        values = values.to_physical().cast(pl.Datetime(dtype.time_unit))
    if dtype == pl.Time:
        values = values.to_physical() / 1e9
    if isinstance(dtype, pl.Duration):
        values = values.dt.total_microseconds() / 1e6
    return values.cast(DTYPES[form.type])


def _text(cells: pl.Expr, form: Format) -> pl.Expr:
    text = spelt.trimmed(cells)
    return text.replace(sorted(form.missing), None) if form.missing else text


def _parsed(text: pl.Expr, form: Format) -> pl.Expr:
    if form.type == "category":
        return text.replace(form.respellings) if form.respellings else text
    if form.type == "boolean":
        return text.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)
    if form.has_unit:
        text = text.str.replace(spelt.QUANTITY, "$1")
    text = spelt.bare_number(text, form.decimal) if form.decimal else text
    if form.percent:
        # Moving the point in the text gives exactly the float of 0.123, which 12.3 / 100 does not.
        exact = (text + "e-2").cast(pl.Float64, strict=False)
        return pl.coalesce(exact, text.cast(pl.Float64, strict=False) / 100)
    return text.cast(DTYPES[form.type], strict=False)


def _moments(text: pl.Series, form: Format) -> pl.Series:
    date, time = pl.col(form.date_order), pl.col("time")
    instant = date.dt.combine(time.fill_null(pl.time(0)), "us") - pl.col("offset")
    chosen = {"date": date, "time": time, "datetime": instant}[form.type]
    return parse_moments(text).select(chosen.alias(text.name)).to_series()
