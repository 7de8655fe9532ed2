"""Lines of a text file that an output can repeat as they are, which saves taking their cells apart."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Lines:
    """Stands in for the frame of their cells. Each line ends in a line feed, and none has a quote."""

    data: bytes
    count: int
    columns: list[str]
    added: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __len__(self) -> int:
        return self.count

    def iter_slices(self, rows: int) -> Iterator["Lines"]:
        if self.count <= rows:
            yield self
            return
        starts = np.append(0, np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1)
        for first in range(0, self.count, rows):
            last = min(first + rows, self.count)
            yield replace(self, data=self.data[starts[first] : starts[last]], count=last - first)

    def rename(self, names: Mapping[str, str]) -> "Lines":
        return replace(self, columns=[names.get(name, name) for name in self.columns])

    def hstack(self, columns: list[pl.Series]) -> "Lines":
        added = pl.DataFrame(columns)
        return replace(self, columns=[*self.columns, *added.columns], added=added)

    def joined(self, added: pl.DataFrame, separator: str) -> bytes:
        """Each line with its row of `added` at its end."""
        # A cell may hold a line feed, so the rows are told apart by a mark that no cell will.
        mark = secrets.token_hex(8)
        rows = added.write_csv(include_header=False, separator=separator, line_terminator=f"\n{mark}")
        template = self.data.replace(b"%", b"%%").replace(b"\n", f"{separator}%b".encode())
        return template % tuple(rows.encode().split(mark.encode())[:-1])
