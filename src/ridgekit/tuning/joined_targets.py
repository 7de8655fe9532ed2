"""One model from those of targets that were fitted apart, each to its own rows."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import fmean, median_low

import numpy as np

from ridgekit.bases.specs import ByTarget
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target
from ridgekit.linalg.backend import Array, Floats, Indices
from ridgekit.model.deferred import Deferred
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.tuning_record import CandidateSummary, Diagnostics


def joined_models(target: Target, rows: int, fitted: list[tuple[Indices, Model]]) -> Model:
    """Each model comes with the places of its targets."""
    parts = [part for _, part in fitted]
    first, order = parts[0], np.argsort(np.concatenate([places for places, _ in fitted]))
    records, predictors = [part.record for part in parts], tuple(part.predictor for part in parts)

    def side_by_side(values: list[Floats]) -> Floats:
        return np.concatenate(values, axis=-1)[..., order]

    bases = [part.record.basis for part in parts for _ in range(part.target.count)]
    alike = len({str(basis) for basis in bases}) == 1 and all(one.shares is None for one in predictors)
    predictions = [record.predictions for record in records if record.predictions is not None]
    naive = [record.last_value_errors for record in records if record.last_value_errors is not None]
    record = replace(
        first.record,
        basis=bases[0] if alike else ByTarget(tuple(bases[place] for place in order)),
        rows=rows,
        errors=side_by_side([record.errors for record in records]),
        baseline_errors=side_by_side([record.baseline_errors for record in records]),
        last_value_errors=side_by_side(naive) if len(naive) == len(parts) else None,
        candidates=_candidates(parts),
        results=Deferred(partial(_results, parts)),
        path={name: column for name, column in first.record.path.items() if name != "coef"},
        notices=tuple(dict.fromkeys(notice for record in records for notice in record.notices)),
        alpha_per_target=True,
        predictions=side_by_side(predictions) if len(predictions) == len(parts) else None,
        score=None if first.record.score is None else _by_count(parts, [record.score for record in records]),
    )
    members = tuple(member for one in predictors for member in one.members)
    predictor = Predictor(members, link=first.predictor.link, parts=predictors, order=order)
    ranges = first.ranges and _narrowest([part.ranges for part in parts if part.ranges])
    diagnostics = Deferred(partial(_diagnostics, parts))
    return replace(
        first,
        target=target,
        predictor=predictor,
        record=record,
        diagnostics=diagnostics,
        ranges=ranges,
        parts=tuple(parts),
    )


def _narrowest(ranges: list[Ranges]) -> Ranges:
    """A new row is far out if it is so for any target."""
    which, columns = np.argmin([one.widths for one in ranges], axis=0), np.arange(len(ranges[0].columns))
    low, high = np.array([[one.low, one.high] for one in ranges])[which, :, columns].T
    return replace(ranges[0], low=low, high=high)


def _by_count(parts: list[Model], values: list[Array]) -> Array:
    return np.average(values, axis=0, weights=[part.target.count for part in parts])


def _candidates(parts: list[Model]) -> tuple[CandidateSummary, ...]:
    """Each kind of candidate, with its mean error and weight over the targets."""
    kinds: dict[tuple[str, str], list[CandidateSummary]] = defaultdict(list)
    for part in parts:
        for one in part.record.candidates:
            kinds[one.basis.name, getattr(one.basis, "shape", "")] += [one] * part.target.count
    targets = sum(part.target.count for part in parts)
    return tuple(
        CandidateSummary(
            alike[0].basis,
            median_low(one.alpha for one in alike),
            fmean(one.error for one in alike),
            sum(one.share for one in alike) / targets,
        )
        for alike in kinds.values()
    )


def _results(parts: list[Model]) -> dict[str, Array]:
    tables = [part.record.results.value for part in parts]
    shared = [name for name in tables[0] if name != "errors" and all(name in table for table in tables)]
    targets = np.repeat(
        [", ".join(part.target.labels) for part in parts], [len(one["alpha"]) for one in tables]
    )
    return {"target": targets} | {name: np.concatenate([table[name] for table in tables]) for name in shared}


def _diagnostics(parts: list[Model]) -> Diagnostics:
    """The first target's, with the relevance to all."""
    relevance = _by_count(parts, [part.diagnostics.value.relevance for part in parts])
    return replace(parts[0].diagnostics.value, relevance=relevance / (relevance.sum() or 1.0))
