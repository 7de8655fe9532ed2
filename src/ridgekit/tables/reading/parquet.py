"""Parquet and Arrow files, with what pandas and partitioned folders add to them."""

import json
import os
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ridgekit.tables.reading.table_parts import FramePart, naming_damage

NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
ARROW_HEAD_BYTES = 1_000_000
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MICROSECONDS = {"D": 86_400 * 10**6, "h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}

# Without this, polars cannot open a file that has a zone such as +05:30. Only the instants are used.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def parquet_part(path: Path, label: str, folders: tuple[str, ...]) -> FramePart:
    """`folders` lie between the folder that was given and the file. Those like year=2024 become columns."""
    with naming_damage(label):
        # polars would take keys from the whole path, and type them by this file alone.
        frame = _in_plain_types(pl.scan_parquet(path, glob=False, hive_partitioning=False))
        keys = {
            unquote(key): unquote(value) for key, sign, value in (f.partition("=") for f in folders) if sign
        }
        frame = frame.with_columns(
            pl.lit(None if value == NULL_KEY else value, pl.String).alias(key)
            for key, value in keys.items()
            if key not in frame.collect_schema()
        )
        part = FramePart(frame, label, metadata=pl.read_parquet_metadata(path).get("pandas", "").encode())
    part.folder_keys = set(keys)
    return part


def arrow_part(path: Path, label: str, *, stream: bool) -> FramePart:
    with naming_damage(label), path.open("rb") as file:
        frame = pl.read_ipc_stream(path).lazy() if stream else pl.scan_ipc(path, glob=False)
        return FramePart(_in_plain_types(frame), label, metadata=file.read(ARROW_HEAD_BYTES))


def _in_plain_types(frame: pl.LazyFrame) -> pl.LazyFrame:
    changes = []
    for place, (name, dtype) in enumerate(frame.collect_schema().items()):
        values = pl.nth(place)
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
            changes.append(values.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")))
        elif isinstance(dtype, pl.BaseExtension):
            values = values.ext.storage()
            if dtype.ext_name() == "pandas.period":
                values = _period_starts(values, json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
            changes.append(values.alias(name))
    return frame.with_columns(changes) if changes else frame


def _period_starts(ordinals: pl.Expr, frequency: str) -> pl.Expr:
    """pandas numbers periods from 1970. A frequency such as Q-MAR says where years or weeks end."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if length := {"Y": 12, "A": 12, "Q": 3, "M": 1}.get(unit):
        months = ordinals * length + MONTHS.index(end or "DEC") - 11
        return pl.date(1970 + months // 12, months % 12 + 1, 1)
    if unit == "W":
        return (ordinals * 7 - 10 + DAYS.index(end or "SUN")).cast(pl.Date)
    return (ordinals * MICROSECONDS[unit]).cast(pl.Datetime("us")) if unit in MICROSECONDS else ordinals
