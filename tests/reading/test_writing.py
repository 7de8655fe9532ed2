import csv
import io
import zipfile
from datetime import date, datetime

import fastexcel
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tables import writing
from ridgekit.tables.reading.table import open_table
from ridgekit.tables.writing import write_table

FRAME = pl.DataFrame(
    {
        "x": [0.1, -2.5e-12, None],
        "*": ["007", "a,\tb", None],
        "day": [date(2024, 1, 31)] * 3,
        "at": [datetime(2024, 1, 31, 8, 30)] * 3,
        "ok": [True, False, None],
    }
)


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_round_trip(tmp_path, name):
    write_table(FRAME.iter_slices(2), tmp_path / name)
    assert_frame_equal(open_table(tmp_path / name).read(), FRAME)


def test_formulas_are_neutralised_and_numbers_are_not(capsys):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    harmless = ["-1", "-1,5", "-.18", "-1e-5", "-$1,200.50", "-5%", "+3", "-", "a=b"]
    frame = pl.DataFrame({"=name": formulas + harmless, "-1": -1.5})
    write_table([frame.with_columns(kind=pl.col("=name").cast(pl.Categorical))], None)
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=name", "-1", "kind"]
    assert rows == [[cell, "-1.5", cell] for cell in ["'" + cell for cell in formulas] + harmless]


def test_a_sheet_gets_numbers_as_numbers_and_text_as_text(tmp_path):
    path = tmp_path / "out.xlsx"
    cells = {
        "size": ["-1,5", "NA"],
        "zip": ["007", "12"],
        "id": ["1234567890123456", "1"],
        "=f": ["=1+1", "{=A1}"],
    }
    write_table([pl.DataFrame(cells)], path)
    sheet = fastexcel.read_excel(path).load_sheet(0).to_polars()
    assert sheet.to_dict(as_series=False) == cells | {"size": [-1.5, None]}
    assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def failing():
    yield FRAME
    raise RidgekitError("stopped")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failure_leaves_the_previous_file(tmp_path, name):
    (tmp_path / name).write_text("before")
    with pytest.raises(RidgekitError, match="stopped"):
        write_table(failing(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_an_unknown_extension_is_refused_before_any_work(tmp_path):
    batches = failing()
    with pytest.raises(RidgekitError, match=r"\.parquet"):
        write_table(batches, tmp_path / "out.json")
    assert next(batches) is FRAME


def test_too_many_rows_for_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "SHEET_ROWS", 3)
    with pytest.raises(TooLargeError):
        write_table([FRAME], tmp_path / "out.xlsx")
