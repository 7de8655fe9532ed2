"""The columns in which pandas and Dask store a frame's index."""

import json
import re
from collections.abc import Iterable

UNNAMED = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")


def index_columns(names: Iterable[str], metadata: bytes = b"") -> set[str]:
    """`metadata` is any stretch of bytes that holds pandas' description of the table."""
    found = re.search(rb'"index_columns": ?(\[.*?\]), ?"col', metadata)
    stated = json.loads(found[1]) if found else []
    return {name for name in names if name in stated or (name[:2] == "__" and UNNAMED.fullmatch(name))}
