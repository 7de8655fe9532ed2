"""Each way of saving a table gives the clean file's result."""

import gzip
import io
import sys
from datetime import date, datetime, time

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.table import open_table

CLEAN = pl.DataFrame(
    {
        "rate": [0.125, -0.5, None, 0.07],
        "price": [1200, 950, 1250000, -30],
        "town": ["New York", "Bath", "New York", None],
        "day": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 5), date(2024, 3, 4)],
    }
)
TEXT = CLEAN.write_csv()
HEADER, BODY = TEXT.split("\n", 1)


def written(separator=",", **columns):
    return CLEAN.with_columns(pl.Series(*column) for column in columns.items()).write_csv(separator=separator)


def dated(form):
    return written(day=[day.strftime(form) for day in CLEAN["day"]])


def as_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def with_notes(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        CLEAN.write_excel(book)
        book.worksheets()[0].write_column(6, 0, ["Source: Land Registry", "Prices are rounded."])


FORMS = {
    "clean": TEXT,
    "tabs": written("\t"),
    "bars": written("|"),
    "decimal commas": CLEAN.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": CLEAN.write_csv(decimal_comma=True),
    "aligned": written(" ").replace("\n ", "\n? ").replace("-30 ", "-30 ?").replace(" 1", " \t  1"),
    "gzip": gzip.compress(TEXT.encode()),
    "parquet": as_bytes(CLEAN.write_parquet),
    "parquet of text": as_bytes(CLEAN.cast(pl.String).write_parquet),
    "parquet with NaN": as_bytes(CLEAN.with_columns(pl.col("rate").fill_null(float("nan"))).write_parquet),
    "arrow": as_bytes(CLEAN.write_ipc),
    "arrow stream": as_bytes(CLEAN.write_ipc_stream),
    "xlsx": as_bytes(CLEAN.write_excel),
    "xlsx off the corner": as_bytes(lambda buffer: CLEAN.write_excel(buffer, position="C4")),
    "thousands commas": written(price=["1,200", "950", "1,250,000", "-30"]),
    "thousands points": written(
        ";", price=["1.200", "950", "1.250.000", "-30"], rate=["0,125", "-,5", "", "0,07"]
    ),
    "thousands spaces": written(price=["1\u00a0200", "950", "1 250 000", "−30"]),
    "thousands apostrophes": written(price=["1'200", "950", "1'250'000", "30-"]),
    "currency": written(price=["$1,200", "$ 950", "$1,250,000", "($30)"]),
    "currency after": written(price=["1200 €", "950 €", "1250000€", "-30 €"]),
    "percent": written(rate=["12.5%", "-50 %", "", "7%"]),
    "byte-order mark": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "sep line": "sep=;\n" + written(";"),
    "title": "Sales by town, 2024\n\n" + TEXT,
    "padded title": "Sales by town,,,\n,,,\n" + TEXT,
    "export details": "Exported,2024-05-01,,\nBy,Ann,,\nRows,4,,\n" + TEXT,
    "code fence": f"```csv\n{TEXT}```\n",
    "two header rows": "Money,,Place,\n" + TEXT,
    "lower header with a gap": "rate,Money,Place,\n,price,town,day\n" + BODY,
    "units row": f"{HEADER}\n(%),(USD),,\n{BODY}",
    "sparse units row": f"{HEADER}\n,$,,\n{BODY}",
    "total row": TEXT + "Total,1252120,,\n",
    "source line": TEXT + "\nSource: Land Registry, 2024\nPrices are rounded.\n",
    "padded notes": TEXT + "Total,1252120,,\n,,,\nNotes:,,,\n1 Rounded,,,\n",
    "row count": TEXT + "(4 rows)\n",
    "xlsx with notes": as_bytes(with_notes),
    "joined files": CLEAN[:2].write_csv() + "\ufeff" + CLEAN[2:].write_csv(),
    "row names": CLEAN.with_row_index("", offset=1).write_csv(quote_style="non_numeric"),
    "row names without a heading": HEADER + "\n" + CLEAN.with_row_index().write_csv(include_header=False),
    "empty rows": TEXT.replace("\n", "\n\n  \n,,,\n"),
    "trailing columns": TEXT.replace("\n", ",,\n"),
    "trailing separator in the header only": f"{HEADER},\n{BODY}",
    "trailing separator in the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "stray spaces": TEXT.replace(",", " , "),
    "spaces around quotes": CLEAN.write_csv(quote_style="always").replace(",", " , "),
    "letter case": written(town=["New York", "Bath", "NEW YORK", None]),
    **{
        f"missing as {gap}": written(
            rate=["0.125", "-0.5", gap, "0.07"], town=["New York", "Bath", "New York", gap]
        )
        for gap in ("NA", "n/a", "?", "***", "#N/A", "#DIV/0!", "NaN", " ")
    },
    **{
        f"dates as {form}": dated(form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"),
            *("%B %d, %Y", "%d%b%Y", "%Y-%m-%d 00:00:00"),
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(table_of, form):
    assert_frame_equal(table_of(FORMS[form]).read(), CLEAN, check_exact=True)
    assert_frame_equal(pl.concat(table_of(FORMS[form]).batches(rows=3)), CLEAN, check_exact=True)


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet"])
def test_standard_input(monkeypatch, form):
    content = FORMS[form]
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode() if form == "clean" else content))
    )
    table = open_table("-")
    assert_frame_equal(table.read(), CLEAN)
    assert_frame_equal(pl.concat(table.batches()), CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_named_encoding(table_of, encoding):
    assert table_of("é,y\nü,1\n".encode(encoding), encoding=encoding).read().to_dicts() == [
        {"é": "ü", "y": 1}
    ]


def test_sheets_keep_every_digit_and_their_text(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write_column(0, 0, ["note", "see the data"])
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["Measurements"])
        sheet.write_row(2, 0, ["tiny", "code", "at", "ok"])
        for row, cells in enumerate(
            [[1.23456789012e-12, "007", time(18), True], ["?", "010", time(0), False]]
        ):
            sheet.write_row(row + 3, 0, cells)
            sheet.write(row + 3, 2, cells[2], book.add_format({"num_format": "hh:mm"}))
    assert open_table(path, ReadOptions(sheet="data")).read().rows() == [
        (1.23456789012e-12, "007", time(18), True),
        (None, "010", time(0), False),
    ]
    assert "read sheet 'Data'; --sheet" in open_table(path).notices[-1]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Men,,Women,\nage,pay,age,pay\n1,2,3,4\n", ["Men age", "Men pay", "Women age", "Women pay"]),
        ("x,x,,x_2\n1,2,3,4\n", ["x", "x_3", "column_3", "x_2"]),
        ("^a$,*,x^\n1,2,3\n", ["^a$", "*", "x^"]),
        ("country,2019,2020\nPeru,1.5,2.5\nChad,3.5,4.5\n", ["country", "2019", "2020"]),
        ("octane,900,902\n85.3,0.1,0.2\n85.1,0.3,0.4\n", ["octane", "900", "902"]),
        ("0,1,2\n0.5,1.5,2.5\n0.7,0.1,0.2\n", ["0", "1", "2"]),
        ("Report\nname,town\nAnn,Bath\nBob,York\n", ["name", "town"]),
        ("Report,\nx,y\n1,2\n3,4\n", ["x", "y"]),
        ("# x y\n1 2\n3 4\n", ["x", "y"]),
        ("town\nNew York\nLos Angeles\nBath\n", ["town"]),
        ("length,mass\ncm,kg\n1,2\n3,4\n", ["length", "mass"]),
        ('"first\nline",y\n1,2\n', ["first\nline", "y"]),
        ("speed\n1,5\n2,5\n", ["speed"]),
        ("top speed\n1.5\n2.5\n", ["top speed"]),
        ("top speed\n1.5\n", ["top speed"]),
    ],
)
def test_column_names(table_of, text, names):
    assert table_of(text).read().columns == names


def test_finding_columns(table_of):
    table = table_of(FORMS["row names"])
    assert table.find(" PRICE ") == "price"
    assert table.find("") == ""
    assert table.names == CLEAN.columns
    assert "row names" in table.notices[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["None", "Brick", "NA"], ["None", "Brick", None]),
        (["None", "1.5", "-"], [None, 1.5, None]),
        (["US", "NA", "DE", ""], ["US", "NA", "DE", None]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["aBc1", "AbC1"], ["aBc1", "AbC1"]),
        (["m", "M", "M", "F"], ["M", "M", "M", "F"]),
        (["no", "No", "NO", "no"], ["no"] * 4),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["x^", '5" nail', '"a,""b"""'], ["x^", '5" nail', 'a,"b"']),
        (["3504.", "-.18", "1E3", "+2"], [3504.0, -0.18, 1000.0, 2.0]),
        (["1.200", "3.400"], [1.2, 3.4]),
        (["18:00", "6:30:15 PM"], [time(18), time(18, 30, 15)]),
        (["2024-03", "Apr 2024", "1st May 2024"], [date(2024, month, 1) for month in (3, 4, 5)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (
            ["2024-01-02T03:04:05.5Z", "2024-01-02 03:00-05:30", "1/13/2024 1:00 PM", "2024-01-02"],
            [
                datetime(2024, 1, 2, 3, 4, 5, 500000),
                datetime(2024, 1, 2, 8, 30),
                datetime(2024, 1, 13, 13),
                datetime(2024, 1, 2),
            ],
        ),
    ],
)
def test_cells(table_of, cells, values):
    read = table_of("x,y,z\n" + "".join(f"{cell},1,2\n" for cell in cells)).read()["x"].to_list()
    assert read == values
    assert list(map(type, read)) == list(map(type, values))


def test_other_texts_for_missing(table_of):
    table = table_of("x,y,z\n-200,-200.0,gone\n1,2.5,here\ngone,1,here\n", na=("-200", "gone"))
    assert table.read().rows() == [(None, None, None), (1, 2.5, "here"), (None, 1.0, "here")]


def test_other_columns_settle_a_doubt_even_if_they_are_not_asked_for(table_of):
    assert table_of("x;y\n1.200;0,5\n").read(["x"]).item() == 1200
    assert table_of("x;y\n1.200;0.5\n").read(["x"]).item() == 1.2
    assert table_of("x,y\n01/02/2024,01/13/2024\n").read(["x"]).item() == date(2024, 1, 2)


@pytest.mark.parametrize(("late", "first", "last"), [("1.5", 1.0, 1.5), ("007", "1", "007"), ("NA", 1, None)])
def test_a_surprise_after_60_000_integers(table_of, late, first, last):
    column = table_of("x,y\n" + "1,2\n" * 60_000 + f"{late},2\n").read()["x"]
    assert (column[0], column[-1]) == (first, last)


@pytest.mark.parametrize("rows", range(140, 160))
def test_notes_and_headers_are_found_wherever_blocks_end(table_of, small_blocks, rows):
    half = "x,y\n" + "1,2\n" * rows
    table = table_of(half + half + "Source: ONS\nRounded\n")
    assert table.read().rows() == [(1, 2)] * 2 * rows
    assert len(table.notices) == 2


def test_rows_that_only_look_like_notes_stay(table_of):
    assert table_of("text,x,y\nfine,1,2\nNote: late,3,4\n").read()["y"].to_list() == [2, 4]
    assert table_of('x,text\n1,a\n2,"b\nNote: c"\n').read()["text"].to_list() == ["a", "b\nNote: c"]
    assert len(table_of("text,x\nfine,1,\nNote: late,3,\nfine,4,\n").read()) == 3
    assert len(table_of("text,x\nfine,\nNote: late,\nfine,\n").read()) == 3
    assert len(table_of("0,1,2\n0.5,1,1\n0,1,2\n").read()) == 2
    assert len(table_of("remark\nfine\nNote: late\n").read()) == 2


@pytest.mark.parametrize("mark", "-/.")
def test_a_two_digit_year_may_come_first(table_of, mark):
    def read(text, **options):
        table = table_of(
            "day,y\n" + "".join(f"{day.replace('-', mark)},1\n" for day in text.split()), **options
        )
        return table.read()["day"].to_list(), table.formats

    days, formats = read("24-01-29 24-01-30 24-01-31", date_order="ymd")
    assert days == [date(2024, 1, day) for day in (29, 30, 31)]
    assert read("29-01-24 30-01-24 31-01-24")[0] == days
    for text in ("25-02-13", "13-02-2025", *["25-2-13", "25-Feb-13"] * (mark != ".")):
        assert read(text, formats=formats)[0] == [date(2025, 2, 13)]
    assert read("99-12-30 99-12-31 01-01-13")[0][1:] == [date(1999, 12, 31), date(2001, 1, 13)]
    assert read("24-01-29 24-01-30 24-01-31", date_order="dmy")[0][0] == date(2029, 1, 24)
    assert read("31-12-05 31-12-06 31-12-07")[0][0] == date(2005, 12, 31)
    for text, options, message in [
        ("24-01-29 24-01-30 24-01-31", {}, "first or last"),
        ("01-01-23 15-03-23 31-04-23", {}, "31.04.23"),
        ("23-03-15 23-02-29", {"formats": formats}, "year first"),
    ]:
        with pytest.raises(RidgekitError, match=message):
            read(text, **options)


def test_rows_to_predict_are_never_taken_for_notes(table_of):
    formats = {"columns": {"name": {}, "x": {}}}
    assert len(table_of("name,x\naa,1\nbb,2\nNote: new,\naa,\n", formats=formats).read()) == 4
    assert len(table_of('name,x,y\naa,b,1\nNote: new,"b\nc",3\n').read()) == 2


@pytest.mark.parametrize("rows", range(70, 80))
def test_totals_between_joined_files_are_refused(table_of, small_blocks, rows):
    with pytest.raises(RidgekitError, match="totals"):
        table_of(("x,y\n" + "a,2\n" * rows + "Total,9\n") * 2).read()


def test_a_first_row_that_counts_up_is_no_header_under_one_without_a_name_for_the_index(table_of):
    assert table_of(",a,b,c\n0,1,2,x\n1,7,3,x\n2,4,4,y\n").names == ["a", "b", "c"]
