"""Handing Parquet files to a Dask cluster, whose workers must see them under the same paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ridgekit.errors import RidgekitError
from ridgekit.tables.reading.table import Table

CONNECT_SECONDS = 10


@contextmanager
def on_cluster(address: str, table: Table, columns: list[str]) -> Iterator[Any]:
    try:
        import dask.dataframe
        from distributed import Client
    except ImportError:
        raise RidgekitError("--scheduler needs Dask; install ridgekit with its `dask` extra") from None
    if table.count is None or not table.paths:
        raise RidgekitError("--scheduler takes Parquet files; convert the table, or leave the option out")
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise RidgekitError(
            f"no Dask scheduler answers at {address!r}; start one, or check the address"
        ) from error
    with client:
        yield dask.dataframe.read_parquet([str(path.resolve()) for path in table.paths], columns=columns)
