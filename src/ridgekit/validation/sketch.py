"""A few columns of every row of a stream. A sample seldom holds both of two copies."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.encoding import Encoding
from ridgekit.data.hashing import repeats
from ridgekit.data.sources.source import Block, joined
from ridgekit.linalg.backend import Indices, dense, like, to_numpy
from ridgekit.linalg.memory import TRIVIAL_BYTES
from ridgekit.validation.copies import MOST_COLUMNS, with_one_target

# The search holds several copies of the sketch.
BYTES_PER_NUMBER, FEWEST_COLUMNS, ROWS_AT_ONCE = 64, 3, 2000


def sketched(dataset: Dataset) -> tuple[Block, Encoding]:
    """The columns with the most values, which tell rows apart best, and an encoding that describes them."""
    encoding, source = dataset.encoding, dataset.source
    sample = to_numpy(dense(source.resident.block.X[:ROWS_AT_ONCE, : encoding.dense_size]))
    # A date's waves would count as further columns in which a stamp differs.
    order = np.lexsort((np.apply_along_axis(repeats, 0, sample), ~encoding.measured[: encoding.dense_size]))
    room = TRIVIAL_BYTES // (BYTES_PER_NUMBER * source.count)
    columns = np.sort(order[: np.clip(room, FEWEST_COLUMNS, MOST_COLUMNS)])
    of_block = partial(_sketch, columns, dataset.target.classes is not None)
    plain = Encoding(None, None, np.zeros(len(columns)), np.arange(0))
    return joined(source.reduce(of_block, add, ROWS_AT_ONCE)), plain


def _sketch(columns: Indices, classes: bool, block: Block) -> list[Block]:
    X = to_numpy(dense(block.X[:, like(columns, block.X)]))
    return [replace(with_one_target(block, classes), X=X)]
