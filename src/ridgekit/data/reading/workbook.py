"""One sheet of a workbook, as text cells."""

import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import polars as pl

from ridgekit.data.reading.endings import FOOTER_ROWS, footer_notice, footer_start, without_total
from ridgekit.data.reading.layout import HEAD_ROWS, find_layout
from ridgekit.data.reading.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from ridgekit.data.reading.parts import FramePart, Part, naming_damage
from ridgekit.data.reading.spellings import folded, trimmed
from ridgekit.errors import RidgekitError, TooLargeError, listed, unknown


def sheet_part(path: Path, label: str, sheet: str | None, known: Collection[str]) -> Part:
    import fastexcel

    damage = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    with naming_damage(label, *damage):
        _refuse_oversized(path, label)
        book = fastexcel.read_excel(path.read_bytes())
        loaded = None
        for name in book.sheet_names if sheet is None else [_sheet_name(sheet, book.sheet_names)]:
            other = book.load_sheet(name, header_row=None, dtypes="string")
            if other.height and (other.visible == "visible" or sheet is not None):
                # A cover sheet of notes gives way to the first sheet with a table on it.
                if min(other.height, other.width) > 1:
                    loaded = other
                    break
                loaded = loaded or other
        if loaded is None:
            raise RidgekitError(
                f"{label} is empty" if sheet is None else f"sheet {sheet!r} of {label} is empty"
            )
        name = loaded.name
        cells = _exact(loaded.to_polars(), book.load_sheet(name, header_row=None, dtypes="float").to_polars())
    blank = trimmed(pl.all()).fill_null("")
    layout = find_layout(cells.head(HEAD_ROWS).select(blank).rows(), f"sheet {name!r} of {label}", known)
    cells = cells.slice(layout.start).filter(pl.any_horizontal(blank != ""))
    last = cells.tail(FOOTER_ROWS).rows()
    if footer := last[footer_start(last, len(layout.names), padded=not known) :]:
        cells = cells.head(-len(footer))
        layout.notices.append(footer_notice(label, len(footer)))
    if not known:
        cells = without_total(cells, label, layout.notices)
    columns = []
    for place, (column, heading) in enumerate(zip(cells.iter_columns(), layout.names)):
        if heading is not None or column.str.strip_chars().str.len_bytes().sum():
            columns.append(column.alias(f"column_{place + 1}" if heading is None else heading))
    part = FramePart(pl.DataFrame({column.name: column for column in columns}).lazy(), label)
    part.notices = layout.notices
    if sheet is None and len(book.sheet_names) > 1:
        part.notices.append(f"{label}: read sheet {name!r}; --sheet chooses among {listed(book.sheet_names)}")
    return part


def _sheet_name(sheet: str, names: list[str]) -> str:
    for name in names:
        if folded(name) == folded(sheet):
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise unknown("sheet", sheet, names)


def _exact(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds a number to nine decimals in its text, and dates a bare time in 1899."""
    cells = []
    for name in texts.columns:
        text, number = pl.col(name), pl.lit(numbers[name])
        is_rounded = text.cast(pl.Float64, strict=False) != number
        text = text.str.strip_prefix("1899-12-31 ").str.strip_suffix(" 00:00:00")
        cells.append(pl.when(is_rounded).then(number.cast(pl.String)).otherwise(text).alias(name))
    return texts.select(cells)


def _refuse_oversized(path: Path, label: str) -> None:
    """A sheet is unpacked whole, as the full rectangle around its cells."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        cells = 0
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as xml:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]+)"', xml.read(4096))
                if corner:
                    width = sum(26**power * (letter - 64) for power, letter in enumerate(corner[1][::-1]))
                    cells = max(cells, width * int(corner[2]))
        if cells > MAX_SHEET_CELLS or sum(info.file_size for info in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise TooLargeError(
                f"{label} is past the limit for workbooks ({MAX_SHEET_CELLS:,} cells in a sheet, "
                f"{MAX_WORKBOOK_BYTES / 1e9:g} GB unpacked); save the table as CSV or Parquet"
            )
