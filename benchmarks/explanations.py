"""Explanations, beside SHAP's permutation explainer."""

import time
from functools import partial

import numpy as np
import shap
from harness import duration, job, real_table
from sklearn.datasets import make_friedman1

import ridgekit as rk

# The background has as many rows as SHAP keeps by default.
ROWS, BACKGROUND_ROWS, COMPARED_ROWS = 100, 100, 3
# Errors below this are alike, as they all correlate over 0.999 with the truth.
ALIKE = 0.04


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
    """SHAP takes the whole background for each order of the columns, so one pair of orders is its least.

    Errors are against a longer run of SHAP, and so include some of its noise.
    """
    X, y, new = table()
    model, background, few = rk.RidgeRegressor().fit(X, y), X[:BACKGROUND_ROWS], new[:COMPARED_ROWS]
    default, _ = seconds(lambda: model.explain(new[:ROWS]))
    peer, least = shap.PermutationExplainer(model.predict, background, seed=0), 2 * X.shape[1] + 1
    peer(few[:1], max_evals=least, silent=True)  # compiles its code
    theirs, found = seconds(partial(peer, few, max_evals=least, silent=True))
    theirs, expected = theirs * ROWS / COMPARED_ROWS, peer(few, max_evals=5 * least, silent=True).values
    their_error = relative_error(found.values, expected)

    def error(evaluations):
        return relative_error(model.explain(few, background, evaluations=evaluations).values, expected)

    def told(evaluations):
        ours, found = seconds(lambda: model.explain(new[:ROWS], background, evaluations=evaluations))
        error = relative_error(found.values[:COMPARED_ROWS], expected)
        return f"{duration(ours)}, error {error:.1%}, {theirs / ours:.3g}× as fast"

    enough = next((count for count in (200, 400, 800) if error(count) <= max(their_error, ALIKE)), 1600)
    return (
        f"{duration(default)} with its own background. With {BACKGROUND_ROWS} given rows: "
        f"SHAP {duration(theirs)} (from {COMPARED_ROWS} rows), error {their_error:.1%}; "
        f"ridgekit {told(None)}; at like accuracy, with {enough} evaluations, {told(enough)}"
    )
