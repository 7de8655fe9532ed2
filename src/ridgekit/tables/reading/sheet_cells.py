"""A sheet's cells have types of their own, which must survive the rules for text."""

from typing import Any

import polars as pl

from ridgekit.tables.reading import spellings as spelt

DAY = 86_400
# A date in a sheet's first year is a duration in disguise.
LONGEST_DURATION = 366 * DAY


def sheet_cells(book: Any, name: str) -> pl.DataFrame:
    """For each column, a struct of every cell's `text`, and its `number` or `seconds` if it is not text."""
    texts, numbers, truths, spans = (
        book.load_sheet(name, header_row=None, dtypes=dtype).to_polars()
        for dtype in ("string", "float", "boolean", "duration")
    )
    columns = []
    for text, number, truth, span in zip(texts, numbers, truths, spans):
        # fastexcel parses text as a float, but not as a boolean. In text it rounds to nine decimals.
        number = number.set(truth.is_null() | text.is_in(["true", "false"]).fill_null(False), None)
        is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        shown = text.str.strip_prefix("1899-12-31 ").str.strip_suffix(" 00:00:00")
        fields = {
            "text": number.cast(pl.String).zip_with(is_rounded, shown.zip_with(span.is_not_null(), text)),
            "number": number,
            "seconds": span.dt.total_milliseconds() / 1000,
        }
        columns.append(pl.DataFrame(fields).to_struct(text.name))
    return pl.DataFrame(columns)


def typed_cells(column: pl.Series, decimal: str | None) -> pl.Series:
    """Numbers or times if the column holds nothing else. If not, text whose numbers read in only one way."""
    text, number, seconds = column.struct.unnest()
    if seconds.count() and (seconds.abs() <= LONGEST_DURATION).all():
        if not ((seconds >= 0) & (seconds < DAY)).all():
            number = number.fill_null(seconds)
            text = seconds.cast(pl.String).fill_null(text)
        elif seconds.count() == text.count():
            return (seconds * 1e9).round().cast(pl.Int64).cast(pl.Time)
    if not number.count():
        return text
    if number.count() == text.count():
        return number.cast(pl.Int64) if ((number % 1 == 0) & (number.abs() <= 2**53)).all() else number
    typed = text.filter(number.is_null()).str.strip_chars().drop_nulls()
    point, comma = (typed.str.contains(spelt.whole(spelt.NUMBER[mark])) for mark in ".,")
    words = ~(point | comma | typed.str.to_lowercase().is_in(spelt.MISSING_AMONG_VALUES))
    if words.sum() > text.count() / 2:
        return text
    # A fourth decimal shows that 1.125 is no thousand, and the mark is that of the numbers typed as text.
    mark = decimal or ("," if (comma & ~point).any() else ".")
    plain = text.str.replace("^-?[0-9]{1,3}[.][0-9]{3}$", "${0}0").str.replace(".", mark, literal=True)
    return plain.zip_with(number.is_not_null(), text)
