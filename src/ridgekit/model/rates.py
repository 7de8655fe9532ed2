"""The rate table of a linear model with a log or logistic link: the factor that each column brings."""

from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist

import numpy as np

from ridgekit.bases.feature_maps import LinearMap
from ridgekit.data.encoding import Encoding
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices
from ridgekit.model.model import Model


@dataclass(frozen=True)
class Rate:
    column: str
    level: str | None  # None for a number, whose factor is for one unit more
    relativity: float
    lower: float
    upper: float
    exposure: float
    is_base: bool


def has_rates(model: Model) -> bool:
    members = [fit.predictor.leader for fit in model.fits]
    multiplies = model.predictor.link.lowest == 0 or (
        model.record.loss == "logistic" and model.target.count == 1
    )
    return multiplies and all(
        isinstance(one.features, LinearMap) and one.solution.inference for one in members
    )


def rates(model: Model, target: int = 0, level: float = 0.95) -> tuple[float, list[Rate]]:
    """The rate, or the odds, at the base levels with all numbers 0; and a row for each encoded column."""
    if not has_rates(model):
        raise RidgekitError(
            "a rate table needs basis='linear', and a log link or the logistic loss on two classes"
        )
    if not isinstance(level, Real) or not 0 < level < 1:
        raise RidgekitError(f"the level of an interval must lie between 0 and 1, such as 0.95, not {level!r}")
    part, place = model.part_with(target)
    solution, encoding = part.predictor.leader.solution, model.encoding
    assert solution.inference is not None
    inference, logs, unknown = (
        solution.inference,
        solution.coef[:, place].copy(),
        np.full(len(solution.coef), np.nan),
    )
    errors = unknown.copy() if inference.errors is None else inference.errors[:-1, place].copy()
    exposures = unknown if inference.exposures is None else inference.exposures
    names, levels = list(encoding.outputs), dict[int, str]()
    bases, at_base = set(), solution.intercept[place]
    for category, columns in zip(encoding.categories, level_columns(encoding)):
        bases.add(base := base_level(exposures, columns))
        at_base += logs[base]
        logs[columns] -= logs[base]
        errors[columns] = np.nan if inference.contrasts is None else inference.contrasts[columns, place]
        unnamed = (f"({output.split()[-1]})" for output in category.outputs[len(category.levels) :])
        for column, text in zip(columns.tolist(), [*category.levels, *unnamed]):
            names[column], levels[column] = category.name, text
    reach = NormalDist().inv_cdf((1 + level) / 2) * errors
    with np.errstate(over="ignore"):
        factors = np.exp([logs, logs - reach, logs + reach]).T.tolist()
        return float(np.exp(at_base)), [
            Rate(name, levels.get(k), factor, lower, upper, float(exposures[k]), k in bases)
            for k, (name, (factor, lower, upper)) in enumerate(zip(names, factors))
        ]


def rate_columns(model: Model, level: float) -> dict[str, Array]:
    """The tables of all targets as one dict of columns. Each starts with its base rate."""
    rows = []
    for target, label in enumerate(model.target.labels):
        at_base, table = rates(model, target, level)
        first = Rate("(base)", None, at_base, np.nan, np.nan, np.nan, False)
        rows += [{"target": label} | vars(rate) for rate in [first, *table]]
    return {name: np.array([row[name] for row in rows]) for name in list(rows[0])[model.target.count == 1 :]}


def level_columns(encoding: Encoding) -> list[Indices]:
    """The encoded columns of each category."""
    places = enumerate(encoding.categories, len(encoding.used) - len(encoding.categories))
    return [np.flatnonzero(encoding.owners == place)[: category.size] for place, category in places]


def base_level(exposures: Floats, columns: Indices) -> int:
    """The column of the level with the most exposure."""
    return int(columns[np.nan_to_num(exposures[columns]).argmax()])
