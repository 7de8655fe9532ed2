"""Boosting in every split side by side, until the held-out loss of all of them together stops falling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import Floats, Indices, Mask
from ridgekit.linalg.threads import parallel_map, thread_count
from ridgekit.losses.loss import Loss
from ridgekit.solvers.trees.booster import BinnedRows, Booster, GrownTrees, ScaledLoss
from ridgekit.solvers.trees.projections import Projector

ROUNDS_PER_STAGE, PATIENCE = 20, 2
# The rounds times the learning rate, past which little is left to gain.
MOST_PROGRESS = 80
# A stage that lowers the loss by less than this share is not worth its trees.
WORTHWHILE = 5e-4
# Trees that stay behind a rival get a small weight in a blend, and none with this multiple of its error.
WORTHWHILE_BEHIND, USELESS = 2e-3, 1.2
# Where they still trail after these stages, longer steps save many trees and cost the blend little.
HURRYING_STAGES, HURRY = (4, 7), 1.7


@dataclass(frozen=True)
class Split:
    layer: int  # of the held-out predictions
    counts: Floats  # how many times each row is trained on
    tested: Mask
    share: float  # of its trees in the final model


@dataclass(frozen=True)
class Boosted:
    held_out: Floats
    intercept: Floats
    trees: Callable[[float], list[GrownTrees]]  # with their values times a factor


@dataclass(frozen=True)
class _SplitRows:
    split: Split
    binned: BinnedRows
    objective: ScaledLoss
    tested_inputs: Floats


class Boosting:
    def __init__(
        self,
        block: Block,
        loss: Loss,
        splits: Sequence[Split],
        projector: Projector,
        folds: Indices,
        seed: int,
    ) -> None:
        """`folds` are for the statistics of the rows that are trained on."""
        self._threads, self._seed = max(thread_count() // len(splits), 1), seed
        self._shape = (1 + max(split.layer for split in splits), *block.y.shape)

        def prepared(split: Split) -> _SplitRows:
            weights, trained = split.counts * block.weights, split.counts > 0
            inputs = projector.cross_fitted(weights, folds)
            objective = ScaledLoss(loss, block.y[trained], weights[trained])
            return _SplitRows(
                split, BinnedRows(inputs[trained], seed, self._threads), objective, inputs[split.tested]
            )

        self._rows = parallel_map(prepared, splits)

    def run(self, settings: dict[str, Any], error_of: Callable[[Floats], float], rival: float) -> Boosted:
        """One number of rounds for all splits, so that stopping hardly flatters the held-out loss.

        It stops sooner where the error is unlikely ever to fall below the `rival`'s.
        """
        held_out, boosters = np.full(self._shape, np.nan), []
        for number, rows in enumerate(self._rows):
            own = {"seed": self._seed + number, "num_threads": self._threads}
            boosters.append(Booster(rows.binned, rows.objective, settings | own))
            held_out[rows.split.layer, rows.split.tested] = rows.objective.start
        runs = list(zip(boosters, self._rows))
        best, lowest, stages = held_out.copy(), error_of(held_out), 0
        for stage in range(1, 2 + int(MOST_PROGRESS / settings["learning_rate"]) // ROUNDS_PER_STAGE):
            changes = parallel_map(lambda run: run[0].grow(ROUNDS_PER_STAGE, run[1].tested_inputs), runs)
            for rows, change in zip(self._rows, changes):
                held_out[rows.split.layer, rows.split.tested] += change
            if (error := error_of(held_out)) < lowest - WORTHWHILE * (stage - stages) * abs(lowest):
                # What is left to gain falls about as 1/√stage, and so is 2·stage times the last gain.
                hoped = error - 2 * stage * (lowest - error)
                hardly_helps = hoped > rival and lowest - error < WORTHWHILE_BEHIND * abs(lowest)
                best, lowest, stages = held_out.copy(), error, stage
                if hardly_helps or hoped > USELESS * rival:
                    break
                if stage in HURRYING_STAGES and error > rival:
                    for booster in boosters:
                        booster.lengthen_steps(HURRY)
            elif stage >= stages + PATIENCE:
                break

        def trees(factor: float) -> list[GrownTrees]:
            kept = [(booster, share) for booster, rows in runs if (share := factor * rows.split.share)]
            return parallel_map(lambda run: run[0].trees(stages, run[1]), kept) if stages else []

        return Boosted(
            best, np.sum([rows.split.share * rows.objective.start for rows in self._rows], axis=0), trees
        )
