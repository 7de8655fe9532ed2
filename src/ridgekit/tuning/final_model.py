"""Putting the chosen predictor, its calibration and its record together."""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Basis, Blend, Kernel
from ridgekit.data.column_formats import pruned_formats
from ridgekit.data.column_statistics import ColumnMeans
from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.conformal import fitted_intervals
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.diagnostics.held_out_scores import Tested, only
from ridgekit.diagnostics.last_value import last_value_errors
from ridgekit.diagnostics.population_summary import population_of
from ridgekit.diagnostics.relevance import gathered_diagnostics, shown_values, worst_rows
from ridgekit.diagnostics.residual_notices import residual_notices
from ridgekit.diagnostics.steadied_error import steadied_errors
from ridgekit.linalg.backend import Array, Floats, Mask, is_sparse, to_numpy
from ridgekit.model.deferred import Deferred
from ridgekit.model.held_out_summary import HeldOutRows
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.privacy import kernels_of
from ridgekit.model.tuning_record import CandidateSummary, Diagnostics, TuningRecord
from ridgekit.tuning.candidate import CandidateFit, PathTable
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.stated_error import StatedError, is_steadied, own_weights, stated_error, tuning_allowance
from ridgekit.tuning.training import Training

RESULT_COLUMNS = ("l1_ratio", "alpha", "error", "error_std", "train_error", "df", "norm", "score", "errors")
# The held-out predictions that the measures and curves rest on.
MOST_JUDGED = 500_000


def assembled(training: Training, selection: Selection, unknown: str | None) -> Model:
    """`unknown` is the reason why the error cannot be measured, if there is one."""
    predictor = selection.predictor
    training = replace(training, has_logits=True) if selection.has_logits else training
    dataset, target, block = training.dataset, training.dataset.target, training.block
    stated = stated_error(training, selection)
    if stated.fitted is not None and len(selection.fits) == 1:
        (fit,) = selection.fits
        factor = stated.errors.mean() / (fit.errors.mean() or 1.0)
        selection = replace(selection, fits=[fit.with_errors_times(factor)])
    predicted, notices = stated.predicted, (*dataset.notices, *selection.notices)
    reported = block if training.some_rows is None else block[training.some_rows]
    offered = None if dataset.kept is None else np.flatnonzero(dataset.kept)
    kept = HeldOutSample.of(reported, only(predicted, selection.trusted), training.validation, training.seed)
    leader = next(fit for fit in selection.fits if fit.member is predictor.leader)
    record = TuningRecord(
        _described(selection),
        training.rows,
        training.validation.name,
        training.loss.name,
        (stated.errors * tuning_allowance(training, kept)).clip(max=np.inf if target.classes is None else 1),
        stated.baseline_errors,
        _candidates(training, selection, stated),
        Deferred(
            partial(_results, [setting for fit in selection.fits for setting in fit.tried], target.count)
        ),
        {name: column for name, column in leader.path.items() if name != "errors"},
        (
            *notices,
            *_cut_short(training, leader),
            *residual_notices(training.scoring, predictor, reported, predicted, stated.fitted, offered),
        ),
        len(leader.member.alpha) > 1 or (training.settings.alpha_per_target and not target.flat),
        _for_offered_rows(predicted, dataset.kept)
        if dataset.in_memory and training.some_rows is None
        else None,
        None if training.settings.scorer is None else _score(training, selection),
        selection.levels_added,
        last_value_errors(dataset, training.loss, _judged(stated)) if training.some_rows is None else None,
    )
    if unknown:
        record = _with_unknown_error(record, unknown, notices)
    encoding, ranges = dataset.encoding, dataset.ranges()
    if not dataset.is_held and not len(encoding.flagged):
        # A table without gaps may have been surveyed by its first part alone.
        numbers, weights = block.X[:, : len(encoding.fill)], to_numpy(block.weight)
        encoding = replace(encoding, fill=ColumnMeans.of(numbers, weights, encoding.numbers).means)
    intervals = Deferred(partial(fitted_intervals, predictor, kept, encoding, ranges))
    # Folds in time never test the earliest rows, which belong to the population all the same.
    untested = np.isnan(predicted[:, 0]).any()
    sample = (
        HeldOutSample.of(reported, np.nan_to_num(predicted), training.validation, 0) if untested else kept
    )
    for kernel in (kernel for member in predictor.members for kernel in kernels_of(member)):
        kernel.forget()
    return Model(
        encoding,
        target,
        predictor,
        stated.calibration,
        intervals if target.classes is None else None,
        record,
        _deferred_diagnostics(training, predictor, kept, reported, stated, offered),
        pruned_formats(dataset.formats, encoding, target),
        # A new row's values of a kernel have no range to keep to.
        None if isinstance(record.basis, Kernel) and record.basis.is_precomputed else ranges,
        population=Deferred(
            partial(population_of, encoding, predictor, stated.calibration, sample.X, sample.y[:, 0])
        ),
    )


def _cut_short(training: Training, fit: CandidateFit) -> list[str]:
    """A large sparse search passes over the α that it cannot afford, and the best may be among them."""
    alphas, failed = fit.path["alpha"], np.isinf(fit.path["error"])
    if not (training.has_closed_form and is_sparse(training.block.X) and (failed & (alphas > 0)).any()):
        return []
    if fit.member.alpha.min() > (weakest := alphas[~failed].min()):
        return []
    return [
        f"No α below {weakest:.3g} could be fitted, and one might predict better. "
        "Allow more memory, or standardize."
    ]


def _with_unknown_error(record: TuningRecord, reason: str, notices: tuple[str, ...]) -> TuningRecord:
    return replace(
        record,
        errors=np.nan * record.errors,
        candidates=tuple(replace(candidate, error=np.nan) for candidate in record.candidates),
        notices=(*notices, f"The error on new rows is unknown, as {reason}."),
        predictions=None if record.predictions is None else np.nan * record.predictions,
        score=None if record.score is None else np.nan,
    )


def _deferred_diagnostics(
    training: Training,
    predictor: Predictor,
    kept: HeldOutSample,
    block: Block,
    stated: StatedError,
    offered: Array,
) -> Deferred[Diagnostics]:
    encoding, target, predicted = training.dataset.encoding, training.dataset.target, stated.predicted
    bare = replace(block, X=None, y=shown_values(target, block.y), weight=None, group=None)
    weight = to_numpy(block.weights).astype(np.float64)
    if target.classes is not None:
        weight = own_weights(training, weight, bare.y[:, 0].astype(np.intp))

    def diagnostics() -> Diagnostics:
        worst = bare.positions[worst_rows(target, bare.y, predicted)]
        shown = predicted[:, : bare.y.shape[1]] if target.classes is None else predicted
        rows = np.flatnonzero(_judged(stated))
        rows = rows[sample_rows(len(rows), max(MOST_JUDGED // shown.shape[1], len(kept.y)), 0)]
        judged = HeldOutRows(bare.y[rows], shown[rows], weight[rows])
        worst = worst if offered is None else offered[worst]
        # What is remembered of single rows belongs to no column.
        general = replace(predictor, repeats=None)
        return gathered_diagnostics(general, stated.calibration, encoding, target, kept, judged, worst)

    return Deferred(diagnostics)


def _judged(stated: StatedError) -> Mask:
    """The rows that the stated error rests on."""
    return np.asarray(~np.isnan(stated.predicted[:, 0]) & (True if stated.rows is None else stated.rows))


def _for_offered_rows(predicted: Floats, kept: Array) -> Floats:
    if kept is None:
        return predicted
    offered = np.full((len(kept), predicted.shape[1]), np.nan)
    offered[kept] = predicted
    return offered


def _score(training: Training, selection: Selection) -> float:
    if len(selection.fits) == 1:
        return -selection.fits[0].merit
    return float(
        training.scoring.scores(only(selection.held_out, selection.trusted), per_target=False).mean()
    )


def _described(selection: Selection) -> Basis:
    members, shares = selection.predictor.members, selection.predictor.shares
    if shares is None:
        return members[0].basis
    blended = slice(selection.levels_added, None)
    return Blend(
        tuple(member.basis for member in members[blended]), tuple(shares[blended].mean(axis=1).tolist())
    )


def _candidates(
    training: Training, selection: Selection, stated: StatedError
) -> tuple[CandidateSummary, ...]:
    def error(fit: CandidateFit) -> float:
        if len(selection.fits) == 1:
            return statistics.fmean(stated.errors.tolist())
        if is_steadied(training, selection):
            return float(steadied_errors(training.scoring, fit.held_out, fit.trusted, stated.fitted).mean())
        held_out = only(fit.held_out, stated.rows)
        if stated.calibration is None:
            return float(training.scoring.mean_losses(held_out).mean())
        # At the model's own threshold, so that the errors can be compared with its error.
        tested = Tested.of(held_out, training.block)
        scoring = replace(training.scoring, has_logits=fit.gives_logits)
        decided = stated.calibration.decided(scoring.class_logits(tested, held_out)[1])
        return float(tested.mean(1.0 * (decided != class_numbers(tested.y))))

    shares = list(map(statistics.fmean, selection.shares.tolist()))
    shares[0] *= not selection.levels_added
    return tuple(
        CandidateSummary(
            fit.member.basis, statistics.median_low(fit.member.alpha.tolist()), error(fit), share
        )
        for fit, share in zip(selection.fits, shares)
    )


def _results(tables: list[tuple[Basis, PathTable]], targets: int) -> dict[str, Array]:
    counts = [len(table["alpha"]) for _, table in tables]

    def repeated(values: list[object]) -> Array:
        return np.repeat(np.array(values), counts)

    results = {
        "basis": repeated([basis.name for basis, _ in tables]),
        "model": repeated([str(basis) for basis, _ in tables]),
    }
    for setting in ("degree", "width"):
        values = [getattr(basis, setting, None) for basis, _ in tables]
        if any(isinstance(value, int | float) for value in values):
            results[setting] = repeated(
                [value if isinstance(value, int | float) else np.nan for value in values]
            )
    for name in RESULT_COLUMNS:
        parts = [table[name] for _, table in tables if name in table]
        # Errors by target are listed where there are several, and every trial covers them all.
        whole = name != "errors" or (targets > 1 and all(part.shape[1] == targets for part in parts))
        if len(parts) == len(tables) and whole:
            results[name] = np.concatenate(parts)
    return results
