"""Parsing the cells that are shaped like a date or a time."""

from collections.abc import Callable

import polars as pl

from ridgekit.tables.reading.spellings import CLOCK


def parse_moments(cells: pl.Series) -> pl.DataFrame:
    """Of cells that match `MOMENT`: the date as `dmy`, `mdy` and `ymd`, the `time` and the `offset` from UTC.

    Each is null where it is absent or impossible; `has_day` and `has_clock` tell the two apart.
    """
    days = cells.str.replace(f"T?{CLOCK}.*", "")
    clocks = cells.str.strip_prefix(days)
    return _once_per_value(days, _parse_days).hstack(_once_per_value(clocks, _parse_clocks))


def _once_per_value(texts: pl.Series, parse: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """A million timestamps hold few distinct days and clock times."""
    frame = texts.to_frame("text")
    distinct = frame.unique()
    return frame.join(distinct.hstack(parse(distinct)), "text", "left", maintain_order="left").drop("text")


def _parse_days(frame: pl.DataFrame) -> pl.DataFrame:
    # First to three words with single spaces and a short month name. A month alone means its first day.
    words = frame["text"].str.replace("([0-9])(?:st|nd|rd|th)", "$1")
    words = (
        words.str.replace("([a-zA-Z]{3})[a-zA-Z]*", " $1 ").str.replace_all("[-/., ]+", " ").str.strip_chars()
    )
    words = words.str.replace("^([0-9]{4} [0-9]+)$", "$1 1").str.replace("^([^ ]+) ([0-9]{4})$", "$2 $1 1")
    text = pl.col("text")
    short_year = pl.when(text.str.contains("^[0-9]{2} [^ ]+ [0-9]{1,2}$")).then(text)
    return words.to_frame().select(
        dmy=_date("%d %m"),
        mdy=_date("%m %d"),
        ymd=pl.when(text.str.contains("^[0-9]{4} "))
        .then(_date("%d %m"))
        .otherwise(
            pl.coalesce(short_year.str.to_date(form, strict=False) for form in ("%y %m %d", "%y %b %d"))
        ),
        has_day=text != "",
    )


def _date(day_and_month: str) -> pl.Expr:
    # %Y would take the 24 of 1/2/24 for the year 24, so each group of forms sees only its own cells.
    groups = {
        "^[0-9]{4} ": ["%Y %m %d", "%Y %b %d"],
        " [0-9]{4}$": [f"{day_and_month} %Y", "%d %b %Y", "%b %d %Y"],
        "^[^ ]{1,3} [^ ]+ [0-9]{2}$": [f"{day_and_month} %y", "%d %b %y", "%b %d %y"],
    }
    words = pl.col("text")
    return pl.coalesce(
        pl.when(words.str.contains(shape)).then(words).str.to_date(form, strict=False)
        for shape, forms in groups.items()
        for form in forms
    )


def _parse_clocks(frame: pl.DataFrame) -> pl.DataFrame:
    text, clock, zone = pl.col("text"), pl.col("clock"), pl.col("zone")
    plain = text.str.extract(f"({CLOCK})").str.replace_many([" ", ","], ["", "."]).str.to_uppercase()
    hours_and_minutes = text.str.extract("([+-][0-9:]+)$").str.replace(":", "").str.pad_end(5, "0")
    frame = frame.select(
        clock=plain.str.replace("^([0-9]+:[0-9]+)([AP]M)?$", "${1}:00${2}"),
        zone=hours_and_minutes.cast(pl.Int64, strict=False).fill_null(0),
    )
    return frame.select(
        time=pl.coalesce(clock.str.to_time(form, strict=False) for form in ("%H:%M:%S%.f", "%I:%M:%S%.f%p")),
        offset=pl.duration(minutes=zone.sign() * (zone.abs() // 100 * 60 + zone.abs() % 100)),
        has_clock=clock.is_not_null(),
    )
