"""One file of a table, and the files whose columns already have types: Parquet and Arrow."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import polars as pl

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.header import ROW_NAMES
from ridgekit.tables.stored_index import UNNAMED, index_columns

BYTES_PER_CELL = 8
BYTES_PER_TEXT_CELL = 32


class TablePart(ABC):
    label: str
    schema: dict[str, pl.DataType]  # String wherever the cells still have to be typed
    separator: str | None
    decimal: str = "."  # the mark that was in the text of any column that arrives as floats
    notices: list[str]
    index: Collection[str] = ()  # the columns that store a data frame's index
    folder_keys: Collection[str] = ()  # the columns that come from the names of folders

    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly the bytes that the rows need in memory."""

    @abstractmethod
    def blocks(
        self, keys: Mapping[str, str], verbatim: Collection[str], rows: int | None
    ) -> Iterator[pl.DataFrame]:
        """The columns that `keys` names, each under its key, in blocks of about `rows` (None: any size).

        Text columns that are not `verbatim` may arrive as numbers in blocks where that loses nothing.
        """


def lazy_batches(frame: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """The result of a query, `rows` at a time."""
    yield from frame.collect_batches(chunk_size=rows, lazy=True)


@contextmanager
def naming_damage(label: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file into one line that names the file."""
    errors += (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except RidgekitError:
        raise
    except errors as error:
        cause = getattr(error, "strerror", None) or (str(error).strip().splitlines() or ["damaged"])[0]
        remedy = "check its permissions" if isinstance(error, PermissionError) else "save or copy it again"
        raise RidgekitError(f"{label} cannot be read ({cause[:120]}); {remedy}") from error


class FramePart(TablePart):
    """A file that polars scans, or a frame in memory."""

    def __init__(
        self, frame: pl.LazyFrame, label: str, separator: str | None = ",", metadata: bytes = b""
    ) -> None:
        self.label, self.separator = label, separator
        self.notices = []
        self._frame = frame
        with naming_damage(label):
            schema = frame.collect_schema()
        names = list(schema)
        unnamed = next(filter(UNNAMED.fullmatch, names), None) if ROW_NAMES not in names else None
        names = [ROW_NAMES if name == unnamed else name for name in names]
        if len({name.strip() for name in names}) == len(names):
            names = [name.strip() for name in names]
        self.schema = dict(zip(names, schema.dtypes()))
        self.index = index_columns(names, metadata) | ({ROW_NAMES} if unnamed else set())
        self._places = {name: place for place, name in enumerate(names)}

    @cached_property
    def count(self) -> int:
        with naming_damage(self.label):
            return int(self._frame.select(pl.len()).collect().item())

    @property
    def size(self) -> int:
        widths = (
            BYTES_PER_CELL if dtype.is_numeric() else BYTES_PER_TEXT_CELL for dtype in self.schema.values()
        )
        return self.count * sum(widths)

    def blocks(
        self, keys: Mapping[str, str], verbatim: Collection[str], rows: int | None
    ) -> Iterator[pl.DataFrame]:
        # By position, since polars would take a name such as ^a$ or * for a pattern.
        query = self._frame.select(pl.nth([self._places[name] for name in keys]))
        with naming_damage(self.label):
            for block in lazy_batches(query, rows) if rows else [query.collect()]:
                block.columns = list(keys.values())
                yield block
