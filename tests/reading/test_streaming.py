"""Blocks and many files give what one whole file gives."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.table import open_table
from ridgekit.tables.reading.table_parts import lazy_batches

ROWS = 400
FRAME = pl.DataFrame(
    {
        "late_decimal": [*map(str, range(ROWS - 1)), "0.5"],
        "late_code": [*map(str, range(ROWS - 1)), "007"],
        "late_gap": ["0.25"] * (ROWS - 1) + ["?"],
        "text": ["two\nlines", 'a "b", c'] * (ROWS // 2),
    }
)
TYPED = FRAME.cast({"late_decimal": pl.Float64, "late_gap": pl.Float64}, strict=False)


def test_blocks_do_not_change_the_result(table_of, small_blocks):
    assert_frame_equal(table_of(FRAME.write_csv()).read(), TYPED)
    table = table_of(FRAME.write_csv())
    for _ in range(2):
        batches = list(table.batches(rows=7))
        assert max(map(len, batches)) == 7
        assert_frame_equal(pl.concat(batches), TYPED)


def test_a_late_thousands_point_among_decimal_commas(table_of, small_blocks):
    assert table_of("x;y\n" + "0,5;1\n" * 500 + "1.200;1\n").read()["x"][-1] == 1200


@pytest.fixture
def folder(tmp_path):
    for number, piece in enumerate(TYPED.iter_slices(34)):
        piece.select(piece.columns[:: -1 if number % 2 else 1]).write_parquet(
            tmp_path / f"part-{number}.parquet"
        )
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
def test_many_files(folder, pattern):
    table = open_table(folder / pattern)
    assert len(table.paths) == 12
    assert_frame_equal(pl.concat(table.batches(rows=20)), TYPED)
    assert 0.5 < table.size / TYPED.estimated_size() < 4


def test_many_text_files_in_their_own_styles(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0.5\n")
    (tmp_path / "b.csv").write_text("Y;X\n1.5;2\n")
    (tmp_path / "c.csv").write_text("x,y\n3,2.5\n")
    assert open_table(tmp_path / "*.csv").read().rows() == [(1, 0.5), (2, 1.5), (3, 2.5)]
    (tmp_path / "d.csv").write_text("x;y\n4;0,5\n5;1.200\n")
    with pytest.raises(RidgekitError, match="mixes decimal"):
        open_table(tmp_path / "*.csv").read()


def test_partition_folders_are_columns(tmp_path):
    frame = pl.DataFrame({"x": [1.5, 2.5], "year": [2023, 2024]})
    frame.write_parquet(tmp_path, partition_by="year")
    assert_frame_equal(open_table(tmp_path).read(), frame)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-30]),
        lambda path: path.write_bytes(b"PAR1" + b"\xff" * 200 + path.read_bytes()[204:]),
        lambda path: TYPED.drop("text").write_parquet(path),
        lambda path: FRAME.write_parquet(path),
    ],
    ids=["cut", "overwritten", "fewer columns", "other types"],
)
def test_the_odd_file_is_named(folder, spoil):
    spoil(folder / "part-7.parquet")
    with pytest.raises(RidgekitError, match=r"part-7\.parquet"):
        list(open_table(folder).batches())


def test_lazy_batches():
    assert [len(batch) for batch in lazy_batches(TYPED.lazy(), 150)] == [150, 150, 100]
