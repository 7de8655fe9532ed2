"""The tree basis: trees with the best thresholds and trees with random ones, mixed by held-out loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ridgekit.bases.forest import MOST_LEAVES
from ridgekit.bases.specs import Trees
from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.diagnostics.held_out_scores import Tested
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Indices, double, to_numpy
from ridgekit.model.predictor import Member
from ridgekit.solvers.solver import Solution
from ridgekit.solvers.trees.booster import forest_of
from ridgekit.solvers.trees.boosting import Boosting, Split
from ridgekit.solvers.trees.projections import Projector
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.routes.feature_routes import Route
from ridgekit.tuning.search import rescored
from ridgekit.tuning.settings import CRITERIA, is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.validation_choice import Ability
from ridgekit.validation.outer_folds import as_folds

SHALLOW = {"num_leaves": 6, "feature_fraction": 0.4, "learning_rate": 0.12, "min_data_in_leaf": 8}
RANDOM = {"num_leaves": 32, "feature_fraction": 0.6, "learning_rate": 0.1, "extra_trees": True}
DEEP = {"num_leaves": MOST_LEAVES, "feature_fraction": 0.4, "learning_rate": 0.05, "min_data_in_leaf": 5}
COMMON = {"min_data_in_leaf": 3, "lambda_l2": 2.0}
BAGGED = {"bagging_fraction": 0.8, "bagging_freq": 1}
DEEP_FROM_ROWS = 25_000
MIXES = (0.5, 0.25, 0.75, 0.0, 1.0)
# From here on, one split is judge enough.
MANY_ROWS = 50_000
NEARLY_ALL, JUDGED_SHARE = 0.85, 0.4
FEWEST_ROWS, MOST_OUTPUTS, MOST_INPUTS = 100, 10, 3000
BYTES_PER_INPUT, MOST_ROWS = 56, 2_000_000


def trees(training: Training) -> Candidate:
    if (objection := _objection(training)) is not None:
        raise RidgekitError(f"the tree basis {objection}")
    ability = Ability.SAMPLE if training.rows > MANY_ROWS else Ability.GROUPS
    return Candidate("tree", [Route("boosting in each fold", ability)], _fit)


def trees_if_affordable(training: Training) -> Candidate:
    """Each round grows a tree for every class or target, on every column."""
    rows, outputs = len(training.block), training.dataset.target.count
    suits = (
        rows >= FEWEST_ROWS and outputs <= MOST_OUTPUTS and outputs * training.columns.count <= MOST_INPUTS
    )
    return trees(training) if suits and _objection(training) is None else Candidate.absent("tree")


def _objection(training: Training) -> str | None:
    settings = training.settings
    if not is_word(settings.alpha, "auto") or settings.penalty is not None or settings.is_iterative:
        return "is held back by stopping early, so it takes no alpha, penalty or solver"
    if is_word(settings.cv, "loo", *CRITERIA):
        return f"has no formula for cv={settings.cv!r}; give cv a number of folds, or 'auto'"
    return None if settings.fit_intercept else "always has an intercept"


def _fit(training: Training, rivals: Sequence[CandidateFit]) -> CandidateFit:
    if training.has_coded_classes:
        logistic = [fit for fit in rivals if fit.gives_logits]
        return replace(_fit(training.logistic, logistic), gives_logits=True)
    splits = _splits(training)
    rows = _affordable_rows(training, splits)
    block = _on_host(training.block[rows])
    splits = [replace(split, counts=split.counts[rows], tested=split.tested[rows]) for split in splits]
    free = training.columns.measured & (directions(training)[: training.columns.count] == 0)
    projector = Projector(training.dataset.encoding, block, free, training.seed)
    folds = training.scoring.inner_folds()[rows]
    boosting = Boosting(block, training.loss, splits, projector, folds, training.seed)

    def error_of(held_out: Floats) -> float:
        tested = Tested.of(held_out, block)
        return float(training.merit(tested.mean(training.loss.value(tested.y, tested.pick(held_out)))))

    rival = min((error_of(fit.held_out[:, rows]) for fit in rivals), default=np.inf)
    greedy, random = (boosting.run(settings, error_of, rival) for settings in _settings(training))
    mix = min(MIXES, key=lambda mix: error_of(mix * random.held_out + (1 - mix) * greedy.held_out))
    held_out = np.full((len(random.held_out), *training.block.y.shape), np.nan)
    held_out[:, rows], targets = mix * random.held_out + (1 - mix) * greedy.held_out, block.y.shape[1]
    forest = forest_of(projector.learnt(block.weights), targets, greedy.trees(1 - mix) + random.trees(mix))
    member = Member(
        Trees(), forest, Solution(np.eye(targets), random.intercept), np.array([COMMON["lambda_l2"]])
    )
    return _with_path(
        training, rescored(training, CandidateFit(member, held_out, np.zeros(targets), 0.0, {}, ()))
    )


def _with_path(training: Training, fit: CandidateFit) -> CandidateFit:
    """With one row for `cv_results_`, as no α was searched."""
    path = {"alpha": fit.member.alpha, "error": fit.errors.mean(keepdims=True), "errors": fit.errors[None]}
    path |= dict.fromkeys(["train_error", "df", "norm"], np.full(1, np.nan))
    if training.settings.scorer is not None:
        path["score"] = np.array([-fit.merit])
    return replace(fit, path=path, tried=((Trees(), path),))


def _affordable_rows(training: Training, splits: list[Split]) -> Indices | slice:
    """Every tested row, and as many of the others as there is room for."""
    count, per_row = len(training.block), BYTES_PER_INPUT * (training.columns.count + 1)
    if count <= MOST_ROWS and training.budget.allows(per_row * count):
        return slice(None)
    tested = np.any([split.tested for split in splits], axis=0)
    fewest = min(2 * int(tested.sum()), count)
    training.budget.require(
        per_row * fewest, f"Growing trees on {fewest:,} rows", "use fewer rows or columns"
    )
    others, most = np.flatnonzero(~tested), max(min(training.budget.bytes // per_row, MOST_ROWS), fewest)
    tested[others[sample_rows(len(others), most - int(tested.sum()), training.seed)]] = True
    return np.flatnonzero(tested)


def _settings(training: Training) -> list[dict[str, Any]]:
    """Longer steps make up for dearer rounds."""
    rows, outputs = len(training.block), training.dataset.target.count
    pace = float(np.clip((rows / 200_000) ** 0.5, 1, 3)) * min(outputs, 4) ** 0.5
    pace = min(pace * (2 if training.settings.effort == "quick" else 1), 3)
    common: dict[str, Any] = dict(COMMON)
    if (signs := directions(training)[: training.columns.count]).any():
        common["monotone_constraints"] = signs.astype(int).tolist()
    kinds = [SHALLOW | BAGGED, RANDOM | BAGGED]
    if rows >= DEEP_FROM_ROWS:
        kinds = [DEEP, RANDOM | {"num_leaves": MOST_LEAVES}]
    return [common | kind | {"learning_rate": pace * kind["learning_rate"]} for kind in kinds]


def _splits(training: Training) -> list[Split]:
    """The model is the mean of the folds' own. Where they do not cover the rows alike, it is one more run."""
    block, classes = training.block, training.dataset.target.classes is not None
    folds = as_folds(training.validation, block, classes, training.seed)
    splits = [
        Split(layer, counts, tested, 0.0)
        for layer, partition in enumerate(folds.partitions)
        for counts, tested in partition.splits(block)
        if counts.any() and tested.any()
    ]
    first = [split for split in splits if split.layer == 0]
    if len(first) > 2 and not np.ptp(np.sum([split.counts for split in first], axis=0)):
        return [replace(split, share=(split.layer == 0) / len(first)) for split in splits]
    # The run that was judged has seen nearly all rows, and its luck is another.
    if len(splits) == 1 and folds.shuffled and splits[0].counts.mean() > NEARLY_ALL:
        splits = [replace(splits[0], share=JUDGED_SHARE)]
    rest = 1.0 - sum(split.share for split in splits)
    return [*splits, Split(0, np.ones(len(block)), np.zeros(len(block), dtype=bool), rest)]


def _on_host(block: Block) -> Block:
    return replace(block, X=to_numpy(block.X), y=double(to_numpy(block.y)), weight=to_numpy(block.weights))
