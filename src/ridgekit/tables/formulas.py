"""Cells that a spreadsheet would run."""

from collections.abc import Collection

import polars as pl

from ridgekit.tables.reading.spellings import INFINITY, NUMBER, whole


def is_formula(text: pl.Expr) -> pl.Expr:
    is_harmless = text.str.strip_chars(" ").str.contains(
        whole("|".join([*NUMBER.values(), INFINITY, "[-+]+"]))
    )
    return text.str.contains(r"^(?:\s*[-=+@]|[\t\r])") & ~is_harmless


def defused(text: pl.Expr) -> pl.Expr:
    """A leading apostrophe makes a spreadsheet show a cell where it would have run it."""
    return pl.when(is_formula(text)).then("'" + text).otherwise(text)


def not_all_numbers(frame: pl.DataFrame, numbers: Collection[int]) -> list[str]:
    """The text columns that need a closer look. Parsing a number is much faster than matching it.

    The columns are named by their places, and those among `numbers` are known to be harmless.
    """
    names = [
        str(place) for place, dtype in enumerate(frame.dtypes) if place not in numbers and dtype == pl.String
    ]
    if not names:
        return []
    text = pl.col(names)
    doubtful = frame[names].select(
        (text.is_not_null() & text.cast(pl.Float64, strict=False).fill_nan(None).is_null()).any()
    )
    return [column.name for column in doubtful if column.item()]


def holds_formula(frame: pl.DataFrame, numbers: Collection[int]) -> bool:
    names = not_all_numbers(frame, numbers)
    return bool(names) and any(frame[names].select(is_formula(pl.all()).any()).row(0))
