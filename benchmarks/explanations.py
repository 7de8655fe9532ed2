"""Explanations, beside SHAP's permutation explainer."""

import time

import numpy as np
import shap
from harness import duration, job, real_table
from sklearn.datasets import make_friedman1

import ridgekit as rk

ROWS, BACKGROUND_ROWS, COMPARED_ROWS = 100, 32, 3


def seconds(function):
    """Of the first run, as later ones would find the model's background ready."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


def friedman():
    X, y = make_friedman1(5000 + ROWS, 20, noise=1, random_state=0)
    return X[:5000], y[:5000], X[5000:]


@job("100 rows of the default, Friedman's function, 5,000 × 20", friedman)
@job("100 rows of the default, elevators, 5,000 × 18", lambda: real_table("elevators", 5000)[:3])
def beside_shap(table):
    """SHAP takes the whole background for each order of the columns, so one pair of orders is its least."""
    X, y, new = table()
    model, background, few = rk.RidgeRegressor().fit(X, y), X[:BACKGROUND_ROWS], new[:COMPARED_ROWS]
    default, _ = seconds(lambda: model.explain(new[:ROWS]))
    peer, least = shap.PermutationExplainer(model.predict, background, seed=0), 2 * X.shape[1] + 1
    peer(few[:1], max_evals=least, silent=True)  # compiles its code
    expected = model.explain(few, background, evaluations=8 * least * BACKGROUND_ROWS).values
    ours, found = seconds(lambda: model.explain(new[:ROWS], background))
    lines = [
        f"{duration(default)} with its own background. With {BACKGROUND_ROWS} given rows {duration(ours)}, "
        f"error {relative_error(found.values[:COMPARED_ROWS], expected):.1%}"
    ]
    for name, evaluations in (("least", least), ("default", 500)):
        theirs, found = seconds(lambda n=evaluations: peer(few, max_evals=n, silent=True))
        theirs *= ROWS / COMPARED_ROWS
        lines.append(
            f"SHAP at its {name} evaluations {duration(theirs)} (from {COMPARED_ROWS} rows), "
            f"error {relative_error(found.values, expected):.1%}: {theirs / ours:.3g}× as fast"
        )
    return "; ".join(lines)
