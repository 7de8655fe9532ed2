"""Table files as people save them, read into typed polars frames.

Each file is a *part* that yields blocks of cells. A *survey* counts what the cells of each column look like,
`deciding` turns those counts into a format or a refusal, and `converting` applies the format.
"""

from ridgekit.data.reading.options import ReadOptions
from ridgekit.data.reading.parts import lazy_batches
from ridgekit.data.reading.table import Table, open_table

__all__ = ["ReadOptions", "Table", "lazy_batches", "open_table"]
