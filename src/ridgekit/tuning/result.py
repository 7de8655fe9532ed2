"""Putting the chosen predictor, its calibration and its record together."""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Basis, Blend
from ridgekit.data.source import Block
from ridgekit.data.survey import Presence
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.model.deferred import Deferred
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.record import Candidate, Insight, Record
from ridgekit.tuning import judging
from ridgekit.tuning.baseline import baseline_errors
from ridgekit.tuning.choice import Choice
from ridgekit.tuning.comparing import Comparison
from ridgekit.tuning.insight import examples, gathered_insight, shown_values, worst_examples
from ridgekit.tuning.intervals import fitted_intervals
from ridgekit.tuning.leftovers import Leftovers
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.trial import Entry, Table

RESULT_COLUMNS = ("alpha", "error", "train_error", "df", "norm", "score", "errors")


def assembled(comparison: Comparison) -> Model:
    contest, choice, notices = comparison.contest, comparison.choice, comparison.notices
    setup, predictor = contest.setup, choice.predictor
    dataset, target, block = setup.dataset, setup.dataset.target, setup.block
    held_out, trusted, calibration = choice.held_out, choice.trusted, None
    if target.classes is None:
        single = len(choice.entries) == 1
        errors = (
            choice.entries[0].errors
            if single
            else judging.mean_losses(setup, judging.only(held_out, trusted))
        )
        predicted = predictor.mean(judging.per_row(held_out))
    else:
        tested = judging.Tested.of(held_out, block)
        calibration, logits = judging.class_logits(setup, tested, held_out, trusted)
        logits = tested.placed(logits, held_out)
        tested = judging.Tested.of(judging.only(logits, trusted), block)
        errors, predicted = judging.misclassified(tested, tested.pick(logits)), judging.per_row(logits)
    complete = dataset.in_memory and setup.some_rows is None
    reported = block if setup.some_rows is None else block[setup.some_rows]
    offered = None if dataset.kept is None else np.flatnonzero(dataset.kept)
    kept = Leftovers.of(reported, judging.only(predicted, trusted), offered, setup.seed)
    leader = next(entry for entry in choice.entries if entry.member is predictor.leader)
    record = Record(
        _described(choice),
        setup.rows,
        setup.validation.name,
        setup.loss.name,
        errors,
        baseline_errors(setup.loss, target, block),
        _candidates(setup, choice, errors),
        Deferred(partial(_results, contest.tables, target.count)),
        {name: column for name, column in leader.table.items() if name != "errors"},
        (*dataset.notices, *notices),
        len(leader.member.alpha) > 1 or (setup.spec.alpha_per_target and not target.flat),
        _for_offered_rows(predicted, dataset.kept) if complete else None,
        None if setup.spec.scorer is None else _score(setup, choice),
    )
    intervals = (
        Deferred(partial(fitted_intervals, predictor, kept, setup.columns)) if calibration is None else None
    )
    insight = _deferred_insight(setup, predictor, kept, reported, predicted, offered)
    encoding = dataset.encoding
    if not dataset.in_memory and not len(encoding.flagged):
        # A table without gaps may have been surveyed by its first part alone.
        numbers, weights = block.X[:, : len(encoding.fill)], to_numpy(block.weight)
        encoding = replace(encoding, fill=Presence.of(numbers, weights, encoding.numbers).means)
    return Model(encoding, target, predictor, calibration, intervals, record, insight, dataset.formats)


def _deferred_insight(
    setup: Setup, predictor: Predictor, kept: Leftovers, block: Block, predicted: Floats, offered: Array
) -> Deferred[Insight]:
    encoding, target = setup.dataset.encoding, setup.dataset.target
    actual = shown_values(target, block.y)
    bare = replace(block, X=None, y=actual, weight=None, group=None)

    def insight() -> Insight:
        rows = bare.positions if offered is None else offered[bare.positions]
        worst = worst_examples(target, examples(target, rows, actual, predicted, bare.weights))
        return gathered_insight(predictor, encoding, target, kept, worst)

    return Deferred(insight)


def _for_offered_rows(predicted: Floats, kept: Array) -> Floats:
    if kept is None:
        return predicted
    offered = np.full((len(kept), predicted.shape[1]), np.nan)
    offered[kept] = predicted
    return offered


def _score(setup: Setup, choice: Choice) -> float:
    if len(choice.entries) == 1:
        return -choice.entries[0].merit
    return float(
        judging.scores(setup, judging.only(choice.held_out, choice.trusted), per_target=False).mean()
    )


def _described(choice: Choice) -> Basis:
    members, shares = choice.predictor.members, choice.predictor.shares
    if shares is None:
        return members[0].basis
    return Blend(tuple(member.basis for member in members), tuple(shares.mean(axis=1).tolist()))


def _candidates(setup: Setup, choice: Choice, errors: Floats) -> tuple[Candidate, ...]:
    def error(entry: Entry) -> float:
        if len(choice.entries) == 1:
            return statistics.fmean(errors.tolist())
        return float(judging.expected_errors(setup, judging.only(entry.held_out, choice.trusted)).mean())

    return tuple(
        Candidate(
            entry.member.basis,
            statistics.median_low(entry.member.alpha.tolist()),
            error(entry),
            share,
        )
        for entry, share in zip(choice.entries, map(statistics.fmean, choice.shares.tolist()))
    )


def _results(tables: list[tuple[Basis, Table]], targets: int) -> dict[str, Array]:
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
