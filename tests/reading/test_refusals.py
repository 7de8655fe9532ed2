"""What cannot be read for certain is refused in one line that names the remedy."""

import gzip
import io
import random
from datetime import date

import polars as pl
import pytest
import xlsxwriter

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.table import open_table

REFUSED = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header only": ("x,y\n", "no rows"),
    "no header": ("5.1,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n", "no header row"),
    "short row": ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "line 3 .* 2 cells where the header has 3"),
    "long row": ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 .* 3 cells"),
    "open quote": ('x,y\n1,a\n2,"b\n3,c\n', "line 3 .* quote"),
    "junk": (random.Random(0).randbytes(2000), "not utf-8 text"),
    "cut gzip": (gzip.compress(b"x,y\n" + b"1,2\n" * 5000)[:-20], "cannot be read"),
    "cut parquet": (b"PAR1\x15\x00\x15", "cannot be read"),
    "cut workbook": (b"PK\x03\x04\x14\x00", "cannot be read"),
    "cp1252": ("x,y\né,1\n".encode("cp1252"), "--encoding"),
    "late cp1252": (("x,y\n" + "a,1\n" * 9000 + "é,1\n").encode("cp1252"), "--encoding"),
    "utf-16": ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
    "thousands or decimals": ("x;y\n1.200;1\n3.400;2\n", "'x'.*'1.200'.*--decimal"),
    "both marks": ("x;y\n1.5;1\n2,5;2\n", "'x' mixes decimal"),
    "day or month": ("x,y\n01/02/2024,1\n", "'x'.*--date-order"),
    "both orders": ("x,y\n13/02/2024,1\n02/13/2024,1\n", "'x'.*one order"),
    "impossible date": ("x,y\n" + "2024-01-01,1\n" * 9 + "2024-02-30,1\n", "'x'.*'2024-02-30'"),
    "stray text": ("x,y\n1,1\n2,2\nabout 3,3\n", "'x'.*'about 3'.*--na.*--category x"),
    "stray text first": ("x,y\nlost,1\n2,2\n3,3\n4,4\n", "'x'.*'lost'"),
    "late stray text": ("x,y\n" + "1,2\n" * 60_000 + "lost,2\n", "'x'.*'lost'"),
    "two currencies": ("x,y\n$1,1\n€2,2\n", "'x' mixes"),
    "some percent": ("x,y\n5%,1\n0.2,2\n", "'x' mixes"),
    "late unnamed value": ("x,y,\n" + "1,2,\n" * 300 + "1,2,3\n", "line 302 .* without a name"),
    "endless line": ("x" * 10_000_001, "limit"),
    "too wide": ("x," * 100_001 + "\n", "limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusal(table_of, case):
    content, message = REFUSED[case]
    with pytest.raises(RidgekitError, match=message) as caught:
        table_of(content).read()
    assert "\n" not in str(caught.value)


def test_the_named_option_settles_it(table_of):
    def first(case, **options):
        return table_of(REFUSED[case][0], **options).read()["x"][0]

    assert first("thousands or decimals", decimal=",") == 1200
    assert first("thousands or decimals", decimal=".") == 1.2
    assert first("day or month", date_order="dmy") == date(2024, 2, 1)
    assert first("day or month", date_order="mdy") == date(2024, 1, 2)
    assert first("stray text", na=("about 3",)) == 1
    assert first("stray text", text=("X",)) == "1"


def test_a_column_that_is_not_asked_for_causes_no_refusal(table_of):
    assert table_of(REFUSED["stray text"][0]).read(["y"]).columns == ["y"]


def test_line_numbers_hold_across_blocks(table_of, small_blocks):
    with pytest.raises(RidgekitError, match="line 1,604 "):
        table_of("Title\nx,y\n" + '1,"a\nb"\n' * 300 + "\n" + "1,c\n" * 1000 + "1\n").read()


@pytest.mark.parametrize(("name", "message"), [("no.csv", "no file"), ("*.csv", "no file"), ("", "folder")])
def test_paths(tmp_path, name, message):
    with pytest.raises(RidgekitError, match=message):
        open_table(tmp_path / name)


@pytest.mark.parametrize(
    "option", [{"encoding": "nope"}, {"encoding": "hex"}, {"decimal": ";"}, {"date_order": "x"}]
)
def test_options(option):
    with pytest.raises(RidgekitError):
        ReadOptions(**option)


def test_unknown_names(table_of):
    with pytest.raises(RidgekitError, match="did you mean 'price'"):
        table_of("price,y\n1,2\n").find("prise")
    buffer = io.BytesIO()
    pl.DataFrame({"x": [1]}).write_excel(buffer, worksheet="Data")
    with pytest.raises(RidgekitError, match="no sheet 'Date'"):
        table_of(buffer.getvalue(), sheet="Date")


def test_a_sheet_with_a_cell_in_its_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD20000", 1)
    with pytest.raises(TooLargeError):
        open_table(tmp_path / "far.xlsx")
