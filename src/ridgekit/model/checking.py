"""How new rows differ from the training rows, and whether the stated error holds for them."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.records import are_records, records_frame
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import is_dask, is_stored, opened
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Mask, dense, is_sparse, to_numpy
from ridgekit.model.evaluation import NoTargetError, held_out_measures, measured
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows
from ridgekit.model.population import Histograms, flagged_gaps
from ridgekit.model.predicting import over_tables

LEVEL = 0.9
# A column has moved where its distance is at least this, and more than chance gives at these odds.
LEAST_DISTANCE, CHANCE = 0.1, 0.01
LEVELS_NAMED, ROUNDING = 5, 1e-12


@dataclass(frozen=True)
class _Counts:
    """Of some new rows. Every field merges by adding."""

    rows: int
    gaps: Floats  # for each column used, like the next
    new_gaps: Floats
    sums: Floats  # for each measured column, like the next two
    outside: Floats
    below: Floats
    having: Floats
    new_levels: Counter[tuple[int, str]]  # by the column's place and the level

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))


def checked(model: Model, inputs: Inputs) -> dict[str, Any]:
    """Plain JSON types. Without a `y`, the target is looked for under its own name."""
    inputs = replace(inputs, X=opened(inputs.X, model.column_formats)) if is_stored(inputs.X) else inputs
    histograms = model.population.value.histograms if model.population else None
    counts = reduce(
        _Counts.__add__, over_tables(model, partial(_counts, model, histograms), inputs.X, typing=True)[0]
    )
    if not counts.rows:
        raise RidgekitError("the table has no rows to check")
    columns = _columns(model, counts)
    if histograms is not None:
        _add_movement(model, histograms, counts, list(columns.values()))
    moved = [name for name, column in columns.items() if column["moved"]]
    y = _own_target(model, inputs.X) if inputs.y is None else inputs.y
    errors = None if y is None else _errors(model, replace(inputs, y=y))
    return {"rows": counts.rows, "moved": moved, "columns": columns, "errors": errors}


def _counts(model: Model, histograms: Histograms | None, table: Any, rows: NewRows) -> _Counts:
    encoding, X = model.encoding, to_numpy(rows.X)
    size, new_levels = len(encoding.fill) + len(encoding.dates), Counter[tuple[int, str]]()
    outside, none = np.zeros(size), np.zeros(0)
    if model.ranges is not None:
        outside[encoding.owners[model.ranges.columns]] = model.ranges.count_outside(X)
    # The gaps of a wide sparse matrix would take a dense one.
    if is_sparse(X) and not encoding.categories and histograms is None and not rows.unknown:
        return _Counts(X.shape[0], np.zeros(size), np.zeros(size), none, outside, none, none, new_levels)
    gaps = flagged_gaps(encoding, X)
    known = gaps.sum(axis=0)
    for place, unknown in rows.unknown.items():
        if place >= size:
            labels = table.labels(encoding.used[place])
            found = Counter(labels.lookup(labels.texts, "")[unknown & (labels.codes >= 0)].tolist())
            new_levels.update({(place, level): count for level, count in found.items()})
            unknown = unknown & (labels.codes < 0)
        gaps[:, place] |= unknown
    counts = _Counts(
        len(gaps), gaps.sum(axis=0), gaps.sum(axis=0) - known, none, outside, none, none, new_levels
    )
    if histograms is None:
        return counts
    values, present = dense(X[:, np.flatnonzero(encoding.measured)]).astype(np.float64), ~gaps[:, :size]
    return replace(
        counts,
        sums=(values * present).sum(axis=0),
        below=np.array([((values <= edge) & present).sum(axis=0) for edge in histograms.edges]),
        having=np.asarray((X[:, histograms.common] != 0).sum(axis=0)),
    )


def _columns(model: Model, counts: _Counts) -> dict[str, dict[str, Any]]:
    encoding = model.encoding
    kinds = (
        ["number"] * len(encoding.fill)
        + ["date"] * len(encoding.dates)
        + ["category"] * len(encoding.categories)
    )
    levels = [Counter[str]() for _ in encoding.categories]
    for (place, level), count in counts.new_levels.items():
        levels[place - len(counts.outside)][level] = count
    columns = {}
    for place, (name, kind) in enumerate(zip(encoding.used, kinds)):
        column: dict[str, Any] = {"kind": kind, "distance": None, "moved": False}
        if kind == "category":
            new = levels[place - len(counts.outside)]
            column["new_levels"] = new.total() / counts.rows
            column["new_level_names"] = [level for level, _ in new.most_common(LEVELS_NAMED)]
        else:
            column["shift"] = None
            column["outside"] = None if model.ranges is None else float(counts.outside[place] / counts.rows)
        gaps, new_gaps = (float(one[place] / counts.rows) for one in (counts.gaps, counts.new_gaps))
        columns[name] = column | {"gaps": gaps, "training_gaps": None, "new_gaps": new_gaps}
    return columns


def _add_movement(model: Model, old: Histograms, new: _Counts, columns: list[dict[str, Any]]) -> None:
    """The distance is the share of the rows that would have to change for the column to be as it was.

    For numbers and dates that is Kolmogorov's at the deciles, and for levels the total variation.
    """
    encoding, size = model.encoding, len(old.means)
    rows = np.full(len(columns), float(new.rows))
    rows[:size] -= new.gaps[:size]
    gaps, chance = np.abs(new.gaps / new.rows - old.gaps), np.zeros(len(columns))
    distances = np.zeros(len(columns))
    distances[:size] = np.abs(new.below / rows[:size].clip(1) - old.below).max(axis=0) * (rows[:size] > 0)
    changes, owners = new.having / new.rows - old.having, encoding.owners[old.common]
    for place in range(size, len(columns)):
        levels = (owners == place) & (old.common < encoding.level_starts[-1])
        variation = (np.abs(changes[levels]).sum() + abs(changes[levels].sum())) / 2
        distances[place] = max(variation, np.abs(changes[owners == place]).max(initial=0))
        # Each level's share differs a little by chance, and those differences add up.
        chance[place] = np.sqrt(old.having[levels] * (1 - old.having[levels]) / (2 * np.pi)).sum()
    chance += np.sqrt(np.log(2 * (len(columns) + len(old.common)) / CHANCE) / 2)
    moved = _is_clear(distances, chance, old.rows * (1 - old.gaps), rows) | _is_clear(
        gaps, chance, old.rows, new.rows
    )
    for place, column in enumerate(columns):
        column["distance"], column["moved"] = float(max(distances[place], gaps[place])), bool(moved[place])
        column["training_gaps"] = float(old.gaps[place])
        if place < size and rows[place] and old.deviations[place] > ROUNDING * np.abs(old.means[place]):
            column["shift"] = float(
                (new.sums[place] / rows[place] - old.means[place]) / old.deviations[place]
            )


def _is_clear(distances: Floats, chance: Floats, *rows: Floats | int) -> Mask:
    """`chance` is in units of the root of the summed reciprocals of both tables' `rows`."""
    spread = np.sqrt(sum(1 / np.maximum(count, 1) for count in rows))
    return np.asarray(distances > np.maximum(chance * spread, LEAST_DISTANCE))


def _own_target(model: Model, X: Any) -> list[str] | str | None:
    """The names of the model's targets, if the table has them all."""
    if not (names := list(model.target.names or ())) or set(names) & set(model.encoding.used):
        return None
    try:
        if is_stored(X):
            names = list(map(X.find, names))
        elif are_records(X):
            records_frame(X, names)
        elif not is_frame(X) or not set(names) <= set(X.columns if is_dask(X) else Frame(X).names):
            return None
    except RidgekitError:
        return None
    return names[0] if len(names) == 1 else names


def _errors(model: Model, inputs: Inputs) -> dict[str, Any] | None:
    """For each target, each measure as it was stated and as it is."""
    try:
        found = measured(model, inputs, level=LEVEL if model.target.classes is None else None)
    except NoTargetError:
        return None
    targets = {}
    for place, label in enumerate(model.target.labels):
        stated = held_out_measures(model, place) | {"coverage": LEVEL}
        targets[label] = {
            name: {"stated": stated.get(name), "actual": float(np.atleast_1d(values)[place])}
            for name, values in found.items()
            if not name.startswith("rows") and name != "r2"
        }
    return {"rows": found["rows"], "targets": targets}
