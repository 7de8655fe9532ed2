"""The fast route through delimited text: polars parses the plainly written numbers as it reads them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from ridgekit.tables.reading import spellings as spelt

_INTEGER = "[+-]?(?:0|[1-9][0-9]{0,17})"
_DOUBTFUL = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_FLOAT = {mark: f"[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?" for mark in ".,"}
_ROWS_THAT_SHOW_A_STYLE = 40


def contains(text: str, pattern: str) -> bool:
    """Search megabytes of text; polars' regular expressions are many times faster at that than `re`."""
    return bool(pl.Series([text]).str.contains(pattern).item())


@dataclass
class PlainNumbers:
    """The columns whose first cells are plain numbers. A block that proves it wrong is read as text."""

    decimal: str = "."
    dtypes: dict[int, pl.DataType] = field(default_factory=dict)
    missing: dict[int, str] = field(default_factory=dict)

    def parse(self, text: str, separator: str, width: int, wanted: set[int]) -> pl.DataFrame | None:
        """A block with as many of the `wanted` columns as numbers as is safe, or None if it is malformed."""
        dtypes = {place: dtype for place, dtype in self.dtypes.items() if place in wanted}
        if self.decimal == "," and "." in text:
            # polars accepts a point beside decimal commas, and would read 1.200 as 1.2.
            edge = f'[{separator}\n" ]'
            dtypes = {} if contains(text, f"(?:^|{edge})[+-]?[0-9]*[.][-+0-9eE]*{edge}") else dtypes
        floats = {place: dtype for place, dtype in dtypes.items() if dtype == pl.Float64}
        attempts = [dtypes, floats, {}]
        if dtypes != floats and (text[0] == "0" or contains(text, f'[{separator}\n" ]0[0-9]')):
            del attempts[0]
        for number, attempt in enumerate(attempts):
            if attempt not in attempts[:number]:
                block = self._read(text, separator, width, attempt)
                if block is not None:
                    return self._with_plain_columns_cast(block, wanted & (self.dtypes.keys() - attempt))
        return None

    def _read(
        self, text: str, separator: str, width: int, dtypes: dict[int, pl.DataType]
    ) -> pl.DataFrame | None:
        # polars would take a block that starts with x^ for compressed data.
        lead = "\n" if text[0] == "x" else ""
        try:
            return pl.read_csv(
                (lead + text).encode(),
                has_header=False,
                skip_lines=len(lead),
                separator=separator,
                schema={str(place): dtypes.get(place, pl.String()) for place in range(width)},
                null_values={str(place): self.missing[place] for place in self.missing.keys() & dtypes}
                or None,
                decimal_comma=self.decimal == ",",
            )
        except pl.exceptions.PolarsError:
            return None

    def _with_plain_columns_cast(self, block: pl.DataFrame, places: set[int]) -> pl.DataFrame:
        """One odd column need not send its neighbours the slow way. Whole numbers may prove to be floats."""
        if not places:
            return block
        cells = pl.col([str(place) for place in sorted(places)])
        text = spelt.trimmed(cells)
        plain = block.select(pl.when(~text.is_in(spelt.MISSING)).then(text).name.keep())
        is_integer = cells.str.contains(spelt.whole(_INTEGER))
        is_float = cells.str.contains(spelt.whole(_FLOAT[self.decimal]))
        shows_mark = cells.str.contains(self.decimal, literal=True) & ~cells.str.contains(
            spelt.whole(_DOUBTFUL)
        )
        facts = (plain.select(test).row(0) for test in (is_integer.all(), is_float.all(), shows_mark.any()))
        casts = []
        for column, all_integers, all_floats, has_mark in zip(plain.columns, *facts):
            if all_integers:
                casts.append(pl.col(column).cast(pl.Int64))
            elif all_floats and has_mark:
                self.dtypes[int(column)] = pl.Float64()
                casts.append(pl.col(column).str.replace(",", ".", literal=True).cast(pl.Float64))
        return block.with_columns(plain.select(casts).get_columns())


def find_plain_numbers(rows: Sequence[Sequence[str]], separator: str, decimal: str | None) -> PlainNumbers:
    """`rows` are the first rows of data, and `decimal` is the user's word on the decimal mark."""
    columns = [set(cells) for cells in zip(*rows)]
    commas = (cell for cells in columns for cell in cells if "," in cell)
    has_commas = any(spelt.is_number(cell) and not re.fullmatch(spelt.NUMBER["."], cell) for cell in commas)
    numbers = PlainNumbers(decimal or ("," if has_commas else "."))
    if numbers.decimal == separator:
        return numbers
    is_settled = bool(decimal) or (separator == "," and len(rows) >= _ROWS_THAT_SHOW_A_STYLE)
    for place, cells in enumerate(columns):
        if gaps := sorted((cells & spelt.MISSING) - {""}):
            numbers.missing[place] = gaps[0]
        values = cells - {"", *gaps[:1]}
        lines = "\n".join(values) + "\n"
        if re.fullmatch(f"(?:{_INTEGER}\n)+", lines):
            numbers.dtypes[place] = pl.Int64()
        elif re.fullmatch(f"(?:(?>{_FLOAT[numbers.decimal]})\n)+", lines):
            marked = (cell for cell in values if numbers.decimal in cell)
            if any(is_settled or not re.fullmatch(_DOUBTFUL, cell) for cell in marked):
                numbers.dtypes[place] = pl.Float64()
    return numbers
