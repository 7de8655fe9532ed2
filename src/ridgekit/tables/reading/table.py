"""A table: the parts that hold its rows, and the formats of the columns asked for so far."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ridgekit.errors import RidgekitError, listed, unknown
from ridgekit.tables.formulas import holds_formula
from ridgekit.tables.lines import Lines
from ridgekit.tables.reading.converting import NUMERIC, Format, as_text, convert, sentinels
from ridgekit.tables.reading.delimited import TextPart
from ridgekit.tables.reading.header import ROW_NAMES
from ridgekit.tables.reading.inference import Column, TableContext, decide
from ridgekit.tables.reading.opening import open_parts
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.schemas import kept_type, matched_names, shared_schema
from ridgekit.tables.reading.spellings import MISSING, folded
from ridgekit.tables.reading.table_parts import FramePart, TablePart
from ridgekit.tables.reading.tallies import Tally, tally_block
from ridgekit.tables.stored_index import UNNAMED

BATCH_ROWS = 65_536
_NO_OPTIONS = ReadOptions()


def open_table(
    path: str | os.PathLike[str], options: ReadOptions = _NO_OPTIONS, formats: Mapping[str, Any] | None = None
) -> "Table":
    """Open a file, a glob, a folder of Parquet files, or "-" for standard input.

    With the `formats` of an earlier table, columns of the same names get the same types.
    """
    known = {folded(name) for name in (formats or {}).get("columns", ())}
    parts, paths = open_parts(os.fspath(path), options, known)
    return Table(parts, paths, options, formats)


class Table:
    """Columns are typed when they are first asked for; `notices` and `formats` grow as that happens."""

    def __init__(
        self,
        parts: Sequence[TablePart],
        paths: Sequence[Path] = (),
        options: ReadOptions = _NO_OPTIONS,
        formats: Mapping[str, Any] | None = None,
    ) -> None:
        stored = formats or {}
        self.paths = list(paths)
        self.notices = parts[0].notices
        for part in parts:
            part.notices = self.notices  # what the others found on opening would only repeat the first
        self._parts = parts
        self._stored_columns: Mapping[str, Any] = stored.get("columns", {})
        self._headings = list(parts[0].schema)
        names = matched_names(self._headings, self._stored_columns)
        # Inside, a column goes by its position, since polars takes some names for patterns.
        self._keys = {name: str(place) for place, name in enumerate(names)}
        self._spellings, dtypes = shared_schema(parts)
        self._dtypes = dict(zip(names, dtypes))
        index = [name for name, heading in zip(names, self._headings) if heading in parts[0].index]
        self.names = [name for name in names if name != ROW_NAMES and name not in index]
        named = [name for name in index if name != ROW_NAMES and not UNNAMED.fullmatch(name)]
        if named and not stored:
            self.notices.append(f"the stored index {listed(named)} is left out, as a data frame's index is")
        if ROW_NAMES in names and ROW_NAMES not in index:
            self.notices.append("the unnamed column of row names is left out")
        na = tuple(dict.fromkeys(text.strip() for text in (*stored.get("na", ()), *options.na)))
        self._options = replace(options, na=na, text=tuple(map(self.find, options.text)))
        has_floats = any(dtype.is_float() for dtype in dtypes)
        self._context = TableContext(
            self._options, parts[0].separator, stored, self._all_tallies, self.notices, has_floats
        )
        self._tallies: dict[str, Tally] = {}
        self._formats: dict[str, Format] = {}
        self._records: dict[str, dict[str, Any]] = {}

    @cached_property
    def size(self) -> int:
        """Roughly the bytes that the table needs in memory."""
        return sum(part.size for part in self._parts)

    @property
    def count(self) -> int | None:
        """The number of rows, if the files state it."""
        counts = [part.count for part in self._parts if isinstance(part, FramePart)]
        return sum(counts) if len(counts) == len(self._parts) else None

    @property
    def formats(self) -> dict[str, Any]:
        """What `open_table` needs to read another file alike, in plain JSON types."""
        return self._context.formats(self._records)

    def find(self, name: str) -> str:
        """The column that a user means."""
        if name in self._keys:
            return name
        matches = [other for other in self._keys if folded(other) == folded(name)]
        if len(matches) == 1:
            return matches[0]
        raise unknown("column", name, self.names)

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        names = self._chosen(columns)
        if not names:
            return pl.DataFrame()
        verbatim = self._verbatim(names)
        blocks = list(self._blocks(names, verbatim, None))
        self._type(names, blocks)
        if self._parsed_too_soon(names, blocks):
            blocks = list(self._blocks(names, self._verbatim(names), None))
        return _named(
            pl.concat([convert(block, self._formats) for block in blocks], how="vertical_relaxed"), names
        )

    def batches(self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
        """The result of `read`, at most `rows` at a time."""
        names = self._chosen(columns)
        self._type(names)
        for block in self._blocks(names, self._verbatim(names), rows):
            yield from _named(convert(block, self._formats), names).iter_slices(rows)

    def batches_with_cells(
        self,
        columns: Sequence[str] | None,
        rows: int = BATCH_ROWS,
        separator: str | None = None,
        may_refuse_late: bool = False,
    ) -> Iterator[tuple[Any, pl.DataFrame]]:
        """Pairs of every column as it was written, and the typed `columns` of the same rows.

        The cells are a frame, or `Lines` where an output with that `separator` can repeat those. If it
        `may_refuse_late`, a model's numbers are not checked in a pass of their own, but after the last batch.
        """
        names, texts = self._chosen(columns), [part for part in self._parts if isinstance(part, TextPart)]
        is_text = len(texts) == len(self._parts) and len({part.decimal for part in texts}) == 1
        if not (is_text and may_refuse_late and all(self._asked_type(name) in NUMERIC for name in names)):
            self._type(names)
        pairs = self._from_text(texts, names, separator) if is_text else self._from_cells(names, rows)
        for cells, typed in pairs:
            for number, some in enumerate(cells.iter_slices(rows)):
                yield some, typed.slice(number * rows, rows)

    def _from_cells(self, names: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        for block in self._stored_blocks(list(self._keys), self._keys, rows):
            wanted = self._prepared(block[[self._keys[name] for name in names]], names)
            yield _named(block, self._headings), _named(convert(wanted, self._formats), names)

    def _from_text(
        self, parts: Sequence[TextPart], names: Sequence[str], separator: str | None
    ) -> Iterator[tuple[pl.DataFrame | Lines, pl.DataFrame]]:
        keys, is_empty = [self._keys[name] for name in names], True
        tallies: dict[str, Tally] = defaultdict(Tally)
        parsed = dict.fromkeys(keys, Format("number", sentinels=sentinels(self._options.na)))
        for part, spelt in zip(parts, self._spellings):
            verbatim = {spelt[int(self._keys[name])] for name in self._verbatim(names)}
            for block, text in part.blocks_with_text(dict(zip(spelt, self._keys.values())), verbatim):
                wanted, is_empty = block[keys], is_empty and block.is_empty()
                # A parsed number stays the same, whatever the column's other cells prove to be.
                if pl.String in wanted.dtypes:
                    self._type(names)
                if not (is_typed := self._records.keys() >= set(names)):
                    tally_block(wanted, tallies, self._options.na, part.decimal)
                typed = _named(convert(wanted, self._formats if is_typed else parsed), names)
                if part.is_plain(text, spelt, separator) and not holds_formula(block, self.number_places()):
                    yield Lines(text.encode(), len(block), self._headings), typed
                else:
                    yield _named(part.cells_of(text, spelt).head(len(block)), self._headings), typed
        if is_empty:
            raise self._no_rows()
        self._tallies = {name: tallies[key] for name, key in zip(names, keys)} | self._tallies
        self._type(names)

    def number_places(self) -> set[int]:
        """Of the columns typed so far, those whose every cell is a bare number or a harmless gap."""
        return {
            int(key)
            for key, form in self._formats.items()
            if form.type in NUMERIC and not form.decimal and form.missing <= MISSING
        }

    def as_numbers(self, cells: pl.DataFrame) -> dict[int, pl.Series]:
        """Of this table's `cells` as they were written, the text columns that hold numbers without a unit.

        They are read as the model reads them, or else as any table would be.
        """
        notices, found = len(self.notices), {}
        self._all_tallies()
        for name, key in self._keys.items():
            with suppress(RidgekitError):
                if self._dtypes[name] == pl.String:
                    self._type([name])
                    if (form := self._formats[key]).type in NUMERIC and not form.has_unit:
                        text = cells.to_series(int(key)).to_frame(key)
                        found[int(key)] = convert(text, self._formats).to_series()
        del self.notices[notices:]
        return found

    def _chosen(self, columns: Sequence[str] | None) -> list[str]:
        return self.names if columns is None else list(dict.fromkeys(map(self.find, columns)))

    def _asked_type(self, name: str) -> str | None:
        return "category" if name in self._options.text else self._stored_columns.get(name, {}).get("type")

    def _kept_type(self, name: str) -> str | None:
        return kept_type(name, self._dtypes[name], self._asked_type(name))

    def _verbatim(self, names: Iterable[str]) -> set[str]:
        """The columns that must not be parsed as numbers on the way in."""
        return {
            name
            for name in names
            if (self._records.get(name, {}).get("type") or self._asked_type(name)) not in (None, *NUMERIC)
            or self._had_other_mark(name)
        }

    def _had_other_mark(self, name: str) -> bool:
        """Whether the model's file had another decimal mark than the one that this file's top suggests."""
        mark = self._stored_columns.get(name, {}).get("decimal") or self._context.stored.get("decimal")
        is_open = self._dtypes[name] == pl.String and not self._options.decimal
        return is_open and mark not in (None, self._parts[0].decimal)

    def _parsed_too_soon(self, names: Sequence[str], blocks: Sequence[pl.DataFrame]) -> bool:
        """Whether some block holds numbers for a column that has turned out to be a category."""
        keys = [self._keys[name] for name in self._verbatim(names)]
        return any(block[key].dtype.is_numeric() for block in blocks for key in keys)

    def _stored_blocks(
        self, names: Sequence[str], verbatim: Collection[str], rows: int | None
    ) -> Iterator[pl.DataFrame]:
        if len({part.decimal for part in self._parts}) > 1:
            verbatim = names
        is_empty = True
        for part, spellings in zip(self._parts, self._spellings):
            spelt = {name: spellings[int(self._keys[name])] for name in names}
            keys = {spelt[name]: self._keys[name] for name in names}
            for block in part.blocks(keys, {spelt[name] for name in verbatim}, rows):
                is_empty &= block.is_empty()
                yield block
        if is_empty:
            raise self._no_rows()

    def _no_rows(self) -> RidgekitError:
        return RidgekitError(f"{self._parts[0].label} has column names but no rows")

    def _blocks(
        self, names: Sequence[str], verbatim: Collection[str], rows: int | None
    ) -> Iterator[pl.DataFrame]:
        return (self._prepared(block, names) for block in self._stored_blocks(names, verbatim, rows))

    def _prepared(self, block: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Stored values of another type than the one asked for go the way of text."""
        texts = [
            as_text(pl.col(key), dtype)
            for name, (key, dtype) in zip(names, block.schema.items())
            if self._dtypes[name] != pl.String and not self._kept_type(name)
        ]
        return block.with_columns(texts) if texts else block

    def _tally(self, names: Sequence[str], blocks: Iterable[pl.DataFrame] | None = None) -> None:
        names = [name for name in names if name not in self._tallies]
        if not names:
            return
        keys = [self._keys[name] for name in names]
        tallies: dict[str, Tally] = defaultdict(Tally)
        for block in self._blocks(names, self._verbatim(names), BATCH_ROWS) if blocks is None else blocks:
            block = block if block.width == len(keys) else block.select(keys)
            tally_block(block, tallies, self._options.na, self._parts[0].decimal)
        self._tallies |= {name: tallies[key] for name, key in zip(names, keys)}

    def _all_tallies(self) -> Mapping[str, Tally]:
        self._tally([name for name, dtype in self._dtypes.items() if dtype == pl.String])
        return self._tallies

    def _type(self, names: Sequence[str], blocks: Iterable[pl.DataFrame] | None = None) -> None:
        """Give each column a format, from `blocks` if they are at hand and else in one pass."""
        kept = {name: self._kept_type(name) for name in names if name not in self._records}
        self._tally([name for name, kind in kept.items() if not kind], blocks)
        for name, kind in kept.items():
            record: dict[str, Any] = {}
            if kind:
                form = Format(kind, sentinels=sentinels(self._options.na) if kind in NUMERIC else [])
            else:
                column = Column(name, self._tallies[name], self._stored_columns.get(name, {}), record)
                column.refuses_strays = name not in self._parts[0].folder_keys
                form = decide(column, self._context)
            self._formats[self._keys[name]] = form
            self._records[name] = {"type": form.type, **record}


def _named(block: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    block = block.clone()
    block.columns = list(names)
    return block
