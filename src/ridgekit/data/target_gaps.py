"""Where targets have gaps in different rows, each keeps every row that it has a value in."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.hashing import Hashes, scramble
from ridgekit.data.sources.source import Block, MemorySource, with_targets
from ridgekit.data.sources.stream import StreamSource
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices, to_numpy
from ridgekit.linalg.memory import block_rows


def by_pattern(dataset: Dataset) -> Iterator[tuple[Indices, Dataset]]:
    """The targets that have the same rows, each with a dataset of those rows."""
    counts, hashes = dataset.source.reduce(_presence, add, block_rows(dataset.target.count))
    patterns = defaultdict(list)
    for place, (label, count, pattern) in enumerate(zip(dataset.target.labels, counts, hashes)):
        if count < 2:
            raise RidgekitError(f"the target {label!r} has {count} value(s); checking a model takes two")
        patterns[int(count), pattern].append(place)
    return (
        (np.array(places), _of_targets(dataset, places, count)) for (count, _), places in patterns.items()
    )


def present(targets: Indices, block: Block) -> Block:
    """Those targets, in the rows that have them. They must have the same gaps."""
    return with_targets(targets, block[_rows_with(block, targets[0])])


def _rows_with(block: Block, target: int) -> Indices:
    return np.flatnonzero(~np.isnan(to_numpy(block.y[:, target])))


def _presence(block: Block) -> Hashes:
    """For each target, the count of its rows and a hash of which they are."""
    has = (~np.isnan(to_numpy(block.y))).astype(np.uint64)
    return np.stack([has.sum(axis=0), scramble(block.positions) @ has])


def _of_targets(dataset: Dataset, places: list[int], count: int) -> Dataset:
    targets = np.array(places)
    dataset = replace(dataset, target=dataset.target.only(places), has_target_gaps=False)
    if isinstance(dataset.source, StreamSource):
        return replace(dataset, source=dataset.source.changed(partial(present, targets), count))
    block = dataset.source.resident.block
    rows = _rows_with(block, places[0])
    kept = np.ones(len(block), bool) if dataset.kept is None else dataset.kept
    return replace(
        dataset,
        source=MemorySource(replace(with_targets(targets, block[rows]), place=0)),
        kept=np.bincount(np.flatnonzero(kept)[rows], minlength=len(kept)) > 0,
        times=None if dataset.times is None else dataset.times[rows],
    )
