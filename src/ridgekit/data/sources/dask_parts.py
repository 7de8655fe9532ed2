"""Dask arrays and data frames.

Only summaries travel, and they merge in a fixed tree, so a lost worker changes nothing.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ridgekit.data.row_numbers import RowError
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import Part, is_dask, per_row
from ridgekit.data.sources.source import Result
from ridgekit.errors import RidgekitError, RidgekitWarning
from ridgekit.linalg.threads import using_threads

BRANCHES = 8
# Words in the names of the tasks that gather a partition's rows in whatever order they arrive.
SHUFFLE_TASKS = ("shuffle", "p2p")
UNORDERED = "Dask shuffles these rows into another order each time that they are computed"


class DaskParts:
    count: int | None = None

    def __init__(self, inputs: Inputs) -> None:
        X = inputs.X
        if _is_array(X):
            if X.ndim != 2:
                raise RidgekitError(f"X must have two dimensions, rows by columns, but it has {X.ndim}")
            X = X.rechunk({1: -1})
        self._X, roles = X, per_row(inputs)
        emptied: dict[str, Any] = dict.fromkeys(roles)
        self._template = replace(inputs, X=None, **emptied)
        joined = {name: values for name, values in roles.items() if _shares_partitions(X, values)}
        self._pieces = _joined_pieces({"X": X, **joined})
        apart = {name: values for name, values in roles.items() if name not in joined}
        if apart and any(map(_order_varies, [X, *filter(is_dask, apart.values())])):
            raise RidgekitError(
                f"{UNORDERED}, so X cannot be paired with {next(iter(apart))}; "
                "take both from one Dask data frame, or persist() it first"
            )
        if inputs.y is None and _order_varies(X):
            message = f"{UNORDERED}; persist() the frame first, so that the results line up with its rows"
            warnings.warn(message, RidgekitWarning, stacklevel=2)
        self._apart = {name: self._cut_like_x(name, values) for name, values in apart.items()}
        # Folds go by position, so a fit needs the rows in one order on every pass.
        self._sort = inputs.y is not None and not apart and not _is_array(X) and _is_shuffled(self._pieces)

    def first(self) -> Inputs:
        from dask import delayed

        for pieces in self._arguments():
            inputs: Inputs = delayed(_inputs)(self._job(), *pieces).compute(optimize_graph=False)
            if len(inputs.X):
                break
        return inputs

    def fold(self, function: Callable[[Part], Result], merge: Callable[[Result, Result], Result]) -> Result:
        from dask import delayed

        job = self._job(function, merge)
        level = [delayed(_run)(job, number, *pieces) for number, pieces in enumerate(self._arguments())]
        while len(level) > 1:
            level = [
                delayed(_merge)(job, *level[start : start + BRANCHES])
                for start in range(0, len(level), BRANCHES)
            ]
        try:
            result: Result = level[0].compute(optimize_graph=False)
        except RowError as error:
            error.row += sum(self._lengths[: error.partition])
            raise
        return result

    def _job(self, function: Any = None, merge: Any = None) -> Any:
        from dask import delayed

        # The state goes into the graph once, as one opaque task: scattered data would die with its worker.
        return delayed(_Job(function, merge, self._template, list(self._apart), self._sort), traverse=False)

    def _arguments(self) -> list[tuple[Any, ...]]:
        return list(zip(self._pieces, *self._apart.values()))

    @cached_property
    def _lengths(self) -> tuple[int, ...]:
        import dask

        if _is_array(self._X) and not np.isnan(self._X.shape[0]):
            return tuple(self._X.chunks[0])
        return tuple(dask.compute(*map(dask.delayed(_length), self._pieces), optimize_graph=False))

    def _cut_like_x(self, name: str, values: Any) -> list[Any]:
        import dask.array

        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        if not is_dask(values):
            values = dask.array.from_array(np.asarray(values), chunks=-1)
        array = values.compute_chunk_sizes() if np.isnan(values.shape[0]) else values
        if array.shape[0] != sum(self._lengths):
            raise RidgekitError(f"X has {sum(self._lengths):,} rows, but {name} has {array.shape[0]:,}")
        return _pieces(array.rechunk((self._lengths, *array.shape[1:])))


def _is_array(collection: Any) -> bool:
    # A data frame's columns are its attributes too, so the class is asked.
    return hasattr(type(collection), "rechunk")


def _shares_partitions(X: Any, values: Any) -> bool:
    """Whether both come from one frame, by steps that work on one partition at a time."""
    if not is_dask(values) or _is_array(X) or _is_array(values):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(X.expr, values.expr))


def _pieces(collection: Any) -> list[Any]:
    pieces = collection.to_delayed()
    return list(pieces.ravel() if isinstance(pieces, np.ndarray) else pieces)


def _joined_pieces(collections: dict[str, Any]) -> list[Any]:
    """For each partition, a dict of the collections' pieces.

    Dask optimises each collection apart, into partitions and orders of its own, so they are first made one.
    """
    from dask import delayed

    X, *others = collections.values()
    if not others:
        return [delayed(_named)(piece, names="X") for piece in _pieces(X)]
    settings = {"meta": X._meta, "enforce_metadata": False, "transform_divisions": False}
    return _pieces(X.map_partitions(_named, *others, names=" ".join(collections), **settings))


def _named(*pieces: Any, names: str) -> dict[str, Any]:
    X, *others = pieces
    if not all(X.index.equals(other.index) for other in others):
        raise RidgekitError("X and y, the weights or the groups differ in their rows; filter them alike")
    return dict(zip(names.split(), pieces))


def _length(pieces: dict[str, Any]) -> int:
    return len(pieces["X"])


def _is_shuffled(pieces: list[Any]) -> bool:
    from dask.utils import key_split

    return any(word in task for task in set(map(key_split, pieces[0].dask)) for word in SHUFFLE_TASKS)


def _order_varies(collection: Any) -> bool:
    """A sort by distinct keys is a shuffle too, so two passes are compared."""
    import dask

    def fingerprints() -> Any:
        return dask.compute(*map(dask.delayed(_fingerprint), _pieces(collection)))

    return _is_shuffled(_pieces(collection)) and bool(fingerprints() != fingerprints())


def _fingerprint(piece: Any) -> int:
    return hash(tuple(_row_hashes([piece]).tolist()))


def _row_hashes(pieces: list[Any]) -> Any:
    import pandas as pd

    columns = pd.concat([pd.DataFrame(piece).reset_index(drop=True) for piece in pieces], axis=1)
    return pd.util.hash_pandas_object(columns, index=False).to_numpy()


class _Job:
    def __init__(self, function: Any, merge: Any, template: Inputs, apart: list[str], sort: bool) -> None:
        self.function, self.merge = function, merge
        self.template, self.apart, self.sort = template, apart, sort


def _inputs(job: _Job, joined: dict[str, Any], *apart: Any) -> Inputs:
    if job.sort:
        order = np.argsort(_row_hashes(list(joined.values())))
        joined = {name: piece.iloc[order] for name, piece in joined.items()}
    return replace(job.template, **joined, **dict(zip(job.apart, apart)))


def _run(job: _Job, number: int, *pieces: Any) -> Any:
    # Dask already runs a task on each thread.
    with using_threads(1):
        try:
            return job.function(Part(_inputs(job, *pieces), number, 0))
        except RowError as error:
            error.partition = number
            raise


def _merge(job: _Job, first: Any, *others: Any) -> Any:
    for other in others:
        first = job.merge(first, other)
    return first
