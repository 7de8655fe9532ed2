"""Putting the chosen predictor, its calibration and its record together."""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Basis, Blend, Linear
from ridgekit.data.formats import pruned_formats
from ridgekit.data.source import Block
from ridgekit.data.survey import Presence
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.model.deferred import Deferred
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.record import Candidate, Insight, Record
from ridgekit.tuning import judging
from ridgekit.tuning.choice import Choice
from ridgekit.tuning.comparing import Comparison, compared
from ridgekit.tuning.insight import gathered_insight, shown_values, worst_rows
from ridgekit.tuning.intervals import fitted_intervals
from ridgekit.tuning.later import deferred_later
from ridgekit.tuning.leftovers import Leftovers
from ridgekit.tuning.notices import residual_notices
from ridgekit.tuning.ranges import training_ranges
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.stated import StatedError, stated_error
from ridgekit.tuning.trial import Entry, Table

RESULT_COLUMNS = ("alpha", "error", "train_error", "df", "norm", "score", "errors")


def assembled(comparison: Comparison) -> Model:
    model, setup = _assembled(comparison), comparison.contest.setup
    linear = isinstance(model.record.basis, Linear)
    return replace(
        model, later=deferred_later(setup, model.ranges, linear, lambda past: _assembled(compared(past)))
    )


def _assembled(comparison: Comparison) -> Model:
    contest, choice = comparison.contest, comparison.choice
    setup, predictor = contest.setup, choice.predictor
    dataset, target, block = setup.dataset, setup.dataset.target, setup.block
    stated = stated_error(setup, choice)
    predicted, notices = stated.predicted, (*dataset.notices, *comparison.notices)
    reported = block if setup.some_rows is None else block[setup.some_rows]
    offered = None if dataset.kept is None else np.flatnonzero(dataset.kept)
    kept = Leftovers.of(reported, judging.only(predicted, choice.trusted), setup.validation, setup.seed)
    leader = next(entry for entry in choice.entries if entry.member is predictor.leader)
    record = Record(
        _described(choice),
        setup.rows,
        setup.validation.name,
        setup.loss.name,
        stated.errors,
        stated.baseline_errors,
        _candidates(setup, choice, stated),
        Deferred(partial(_results, contest.tables, target.count)),
        {name: column for name, column in leader.table.items() if name != "errors"},
        (*notices, *residual_notices(setup, predictor, reported, predicted, offered)),
        len(leader.member.alpha) > 1 or (setup.spec.alpha_per_target and not target.flat),
        _for_offered_rows(predicted, dataset.kept) if dataset.in_memory and setup.some_rows is None else None,
        None if setup.spec.scorer is None else _score(setup, choice),
        choice.levels_added,
    )
    if comparison.unknown:
        record = _with_unknown_error(record, comparison.unknown, notices)
    encoding, ranges = dataset.encoding, training_ranges(dataset)
    if not dataset.in_memory and not len(encoding.flagged):
        # A table without gaps may have been surveyed by its first part alone.
        numbers, weights = block.X[:, : len(encoding.fill)], to_numpy(block.weight)
        encoding = replace(encoding, fill=Presence.of(numbers, weights, encoding.numbers).means)
    intervals = Deferred(partial(fitted_intervals, predictor, kept, encoding, ranges))
    return Model(
        encoding,
        target,
        predictor,
        stated.calibration,
        intervals if target.classes is None else None,
        record,
        _deferred_insight(setup, predictor, kept, reported, predicted, offered),
        pruned_formats(dataset.formats, encoding, target),
        ranges,
    )


def _with_unknown_error(record: Record, reason: str, notices: tuple[str, ...]) -> Record:
    return replace(
        record,
        errors=np.nan * record.errors,
        candidates=tuple(replace(candidate, error=np.nan) for candidate in record.candidates),
        notices=(*notices, f"The error on new rows is unknown, as {reason}."),
        predictions=None if record.predictions is None else np.nan * record.predictions,
        score=None if record.score is None else np.nan,
    )


def _deferred_insight(
    setup: Setup, predictor: Predictor, kept: Leftovers, block: Block, predicted: Floats, offered: Array
) -> Deferred[Insight]:
    encoding, target = setup.dataset.encoding, setup.dataset.target
    bare = replace(block, X=None, y=shown_values(target, block.y), weight=None, group=None)

    def insight() -> Insight:
        worst = bare.positions[worst_rows(target, bare.y, predicted)]
        return gathered_insight(
            predictor, encoding, target, kept, worst if offered is None else offered[worst]
        )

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
    blended = slice(choice.levels_added, None)
    return Blend(
        tuple(member.basis for member in members[blended]), tuple(shares[blended].mean(axis=1).tolist())
    )


def _candidates(setup: Setup, choice: Choice, stated: StatedError) -> tuple[Candidate, ...]:
    def error(entry: Entry) -> float:
        if len(choice.entries) == 1:
            return statistics.fmean(stated.errors.tolist())
        return float(judging.expected_errors(setup, judging.only(entry.held_out, stated.rows)).mean())

    shares = list(map(statistics.fmean, choice.shares.tolist()))
    shares[0] *= not choice.levels_added
    return tuple(
        Candidate(entry.member.basis, statistics.median_low(entry.member.alpha.tolist()), error(entry), share)
        for entry, share in zip(choice.entries, shares)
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
