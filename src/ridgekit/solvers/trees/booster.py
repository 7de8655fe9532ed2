"""One run of LightGBM, for any loss."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ridgekit.bases.forest import Forest, TreeInputs
from ridgekit.linalg.backend import Array, Floats
from ridgekit.losses.links import Link
from ridgekit.losses.loss import Loss

ROWS_PER_BIN, FEWEST_COLUMNS = 60, 3
BINNING = {"use_missing": False, "feature_pre_filter": False, "verbosity": -1}
# The same trees whatever the number of threads.
REPEATABLE = {"deterministic": True, "force_col_wise": True}


class GrownTrees(NamedTuple):
    """The arrays of a `Forest`."""

    outputs: Array
    split_counts: Array
    columns: Array
    thresholds: Floats
    children: Array
    values: Floats


class ScaledLoss:
    """The loss in units of its own scale, as LightGBM's settings and its float32 sums are absolute."""

    def __init__(self, loss: Loss, y: Floats, weights: Floats) -> None:
        self._loss, self._y, self._weights = loss, y, (weights / weights.mean())[:, None]
        self.start = loss.best_constants(y, weights)
        curvature = loss.typical_curvatures(y, self.start, weights).clip(1e-300)
        self._is_robust = loss.link is Link.IDENTITY and not loss.gives_logits
        self._curvature = curvature if self._is_robust else np.full_like(curvature, curvature.mean())
        slopes = loss.gradient(y, self.start + 0 * y)
        self.unit = np.sqrt((self._weights * slopes**2).mean(axis=0)) / curvature if self._is_robust else 1.0

    def __call__(self, raw: Floats, _: Any) -> tuple[Floats, Floats]:
        scores = self.start + self.unit * raw.reshape(self._y.shape)
        weights = self._weights / self._curvature
        slopes = self._loss.gradient(self._y, scores) * weights / np.maximum(self.unit, 1e-300)
        # A robust loss is flat in most rows, where a Newton step would be endless.
        curvature = np.maximum(self._loss.curvature(self._y, scores), self._curvature * self._is_robust)
        return slopes.reshape(raw.shape), (curvature * weights + 1e-12).reshape(raw.shape)


class BinnedRows:
    """The rows that trees are grown on. Several boosters may share them.

    LightGBM bins the two sides of 0 apart, so it is shown each input's rise above its least value.
    """

    def __init__(self, inputs: Floats, seed: int, threads: int) -> None:
        from lightgbm import Dataset

        self.low, spread = inputs.min(axis=0), np.ptp(inputs, axis=0)
        self.spread = np.where(spread > 0, spread, 1.0)
        # With few rows, going through the bins costs more than filling them.
        bins = int(np.clip(len(inputs) // ROWS_PER_BIN, 48, 255))
        self.settings = BINNING | {"max_bin": bins, "seed": seed, "num_threads": threads}
        self.dataset = Dataset(self.scaled(inputs), np.zeros(len(inputs)), params=self.settings).construct()
        self.can_split = any(self.dataset.feature_num_bin(place) > 1 for place in range(len(spread)))

    def scaled(self, inputs: Floats) -> Floats:
        rises: Floats = inputs - self.low
        rises /= self.spread
        return rises


class Booster:
    def __init__(self, rows: BinnedRows, objective: ScaledLoss, settings: dict[str, Any]) -> None:
        import lightgbm

        self._rows, self._objective = rows, objective
        self._outputs, self._threads = len(objective.start), settings["num_threads"]
        fixed = {"objective": "none", "metric": "none", "num_class": self._outputs}
        # A tree needs a few columns to find an interaction.
        share = max(settings.get("feature_fraction", 1.0), min(FEWEST_COLUMNS / len(rows.low), 1.0))
        settings = settings | {"feature_fraction": share}
        if signs := settings.get("monotone_constraints"):
            settings = settings | {"monotone_constraints": signs + [0] * (len(rows.low) - len(signs))}
        self._booster = lightgbm.Booster(rows.settings | REPEATABLE | fixed | settings, rows.dataset)
        self.rounds = [0]  # in all, after each call of `grow`

    def grow(self, rounds: int, tested: Floats) -> Floats:
        """Adds a tree for each round and output. Gives what they add to the scores of the `tested` inputs."""
        # Each thread has its own log level, which only a call with settings changes.
        self._raw(self._rows.low[None], 0, 1)
        before = self._booster.current_iteration()
        for _ in range(rounds * self._rows.can_split):
            self._booster.update(fobj=self._objective)
        self.rounds.append(after := self._booster.current_iteration())
        if after == before or not len(tested):
            return np.zeros((len(tested), self._outputs))
        return np.reshape(self._raw(tested, before, -1), (len(tested), -1)) * self._objective.unit

    def lengthen_steps(self, factor: float) -> None:
        self._booster.reset_parameter({"learning_rate": factor * self._booster.params["learning_rate"]})

    def trees(self, stages: int, share: float) -> GrownTrees:
        """Those of the first calls of `grow`, with their values times `share`."""
        text = self._booster.model_to_string(self.rounds[stages])

        def field(name: str, dtype: type = np.int32) -> Array:
            return np.fromstring(" ".join(re.findall(f"\n{name}=(.*)", text)), dtype, sep=" ")

        leaves, columns, values = field("num_leaves"), field("split_feature"), field("leaf_value", float)
        outputs, has_splits = np.arange(len(leaves), dtype=np.int32) % self._outputs, leaves > 1
        values *= share * np.broadcast_to(self._objective.unit, self._outputs)[outputs.repeat(leaves)]
        return GrownTrees(
            outputs[has_splits],
            (leaves[has_splits] - 1).astype(np.int8),
            columns,
            self._rows.low[columns] + self._rows.spread[columns] * field("threshold", float),
            np.column_stack([field("left_child"), field("right_child")]).astype(np.int8),
            values[has_splits.repeat(leaves)],
        )

    def _raw(self, inputs: Floats, first: int, rounds: int) -> Any:
        quietly = {"num_threads": self._threads, "verbosity": -1}
        return self._booster.predict(self._rows.scaled(inputs), first, rounds, raw_score=True, **quietly)


def forest_of(inputs: TreeInputs, outputs: int, parts: Sequence[GrownTrees]) -> Forest:
    first, one = np.zeros(1, np.int32), np.ones(1, np.int8)
    stump = GrownTrees(first, one, first, np.zeros(1), np.array([[-1, -2]], np.int8), np.zeros(2))
    fields = zip(*([part for part in parts if len(part.outputs)] or [stump]))
    return Forest(inputs, outputs, *map(np.concatenate, fields))
