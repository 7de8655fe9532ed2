"""Dask arrays and data frames.

Only summaries travel, and they merge in a fixed tree, so a lost worker changes nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ridgekit.data.parts import Part, Result, is_dask
from ridgekit.data.rows import Inputs
from ridgekit.errors import RidgekitError
from ridgekit.linalg.threads import using_threads

BRANCHES = 8


class DaskParts:
    count: int | None = None

    def __init__(self, inputs: Inputs) -> None:
        X = inputs.X
        if hasattr(X, "chunks"):
            if X.ndim != 2:
                raise RidgekitError(f"X must have two dimensions, rows by columns, but it has {X.ndim}")
            X = X.rechunk({1: -1})
        self._X = X
        self._template = replace(inputs, X=None, y=None, weight=None, groups=None)
        named = inputs.target_names is not None
        roles = [inputs.y, inputs.weight, inputs.groups]
        pieces = _pieces(X)
        columns = [
            [role] * len(pieces)
            if role is None or isinstance(role, str) or (named and role is inputs.y)
            else self._aligned(role)
            for role in roles
        ]
        self._pieces = list(zip(pieces, *columns))

    def first(self) -> Inputs:
        import dask

        for piece in self._pieces:
            X, y, weight, groups = dask.compute(*piece)
            if len(X):
                break
        return replace(self._template, X=X, y=y, weight=weight, groups=groups)

    def fold(self, function: Callable[[Part], Result], merge: Callable[[Result, Result], Result]) -> Result:
        from dask import delayed

        # The state goes into the graph once, as one opaque task: scattered data would die with its worker.
        job = delayed(_Job(function, merge, self._template), traverse=False)
        level = [delayed(_run)(job, number, *piece) for number, piece in enumerate(self._pieces)]
        while len(level) > 1:
            level = [
                delayed(_merge)(job, *level[start : start + BRANCHES])
                for start in range(0, len(level), BRANCHES)
            ]
        result: Result = level[0].compute(optimize_graph=False)
        return result

    @cached_property
    def _lengths(self) -> tuple[int, ...]:
        import dask

        rows: Any = self._X.chunks[0] if hasattr(self._X, "chunks") else (np.nan,)
        return tuple(dask.compute(*map(dask.delayed(len), _pieces(self._X))) if np.isnan(sum(rows)) else rows)

    def _aligned(self, values: Any) -> list[Any]:
        """Targets, weights or groups, cut where X is."""
        import dask.array

        X = self._X
        if hasattr(values, "divisions") and getattr(X, "divisions", None) == values.divisions:
            return _pieces(values)
        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        array = values if is_dask(values) else dask.array.from_array(np.asarray(values), chunks=-1)
        array = array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array
        if array.shape[0] != sum(self._lengths):
            raise RidgekitError(
                f"X has {sum(self._lengths):,} rows, but y, the weights or the groups have {array.shape[0]:,}"
            )
        return _pieces(array.rechunk((self._lengths, *array.shape[1:])))


def _pieces(collection: Any) -> list[Any]:
    pieces = collection.to_delayed()
    return list(pieces.ravel() if isinstance(pieces, np.ndarray) else pieces)


class _Job:
    def __init__(
        self, function: Callable[[Part], Any], merge: Callable[[Any, Any], Any], template: Inputs
    ) -> None:
        self.function, self.merge, self.template = function, merge, template


def _run(job: _Job, number: int, X: Any, y: Any, weight: Any, groups: Any) -> Any:
    # Dask already runs a task on each thread.
    with using_threads(1):
        return job.function(Part(replace(job.template, X=X, y=y, weight=weight, groups=groups), number, 0))


def _merge(job: _Job, first: Any, *others: Any) -> Any:
    for other in others:
        first = job.merge(first, other)
    return first
