"""Cells that could be taken for something else: units, styles of a fitted file, sheets and stored types."""

import io
import json
import zipfile
from datetime import date, datetime

import fastexcel
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.table import open_table
from ridgekit.tables.writing import write_table


def column(*cells):
    return "x,y\n" + "".join(f'"{cell}",1\n' for cell in cells)


def formats_of(table, columns=None):
    table.read(columns)
    return table.formats


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["51,000 mi.", "900 mi", "n/a"], [51_000, 900, None]),
        (["998 CC", "1200cc", "null CC", "0"], [998, 1200, None, 0]),
        (["1 year", "2 years"], [1, 2]),
        (["1,5 m²", "20 m²"], [1.5, 20]),
        (["70m2", "85 m2"], [70, 85]),
        (["-3°C", "4.5 °C"], [-3, 4.5]),
        (["1.5L", "2L"], [1.5, 2]),
        (["$12/hr", "$9.50/hr"], [12, 9.5]),
        (["900 sq ft", "1,100 sq. ft."], [900, 1100]),
    ],
)
def test_numbers_in_one_unit(table_of, cells, numbers):
    assert table_of(column(*cells)).read()["x"].to_list() == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["3A", "4A", "12A"],
        ["2WD", "4WD"],
        ["4th", "5th"],
        ["007 bay", "012 bay"],
        ["5 kg", "500 g"],
        ["5 mW", "5 MW"],
        ["5 kg", "7 kg", "3"],
        ["5 kg", "7 kg", "heavy"],
        ["1-5 years", "6-9 years"],
        ["12 Main Street", "4 High Road"],
    ],
)
def test_codes_and_mixed_units_stay_text(table_of, cells):
    assert table_of(column(*cells)).read()["x"].to_list() == cells


def test_a_second_unit_in_a_late_block_is_seen(table_of, small_blocks):
    table = table_of(column(*(f"{k} kg" for k in range(900)), "5 lb"))
    assert next(table.batches())["x"].dtype == pl.String
    assert "mixes units" in table.notices[0]


def test_a_new_file_must_keep_the_unit(table_of):
    kilos, dollars = (formats_of(table_of(column(*cells))) for cells in (["5 kg", "7 kg"], ["$5", "$7"]))
    assert table_of(column("2.5kg", "3", "1e2"), formats=kilos).read()["x"].to_list() == [2.5, 3, 100]
    assert table_of(column("5 USD"), formats=dollars).read()["x"].item() == 5
    for cell, formats in [("5 lb", kilos), ("5 €", dollars), ("5 kg", dollars)]:
        with pytest.raises(RidgekitError, match="column 'x'"):
            table_of(column(cell), formats=formats).read()


@pytest.mark.parametrize("separator", ";,")
@pytest.mark.parametrize("options", [{"decimal": ","}, {}])
def test_the_fitted_decimal_mark_outranks_other_columns(table_of, separator, options):
    rows = [f"{1 + k % 9}.{k:03}{separator}1.{k % 3}\n" for k in range(60)]
    fitted = f"area{separator}version\n" + "".join(rows) + ("" if options else f'"2.000,5"{separator}1\n')
    formats = formats_of(table_of(fitted, **options), ["area"])
    for count in (1, 60):
        table = table_of(f"area{separator}version\n" + "".join(rows[-count:]), formats=formats)
        assert table.read(["area"])["area"][-1] == 6059


def test_a_file_in_another_style_is_read_in_its_own(table_of):
    formats = formats_of(table_of("a;b\n1.5;2.5\n"))
    assert table_of("a;b\n1.200;2,5\n", formats=formats).read().row(0) == (1200, 2.5)


def test_the_fitted_date_order_outranks_other_columns(table_of):
    text = "day,other\n01/02/2024,01/31/2024\n"
    formats = formats_of(table_of(text, date_order="dmy"), ["day"])
    assert table_of(text, formats=formats).read(["day"]).item() == date(2024, 2, 1)


def test_short_years(table_of):
    days = [date(2023, 1, 1), date(2023, 11, 25)]
    assert table_of(column("23/1/1", "23/11/25"), date_order="ymd").read()["x"].to_list() == days
    iso = formats_of(table_of(column(*days)))
    with pytest.raises(RidgekitError, match="--date-order"):
        table_of(column("24-01-15"), formats=iso).read()
    assert table_of(column("24-01-15"), formats=iso, date_order="ymd").read()["x"][0] == date(2024, 1, 15)
    resaved = table_of(column("13/01/24", "14/01/24", "15/01/24"), formats=iso)
    assert resaved.read()["x"][0] == date(2024, 1, 13)


def test_midnights_keep_their_offset(table_of):
    assert table_of(column("2024-01-02T00:00+02:00")).read()["x"][0] == datetime(2024, 1, 1, 22)


def test_long_cells_and_long_identifiers(table_of):
    assert table_of(column("a" * 200_000, "b")).read()["x"][0] == "a" * 200_000
    ids = [-(2**62) - 1, -(2**62) - 2]
    assert table_of(column(*ids)).read()["x"].to_list() == ids
    for dtype in (pl.UInt64, pl.Decimal(30, 0)):
        pl.DataFrame({"x": pl.Series([2**63, 2**63 + 1]).cast(dtype)}).write_parquet(buffer := io.BytesIO())
        assert table_of(buffer.getvalue()).read()["x"].n_unique() == 2


def test_formats_and_notices_quote_no_cell(table_of):
    rows = "0077,Secret,1\n0077,secret,secret a\n12,b,secret b\n"
    table = table_of(f"code,word,mixed\n{rows}Note: secret\n")
    said = json.dumps([formats_of(table), table.notices]).lower()
    assert len(table.notices) == 4 and "secret" not in said and "0077" not in said


def workbook(columns, form=None):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for place, (name, cells) in enumerate((columns | {"y": range(len(columns["x"]))}).items()):
            sheet.write(0, place, name)
            sheet.write_column(
                1, place, cells, book.add_format({"num_format": form}) if form and not place else None
            )
        sheet.write_blank(1_000_000, 1000, None, book.add_format({"bold": True}))
    return buffer.getvalue()


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([1.125, 2.375], [1.125, 2.375]),
        ([1.125, "n/a", 1e-12], [1.125, None, 1e-12]),
        ([1.125, "2,5", 3.5], [1.125, 2.5, 3.5]),
        (["1.200", "3.400"], [1200, 3400]),
    ],
)
def test_number_cells_are_never_guessed_at(table_of, cells, numbers, options):
    table = table_of(workbook({"x": cells, "typed": ["0,5"] * len(cells)}), **options)
    assert table.read()["x"].to_list() == numbers


def test_durations_in_a_sheet_are_seconds(table_of):
    fitted = table_of(workbook({"x": [0.25, 2.5, 70]}, "[h]:mm"))
    assert fitted.read()["x"].to_list() == [21_600, 216_000, 70 * 86_400]
    assert table_of(workbook({"x": [0.5]}, "[h]:mm"), formats=fitted.formats).read()["x"][0] == 43_200


def test_a_workbook_with_a_changed_digit_is_refused(table_of):
    packed, plain = zipfile.ZipFile(io.BytesIO(workbook({"x": [12_345, 2]}))), io.BytesIO()
    with packed, zipfile.ZipFile(plain, "w") as archive:
        for name in packed.namelist():
            archive.writestr(name, packed.read(name))
    with pytest.raises(RidgekitError, match="cannot be read"):
        table_of(plain.getvalue().replace(b"12345", b"12346"))


def test_a_written_sheet_reads_numbers_as_the_model_did(table_of, tmp_path):
    text = "area;kind;part;mass;note\n1.200;1;2E4;5 kg;<r>a</r>\n3.400;2;1E3;6 kg;b\n"
    source = table_of(text, formats=formats_of(table_of(text, decimal=",", text=("kind",)), ["area", "kind"]))
    cells, _ = next(source.batches_with_cells(["area", "kind"]))
    write_table([cells.with_columns(prediction=pl.lit("1.10"))], tmp_path / "out.xlsx", source)
    written = fastexcel.read_excel(tmp_path / "out.xlsx").load_sheet(0).to_polars()
    assert written.row(0) == (1200, "1", "2E4", "5 kg", "<r>a</r>", "1.10")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_escapes_spelt_out(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    write_table([pl.DataFrame({"a\x9b": ["é\x1b[2J"]})], None)
    assert capsys.readouterr().out == ("a\\x9b\né\\x1b[2J\n" if is_terminal else "a\x9b\né\x1b[2J\n")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("names", [[None, None], ["shop", None], ["shop", "day"]])
def test_a_stored_index_is_left_out_but_can_be_named(tmp_path, suffix, names):
    frame = pd.DataFrame({"x": [1, 2]}, pd.MultiIndex.from_arrays([[5, 3], [7, 9]], names=names))
    (frame.to_parquet if suffix == "parquet" else frame.to_feather)(path := tmp_path / f"t.{suffix}")
    assert open_table(path).names == ["x"]
    assert open_table(path).read([names[0] or ""]).to_series().to_list() == [5, 3]
    assert len(open_table(path).notices) == any(names)


def test_parquet_written_by_dask_raises_no_notice(tmp_path):
    pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"x": [1, 2]}), 2).to_parquet(tmp_path)
    table = open_table(tmp_path)
    assert (table.names, table.notices) == (["x"], [])


def test_only_folders_below_the_given_one_are_columns(tmp_path):
    folder = tmp_path / "x=9" / "table"
    for kind, year in [("1", 2023), ("2", 2024), ("3%2FA", "__HIVE_DEFAULT_PARTITION__")]:
        (inner := folder / f"kind={kind}" / f"year={year}").mkdir(parents=True)
        pl.DataFrame({"x": [1]}).write_parquet(inner / "0.parquet")
    assert open_table(folder).read().rows() == [(1, "1", 2023), (1, "2", 2024), (1, "3/A", None)]


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-TUE", "D", "h", "min"])
def test_periods_are_their_first_moments(table_of, frequency):
    periods = pd.period_range("1969-12-30", periods=15, freq=frequency)
    read = table_of(pd.DataFrame({"x": periods}).to_parquet()).read()["x"]
    assert read.cast(pl.Datetime).to_list() == periods.to_timestamp().tolist()


def test_a_zone_that_is_an_offset(table_of):
    frame = pd.DataFrame({"x": pd.to_datetime(["2024-01-01 10:00+05:30"])})
    assert pa.Table.from_pandas(frame).schema[0].type.tz == "+05:30"
    assert table_of(frame.to_parquet()).read().item() == datetime(2024, 1, 1, 4, 30)
