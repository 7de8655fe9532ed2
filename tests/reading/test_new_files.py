"""A new file is read by the formats of the one that a model was fitted on."""

import io
import json
from datetime import date

import polars as pl
import pytest

from ridgekit.errors import RidgekitError

FITTED = """code;size;price;town;day;land;sold
007;1,5;1.200;Bath;31/01/2024;NA;true
012;gone;950;York;01/02/2024;US;false
012;2,5;3.400;York;01/02/2024;DE;false
"""
ROW = {
    "code": "007",
    "size": None,
    "price": 1200,
    "town": "Bath",
    "day": date(2024, 4, 3),
    "land": "NA",
    "sold": True,
}


@pytest.fixture
def formats(table_of):
    table = table_of(FITTED, "fitted.csv", na=("gone",))
    table.read()
    formats = json.loads(json.dumps(table.formats))
    formats["columns"]["town"]["levels"] = ["Bath", "York"]  # which a model adds from its encoding
    return formats


@pytest.mark.parametrize(
    "text",
    [
        "code;size;price;town;day;land;sold\n007;gone;1.200;Bath;03/04/2024;NA;true\n",
        " SOLD ,Land,day,town,price,size,code,extra\n1,NA,2024-04-03,BATH,1200,,007,x\n",
        "code\tsize\tprice\ttown\tday\tland\tsold\n007\tNA\t$1,200\tbath \t3 Apr 2024\tNA\tTRUE\n",
    ],
)
def test_one_row(table_of, formats, text):
    frame = table_of(text, formats=formats).read(list(ROW))
    assert frame.to_dicts() == [ROW]
    assert frame["size"].dtype == pl.Float64


@pytest.mark.parametrize("writer", ["write_parquet", "write_excel"])
def test_one_row_in_a_typed_file(table_of, formats, writer):
    buffer = io.BytesIO()
    getattr(pl.DataFrame([ROW | {"code": 12.0, "town": "bath"}]), writer)(buffer)
    frame = table_of(buffer.getvalue(), formats=formats).read()
    assert frame.to_dicts() == [ROW | {"code": "12"}]
    assert frame["size"].dtype == pl.Float64


def test_whole_numbers_may_gain_decimals(table_of, formats):
    assert (
        table_of("price,town\n1.234,Bath\n2.5,York\n", formats=formats).read(["price"])["price"][0] == 1.234
    )


def test_a_doubt_that_the_fitted_file_does_not_settle(table_of):
    fitted = table_of("x,y\n1.5,1\n")
    fitted.read()
    assert table_of("x;y\n1.234;1\n", formats=fitted.formats).read(["x"]).item() == 1.234
    with pytest.raises(RidgekitError, match="--decimal"):
        table_of("x;y\n1,234;1\n", formats=fitted.formats).read()


@pytest.mark.parametrize(
    "text", ["size,town\nbig,Bath\n", "sold,town\nmaybe,Bath\n", "sold,town\n1,a\n2,a\n"]
)
def test_cells_of_another_type_are_refused(table_of, formats, text):
    with pytest.raises(RidgekitError, match="should hold"):
        table_of(text, formats=formats).read()


def test_cells_come_back_as_they_were_written(table_of, formats):
    table = table_of("note;Size\nfirst;1,50\n007;gone\n;NA\n", formats=formats)
    cells, typed = map(pl.concat, zip(*table.batches_with_cells(["size"], rows=2)))
    assert cells.to_dict(as_series=False) == {"note": ["first", "007", None], "Size": ["1,50", "gone", "NA"]}
    assert typed["size"].to_list() == [1.5, None, None]
