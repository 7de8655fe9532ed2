"""Writing a table as CSV, TSV, Parquet or xlsx."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tables.atomic import replacing
from ridgekit.tables.formulas import defused, not_all_numbers
from ridgekit.tables.lines import Lines
from ridgekit.tables.reading.table import Table
from ridgekit.tables.reading.table_parts import FramePart

SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
SHEET_DIGITS = 15
# A terminal obeys these, so it gets them spelt out.
CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"}

Batches = Iterable[Any]
"""Frames, or for delimited text also `Lines`."""


def write_table(batches: Batches, path: str | os.PathLike[str] | None, source: Table | None = None) -> None:
    """Write in the format of the path's extension, or as CSV to standard output if there is no path.

    `source` is the table whose cells fill the first columns. It knows which of its text is numbers.
    """
    if path is None:
        sys.stdout.flush()
        _write_text(batches, sys.stdout.buffer, source, to_terminal=sys.stdout.isatty())
        sys.stdout.buffer.flush()
        return
    name = os.fspath(path)
    for extension, write in _WRITERS.items():
        if name.lower().endswith(extension):
            with replacing(path) as stream:
                write(batches, stream, source)
            return
    raise RidgekitError(
        f"cannot tell a format from the name {name!r}; end it in one of {', '.join(_WRITERS)}"
    )


def text_separator(path: str | os.PathLike[str] | None) -> str | None:
    """That of the output, if it is delimited text. Only then may its batches be `Lines`."""
    name = ".csv" if path is None else os.fspath(path).lower()
    return "\t" if name.endswith(".tsv") else "," if name.endswith((".csv", ".csv.gz")) else None


def _flat(batch: pl.DataFrame) -> pl.DataFrame:
    """The batch under positional names, with text in place of the types that a cell cannot hold."""
    flat = batch.clone()
    flat.columns = [str(place) for place in range(batch.width)]
    for place, dtype in enumerate(batch.dtypes):
        if dtype == pl.String:
            continue
        column = flat.to_series(place)
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            cells = [None if cell is None else str(cell) for cell in column.to_list()]
            flat.replace_column(place, pl.Series(column.name, cells, dtype=pl.String))
        elif dtype in (pl.Categorical, pl.Enum):
            flat.replace_column(place, column.cast(pl.String))
    return flat


def _write_text(
    batches: Batches,
    stream: BinaryIO | gzip.GzipFile,
    source: Table | None,
    separator: str = ",",
    to_terminal: bool = False,
) -> None:
    def write(frame: pl.DataFrame, numbers: Collection[int] = (), lines: Lines | None = None) -> None:
        if doubtful := not_all_numbers(frame, numbers):
            frame = frame.with_columns(defused(pl.col(doubtful)).name.keep())
        # Written by Python, a closed pipe or a full disk raises the usual OSError.
        if lines is None:
            frame.write_csv(buffer := io.BytesIO(), include_header=False, separator=separator)
            data = buffer.getvalue()
        else:
            data = lines.joined(frame, separator)
        stream.write(data.decode().translate(CONTROLS).encode() if to_terminal else data)

    for number, batch in enumerate(batches):
        if number == 0:
            names = pl.DataFrame({"name": [name or None for name in batch.columns]}, {"name": pl.String})
            names = names.select(defused(pl.col("name"))).transpose()
            write(names, range(names.width))
        if isinstance(batch, Lines):
            write(_flat(batch.added), lines=batch)
        else:
            write(_flat(batch), source.number_places() if source else ())


def _write_gzip(batches: Batches, stream: BinaryIO, source: Table | None) -> None:
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as packed:
        _write_text(batches, packed, source)


def _write_parquet(batches: Batches, stream: BinaryIO, _source: Table | None) -> None:
    # polars streams to Parquet only from a query, so the batches wait on disk.
    with tempfile.TemporaryDirectory(prefix="ridgekit-") as folder:
        scans = []
        for number, batch in enumerate(batches):
            piece = Path(folder, str(number))
            batch.write_ipc(piece, compression="lz4")
            scans.append(pl.scan_ipc(piece, glob=False))
        try:
            pl.concat(scans or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(stream)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).splitlines()[0]) from error


def _write_workbook(batches: Batches, stream: BinaryIO, source: Table | None) -> None:
    import xlsxwriter

    names, frame = _gather_sheet(batches)
    buffer = io.BytesIO()
    # After a failure, xlsxwriter would leave its own temporary files behind.
    with tempfile.TemporaryDirectory(prefix="ridgekit-", ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
        book = xlsxwriter.Workbook(buffer, options | {"tmpdir": folder})
        _fill_sheet(book, names, _with_numbers(frame, source))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    stream.write(buffer.getbuffer())


def _fill_sheet(book: Any, names: list[str], frame: pl.DataFrame) -> None:
    forms = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    sheet = book.add_worksheet()
    # Left alone, `write` would turn some text into formulas and links.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    sheet.freeze_panes(1, 0)
    for place, (name, dtype) in enumerate(zip(names, frame.dtypes)):
        form = next((form for base, form in forms.items() if dtype == base), "")
        width = min(max(len(name), len(form), 10) + 2, 40)
        sheet.set_column(place, place, width, book.add_format({"num_format": form}) if form else None)
    sheet.write_row(0, 0, names, book.add_format({"bold": True}))
    for number, row in enumerate(frame.iter_rows(), start=1):
        sheet.write_row(number, 0, row)


def _gather_sheet(batches: Batches) -> tuple[list[str], pl.DataFrame]:
    names: list[str] = []
    frames, rows = [], 0
    for batch in batches:
        names, rows = batch.columns, rows + len(batch)
        frames.append(_flat(batch))
        lengths = (column.str.len_chars() for column in frames[-1].select(pl.col(pl.String)))
        is_too_long = any((length > SHEET_CELL_CHARACTERS).any() for length in lengths)
        if rows >= SHEET_ROWS or batch.width > SHEET_COLUMNS or is_too_long:
            raise TooLargeError(
                f"a sheet holds at most {SHEET_ROWS - 1:,} rows, {SHEET_COLUMNS:,} columns and "
                f"{SHEET_CELL_CHARACTERS:,} characters in a cell; write .csv or .parquet instead"
            )
    return names, pl.concat(frames or [pl.DataFrame()], how="vertical_relaxed")


def _with_numbers(frame: pl.DataFrame, source: Table | None) -> pl.DataFrame:
    """Text that the source's reader takes for numbers becomes numbers, if a sheet then loses nothing."""
    source = source or Table([FramePart(frame.lazy(), "the output", separator=None)])
    numbers = source.as_numbers(frame)
    for place, column in enumerate(frame.get_columns()):
        typed = numbers.get(place, column)
        is_whole = typed.dtype.is_integer() or typed.dtype.is_decimal()
        if is_whole and (typed.cast(pl.Float64).abs() >= 10**SHEET_DIGITS).any():
            frame = frame.with_columns(column.cast(pl.String))
        elif place in numbers and not _may_be_codes(column, typed):
            frame = frame.with_columns(typed)
    return frame


def _may_be_codes(text: pl.Series, numbers: pl.Series) -> bool:
    """Such as 2E4, or versions 1.1 and 1.10."""
    cells = text.filter(numbers.is_not_null()).str.strip_chars()
    return (
        cells.str.contains("^[0-9]+[eE][0-9]+$").any() or cells.n_unique() > numbers.drop_nulls().n_unique()
    )


_WRITERS: dict[str, Callable[[Batches, BinaryIO, Table | None], None]] = {
    ".csv": _write_text,
    ".tsv": partial(_write_text, separator="\t"),
    ".csv.gz": _write_gzip,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
