"""Real files, checked against values read by other means."""

import csv
import json
import shlex
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from shared_data import shared

from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.table import open_table


def saved(name, separator=",", **options):
    path = shared(f"as-saved/{name}")
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    rows = map(shlex.split, lines) if separator is None else csv.reader(lines, delimiter=separator)
    return open_table(path, ReadOptions(**options)).read(), list(rows)


def numbers(cells, missing=None):
    return tuple(None if cell == missing else float(cell.replace(",", ".")) for cell in cells)


def test_advertising():
    frame, (header, *rows) = saved("Advertising.csv")
    assert (frame.columns, frame.rows()) == (header[1:], [numbers(row[1:]) for row in rows])


def test_synchronous_machine():
    frame, (header, *rows) = saved("synchronous_machine.csv", ";")
    assert (frame.columns, frame.rows()) == (header, [numbers(row) for row in rows])


def test_global_temperatures():
    frame, (_, header, *rows) = saved("GLB.Ts+dSST.csv")
    assert (frame.columns, frame.rows()) == (header, [numbers(row, "***") for row in rows])


def test_auto():
    frame, (header, *rows) = saved("Auto.data", None)
    assert (frame.columns, frame.rows()) == (
        header,
        [(*numbers(row[:8], "?"), row[8].strip()) for row in rows],
    )


def test_air_quality():
    frame, (header, *rows) = saved("AirQualityUCI.csv", na=("-200",))
    expected = []
    for day, clock, *cells in filter(any, rows):
        moment = datetime.strptime(f"{day} {clock}", "%d-%m-%Y %H:%M:%S")
        values = (None if value == -200 else value for value in numbers(cells[:13]))
        expected.append((moment.date(), moment.time(), *values))
    assert (frame.columns, frame.rows()) == (header[:15], expected)


@pytest.mark.parametrize("suffix", [".csv", ".gz"])
def test_clean_tables(suffix):
    entries = json.loads(shared("manifest.json").read_text())["tables"]
    for path in (shared(entry["file"]) for entry in entries if entry["file"].endswith(suffix)):
        frame = open_table(path).read()
        cells = pl.read_csv(path, infer_schema=False, null_values=["NA", "?"])
        cells = cells.select(pl.all().str.strip_chars())
        truths = [name for name, dtype in frame.schema.items() if dtype == pl.Boolean]
        cells = cells.with_columns(pl.col(truths) == "TRUE", pl.col("^dteday$").str.to_date())
        assert_frame_equal(frame, cells.cast(frame.schema), check_exact=True)
        for text in frame.select(pl.col(pl.String)):
            assert text.cast(pl.Float64, strict=False).count() == 0


def test_flights():
    path = shared("tables/flights.parquet")
    expected = pl.read_parquet(path).with_columns(pl.col("time_hour").str.to_datetime("%Y-%m-%dT%H:%M:%SZ"))
    assert_frame_equal(open_table(path).read(), expected)
