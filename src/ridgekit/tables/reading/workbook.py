"""One sheet of a workbook, as a table."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from ridgekit.errors import RidgekitError, TooLargeError, listed, unknown
from ridgekit.tables.reading.footers import FOOTER_ROWS, footer_notice, footer_start, without_total
from ridgekit.tables.reading.header import HEAD_ROWS, find_header
from ridgekit.tables.reading.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, ReadOptions
from ridgekit.tables.reading.sheet_cells import sheet_cells, typed_cells
from ridgekit.tables.reading.spellings import folded, trimmed
from ridgekit.tables.reading.table_parts import FramePart, TablePart, naming_damage

XML_CHUNK, LONGEST_TAG = 4_000_000, 200


def sheet_part(path: Path, label: str, options: ReadOptions, known: Collection[str]) -> TablePart:
    import fastexcel

    sheet = options.sheet
    damage = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    with naming_damage(label, *damage):
        _check_archive(path, label)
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
        whole = sheet_cells(book, name)
    cells = pl.DataFrame({column.name: column.struct.field("text") for column in whole})
    blank = trimmed(pl.all()).fill_null("")
    header = find_header(cells.head(HEAD_ROWS).select(blank).rows(), f"sheet {name!r} of {label}", known)
    is_filled = cells.slice(header.start).select(pl.any_horizontal(blank != "")).to_series()
    cells, whole = (frame.slice(header.start).filter(is_filled) for frame in (cells, whole))
    last = cells.tail(FOOTER_ROWS).rows()
    if footer := last[footer_start(last, len(header.names), padded=not known) :]:
        cells = cells.head(-len(footer))
        header.notices.append(footer_notice(label, len(footer)))
    if not known:
        cells = without_total(cells, label, header.notices)
    columns = []
    for place, (column, heading) in enumerate(zip(cells.iter_columns(), header.names)):
        if heading is not None or column.str.strip_chars().str.len_bytes().sum():
            typed = typed_cells(whole.to_series(place).head(len(cells)), options.decimal)
            columns.append(typed.alias(f"column_{place + 1}" if heading is None else heading))
    part = FramePart(pl.DataFrame({column.name: column for column in columns}).lazy(), label)
    part.notices = header.notices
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


def _check_archive(path: Path, label: str) -> None:
    """fastexcel unpacks a sheet whole, as the full rectangle around its cells, and checks no checksum."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return
    with zipfile.ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        if sum(info.file_size for info in archive.infolist()) > MAX_WORKBOOK_BYTES or any(
            _is_oversized(archive, name) for name in sheets
        ):
            raise TooLargeError(
                f"{label} is past the limit for workbooks ({MAX_SHEET_CELLS:,} cells in a sheet, "
                f"{MAX_WORKBOOK_BYTES / 1e9:g} GB unpacked); save the table as CSV or Parquet"
            )
        if archive.testzip() is not None:
            raise zipfile.BadZipFile("a checksum is wrong")


def _is_oversized(archive: zipfile.ZipFile, sheet: str) -> bool:
    with archive.open(sheet) as xml:
        stated = re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]+)"', xml.read(4096))
        if _area(stated) <= MAX_SHEET_CELLS:
            return False
        # The stated size counts cells that have a format and no value, and those take no room.
        xml.seek(0)
        return _area(_filled_cells(xml)) > MAX_SHEET_CELLS


def _filled_cells(xml: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    text = b""
    while chunk := xml.read(XML_CHUNK):
        text = text[-LONGEST_TAG:] + chunk
        yield from re.findall(rb'<c [^>]*?\br="([A-Z]{1,3})([0-9]+)"[^>/]*><[^/]', text)


def _area(cells: Iterable[tuple[bytes, bytes]]) -> int:
    """Of the rectangle from A1 that holds these columns and rows."""
    last, height = b"", 0
    for column, row in cells:
        last, height = max(last, column.rjust(3, b"@")), max(height, int(row))
    return height * int(sum(26**power * (letter - ord("@")) for power, letter in enumerate(last[::-1])))
