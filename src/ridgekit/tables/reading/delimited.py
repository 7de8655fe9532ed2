"""Delimited and space-aligned text, read a few megabytes at a time."""

import csv
import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import polars as pl

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tables.reading.fields import ALIGNED, find_separator, split
from ridgekit.tables.reading.footers import (
    FOOTER_ROWS,
    footer_notice,
    footer_start,
    is_total,
    notify,
    without_total,
)
from ridgekit.tables.reading.header import HEAD_ROWS, find_header
from ridgekit.tables.reading.options import MAX_LINE_CHARACTERS, ReadOptions
from ridgekit.tables.reading.plain_numbers import contains, find_plain_numbers
from ridgekit.tables.reading.spellings import is_number
from ridgekit.tables.reading.table_parts import BYTES_PER_CELL, BYTES_PER_TEXT_CELL, TablePart, naming_damage

BLOCK_CHARACTERS = 4_000_000
_BLOCK_ROWS_WHEN_WIDE = 1_000
_BLOCKS_AHEAD = 3
_HEAD_CHARACTERS, _FOOTER_CHARACTERS = 200_000, 100_000
_FEWEST_HEAD_LINES = 45
_LINES_IN_A_CELL = 10_000
_USUAL_GZIP_RATIO = 5


class TextPart(TablePart):
    def __init__(
        self, path: Path, label: str, options: ReadOptions, known: Collection[str], *, gzipped: bool
    ) -> None:
        self.label = label
        self._keeps_every_row = bool(known)
        self._path, self._encoding, self._gzipped = path, options.encoding, gzipped
        with self._opened() as stream:
            lines = self._head(stream)
            self._separator = find_separator(lines, known)
            records = list(split(lines, self._separator))
        if lines[0].lstrip('"').startswith("sep="):
            records[0][1].clear()
        rows = [[cell.strip() for cell in record] for _, record in records]
        header = find_header(rows, label, known)
        self.separator = self._separator
        self.notices = header.notices
        self._lines_above = records[header.start - 1][0]
        self._places = {name: place for place, name in enumerate(header.names) if name is not None}
        self._width, self._shortest = len(header.names), max(self._places.values(), default=0) + 1
        self._unnamed = [place for place, name in enumerate(header.names) if name is None]
        self.schema = dict.fromkeys(self._places, pl.String())
        body = [row for row in rows[header.start :] if len(row) == self._width]
        # Only names above numbers cannot be a row of data.
        pairs = zip(rows[header.start - 1], body[0] if body else ())
        stands_out = any(name and not is_number(name) and is_number(cell) for name, cell in pairs)
        self._header = lines[self._lines_above - 1] if stands_out and self._width > 1 else None
        self._numbers = find_plain_numbers(body, self._separator, options.decimal)
        self._line_length = max(1, sum(map(len, lines)) // len(lines))
        self.decimal = self._numbers.decimal

    @property
    def size(self) -> int:
        characters = self._path.stat().st_size * (_USUAL_GZIP_RATIO if self._gzipped else 1)
        texts = self._width - len(self._numbers.dtypes)
        return characters // self._line_length * (self._width * BYTES_PER_CELL + texts * BYTES_PER_TEXT_CELL)

    def blocks(
        self, keys: Mapping[str, str], verbatim: Collection[str], rows: int | None
    ) -> Iterator[pl.DataFrame]:
        return (block for block, _ in self.blocks_with_text(keys, verbatim))

    def blocks_with_text(
        self, keys: Mapping[str, str], verbatim: Collection[str]
    ) -> Iterator[tuple[pl.DataFrame, str]]:
        """Each block, and the regular text that it was parsed from."""
        numeric = {self._places[name] for name in keys if name not in verbatim}
        line, wanted = self._lines_above, [str(self._places[name]) for name in keys]
        for text, block, is_last in self._parsed_ahead(numeric):
            lines = text.count("\n") if block is None or '"' in text else len(block)
            if block is None and (text := self._tidied(text, line)):
                block = self._parsed(text, numeric)
            if block is not None:
                if is_last and not self._keeps_every_row:
                    block = without_total(block, self.label, self.notices)
                block = block[wanted]
                block.columns = list(keys.values())
                yield block, text
            line += lines

    def cells_of(self, text: str, names: Sequence[str]) -> pl.DataFrame:
        """Some columns of a block's text, as they were written."""
        return self._parsed(text, set())[[str(self._places[name]) for name in names]]

    def is_plain(self, text: str, names: Sequence[str], separator: str | None) -> bool:
        """Whether a block's text is just the cells of these columns, with `separator` between them."""
        whole = self._keeps_every_row and not self._unnamed and list(names) == list(self._places)
        return whole and separator == self._separator and '"' not in text

    def _parsed_ahead(self, numeric: set[int]) -> Iterator[tuple[str, pl.DataFrame | None, bool]]:
        """polars parses the next blocks while Python decodes the one after them."""
        # Each block costs time per column, so a wide table gets larger ones.
        size = min(max(BLOCK_CHARACTERS, _BLOCK_ROWS_WHEN_WIDE * self._line_length), 8 * BLOCK_CHARACTERS)
        pending: deque[tuple[str, Future[pl.DataFrame | None]]] = deque()
        with self._opened() as stream, ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
            for _ in range(self._lines_above):
                stream.readline()
            earlier, following = "", self._whole_records(stream, size)
            while (text := following) or pending:
                # A short remainder may be the rest of a footer, so it joins the last block.
                following = self._whole_records(stream, size)
                if len(following) < size // 10:
                    text, following = self._without_footer(text + following), ""
                if text := (earlier := self._without_headers(text, earlier)):
                    pending.append((text, pool.submit(self._parse_if_regular, text, numeric)))
                if not text or len(pending) > _BLOCKS_AHEAD:
                    oldest, parsing = pending.popleft()
                    yield oldest, parsing.result(), not pending

    def _cells(self, line: str) -> list[str]:
        return next(split([line + "\n"], self._separator))[1]

    def _without_footer(self, text: str) -> str:
        last = text[-_FOOTER_CHARACTERS:].split("\n")[len(text) > _FOOTER_CHARACTERS : -1][-FOOTER_ROWS:]
        footer = last[footer_start(list(map(self._cells, last)), self._shortest, not self._keeps_every_row) :]
        # An open quote shows that the lines are parts of a cell.
        if not footer or any(line.count('"') % 2 for line in footer):
            return text
        notify(self.notices, footer_notice(self.label, len(footer)))
        return text[: -sum(len(line) + 1 for line in footer)]

    def _without_headers(self, text: str, earlier: str) -> str:
        """Files that were joined end to end repeat their header. An empty line keeps the lines' numbers."""
        if self._header is None or self._header not in text:
            return text
        pieces = re.split(f"(?m)^\ufeff?{re.escape(self._header)}", text)
        for piece in [earlier + pieces[0], *pieces[1:]][:-1]:
            if not self._keeps_every_row and is_total(self._cells(piece.rstrip().rpartition("\n")[2])):
                raise RidgekitError(
                    f"{self.label} joins several tables, with a row of totals between them; remove those rows"
                )
            notify(self.notices, f"{self.label}: rows that repeat the header are left out")
        return "\n".join(pieces)

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        opener = gzip.open if self._gzipped else open
        with naming_damage(self.label, EOFError, zlib.error, csv.Error):
            try:
                with opener(self._path, "rt", encoding=self._encoding) as stream:
                    yield stream
            except UnicodeError:
                raise self._not_text() from None

    def _not_text(self) -> RidgekitError:
        return RidgekitError(
            f"{self.label} is not {self._encoding} text; if it is a table, name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        )

    def _line(self, stream: TextIO) -> str:
        line = stream.readline(MAX_LINE_CHARACTERS)
        if len(line) == MAX_LINE_CHARACTERS:
            raise TooLargeError(
                f"{self.label} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        return line

    def _head(self, stream: TextIO) -> list[str]:
        lines: list[str] = []
        characters = 0
        while len(lines) < (HEAD_ROWS if characters < _HEAD_CHARACTERS else _FEWEST_HEAD_LINES):
            if not (line := self._line(stream)):
                break
            if "\0" in line:
                raise self._not_text()
            lines.append(line.removeprefix("\ufeff").removesuffix("\n") + "\n")
            characters += len(line)
        return lines or ["\n"]

    def _whole_records(self, stream: TextIO, size: int) -> str:
        pieces = [stream.read(size), self._line(stream)]
        quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
        while quotes % 2 and pieces[-1] and len(pieces) < _LINES_IN_A_CELL:
            pieces.append(self._line(stream))
            quotes += pieces[-1].count('"')
        text = "".join(pieces)
        return text + "\n" if text and text[-1] != "\n" else text

    def _parse_if_regular(self, text: str, numeric: set[int]) -> pl.DataFrame | None:
        """polars pads short rows and trips on stray quotes, so it gets only blocks that have neither."""
        separator = self._separator
        if separator == ALIGNED and contains(text, "(?m)\t|  |^ | $"):
            return None
        field = f'(?:"(?:[^"]|"")*"|[^"{separator}\n]*)'
        if '"' in text and not contains(text, f"^(?:{field}[{separator}\n])*$"):
            return None
        block = self._numbers.parse(text, separator, self._width, numeric)
        if block is None or any(block.to_series(place).count() for place in self._unnamed):
            return None
        last = block.to_series(self._width - 1)
        if last.has_nulls():
            bare = pl.Series([text]).str.replace_all('"[^"]*"', "").item() if '"' in text else text
            if bare.count(separator) != len(block) * (self._width - 1):
                return None
        may_have_empty_rows = last.has_nulls() or last.dtype == pl.String
        if may_have_empty_rows and contains(text, f'(?:^|\n)(?:[{separator} \t"]*|```)\n'):
            return None
        return block

    def _tidied(self, text: str, lines_above: int) -> str:
        """The block without empty rows, and with regular quoting."""
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=self._separator, lineterminator="\n")
        line = lines_above + 1
        try:
            for end, record in split(io.StringIO(text), self._separator, strict=True):
                if "".join(record).strip() not in ("", "```"):
                    if len(record) < self._shortest or "".join(record[self._width :]).strip():
                        raise self._ragged(line, record, self._shortest)
                    record = (record + [""] * (self._width - len(record)))[: self._width]
                    if any(record[place].strip() for place in self._unnamed):
                        raise RidgekitError(
                            f"line {line:,} of {self.label} has a value in a column without a name; name it"
                        )
                    writer.writerow(record)
                line = lines_above + end + 1
        except csv.Error:
            raise RidgekitError(
                f"line {line:,} of {self.label} has a quote that does not close at the end of a cell; "
                'close it, and write a quote inside a cell as ""'
            ) from None
        return tidy.getvalue()

    def _parsed(self, text: str, numeric: set[int]) -> pl.DataFrame:
        block = self._numbers.parse(text, self._separator, self._width, numeric)
        if block is None:
            raise self._not_text()
        return block

    def _ragged(self, line: int, record: list[str], expected: int) -> RidgekitError:
        remedy = "complete or remove it" if len(record) < expected else "quote cells that hold the separator"
        start = re.sub(r"\s+", " ", self._separator.join(record))[:40]
        return RidgekitError(
            f"line {line:,} of {self.label} ({start!r}) has {len(record):,} "
            f"{'cell' if len(record) == 1 else 'cells'} where the header has {expected:,}; {remedy}"
        )
