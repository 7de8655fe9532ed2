"""Damaged and random files end in a result or a one-line RidgekitError."""

import gzip
import io
import random

import polars as pl
import pytest

from ridgekit.errors import RidgekitError

TEXT = b'id,size,town,day\n1,1.5,"Bath, UK",2024-01-31\n2,NA,York,2024-02-01 10:00\n3,2.25,york,\n'
PIECES = [
    *',;\t| "\n\r\0\ufeff\u00a0%$-.()e*?²٣',
    *(
        "1",
        "007",
        "1.200",
        "1,5",
        "9" * 25,
        "NA",
        "x",
        "true",
        "inf",
        "01/02/03",
        "Jan",
        "25:61",
        "sep=",
        "```",
    ),
]


def saved(writer):
    buffer = io.BytesIO()
    getattr(pl.read_csv(TEXT), writer)(buffer)
    return buffer.getvalue()


def damaged(content, rng, pieces):
    for _ in range(rng.randint(1, 5)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice(pieces)
        content = content[:at] + piece + content[at + rng.choice([0, len(piece), 5]) :]
    return content


def check(table_of, content):
    try:
        table = table_of(content)
        frame = table.read()
    except RidgekitError as error:
        assert "\n" not in str(error)
        return
    assert frame.columns == table.names
    again = table_of(content, formats=table.formats)
    assert pl.concat(typed for _, typed in again.batches_with_cells(table.names)).equals(frame), content


def test_damaged_text(table_of):
    rng = random.Random(0)
    for _ in range(50):
        check(table_of, damaged(TEXT, rng, [piece.encode() for piece in PIECES]))


def test_random_text(table_of):
    rng = random.Random(1)
    for _ in range(100):
        check(
            table_of, "".join(rng.choices(PIECES + [",", "\n"] * 5, k=rng.randint(1, 25))).replace("\0", "")
        )


@pytest.mark.parametrize("writer", ["gzip", "write_parquet", "write_excel"])
def test_damaged_binary_files(table_of, writer):
    rng = random.Random(2)
    content = gzip.compress(TEXT, mtime=0) if writer == "gzip" else saved(writer)
    for _ in range(15):
        check(table_of, damaged(content, rng, [rng.randbytes(2) for _ in range(4)]))
