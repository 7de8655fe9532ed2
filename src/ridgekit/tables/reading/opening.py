"""From what the user typed to files, and from each file to the part that reads it."""

import glob
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.delimited import TextPart
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.parquet import arrow_part, parquet_part
from ridgekit.tables.reading.table_parts import TablePart, naming_damage
from ridgekit.tables.reading.workbook import sheet_part


def open_parts(
    given: str, options: ReadOptions, known: Collection[str]
) -> tuple[list[TablePart], list[Path]]:
    """The parts of a table, and the files that they lie in."""
    if given == "-":
        return [_spooled_part(sys.stdin.buffer, "standard input", options, known)], []
    path = Path(given).expanduser() if given.startswith("~/") else Path(given)
    with naming_damage(repr(given)):
        if path.exists() and not path.is_file() and not path.is_dir():
            with path.open("rb") as pipe:
                return [_spooled_part(pipe, repr(given), options, known)], [path]
        paths = _expand(path)
    folders = [file.parent.relative_to(path).parts if path.is_dir() else () for file in paths]
    return [_part(file, repr(str(file)), options, known, own) for file, own in zip(paths, folders)], paths


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        # Writers keep their bookkeeping and unfinished files under names that start with _ or a dot.
        found = [
            file
            for file in path.rglob("*.parquet")
            if not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
        ]
        absent = f"{str(path)!r} is a folder without Parquet files; name a file, or a pattern such as '*.csv'"
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        absent = (
            f"{'no file matches' if '*' in str(path) else 'there is no file'} {str(path)!r}; check the path"
        )
    files = sorted(filter(Path.is_file, found), key=_natural_order)
    if not files:
        raise RidgekitError(absent)
    return files


def _natural_order(path: Path) -> str:
    """Puts part-2 before part-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)) + str(path)


def _spooled_part(stream: BinaryIO, label: str, options: ReadOptions, known: Collection[str]) -> TablePart:
    """A pipe can be read only once, so it is copied to a file that lasts as long as the part."""
    folder = tempfile.TemporaryDirectory(prefix="ridgekit-")
    path = Path(folder.name, "table")
    try:
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        part = _part(path, label, options, known)
    except BaseException:
        folder.cleanup()
        raise
    weakref.finalize(part, folder.cleanup)
    return part


def _part(
    path: Path, label: str, options: ReadOptions, known: Collection[str], folders: tuple[str, ...] = ()
) -> TablePart:
    with naming_damage(label), path.open("rb") as stream:
        start = stream.read(8)
    suffix = path.suffix.lower()
    if not start:
        raise RidgekitError(f"{label} is empty")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        if suffix == ".zip":
            raise RidgekitError(f"{label} is a zip archive; unpack it first")
        return sheet_part(path, label, options, known)
    if suffix == ".parquet" or re.match(b"PAR1[\0-\x08\x0e-\x1f]", start):
        return parquet_part(path, label, folders)
    is_stream = start.startswith(b"\xff\xff\xff\xff")
    if is_stream or start.startswith(b"ARROW1\0") or suffix in (".arrow", ".feather"):
        return arrow_part(path, label, stream=is_stream)
    return TextPart(path, label, options, known, gzipped=start.startswith(b"\x1f\x8b"))
