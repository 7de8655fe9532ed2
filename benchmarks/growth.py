"""How time and peak memory grow with ten times the rows, columns, targets, classes or levels."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import duration, job, peak_bytes, regression, timed
from scipy import sparse

import ridgekit as rk


def curved(rows, columns=10):
    X, y = regression(rows, columns, noise=0.5)
    return X, y + np.sin(2 * X[:, 0] * X[:, 1])


def classes(rows, count=3):
    X, scores = regression(rows, 20, targets=count, noise=0.5)
    return X, scores.argmax(axis=1)


def counts(rows):
    X, y = regression(rows, 20, noise=0.1)
    return X, np.random.default_rng(1).poisson(np.exp(y / 2))


def with_gaps(rows):
    X, y = regression(rows, 20)
    return np.where(np.random.default_rng(1).random(X.shape) < 0.5, np.nan, X), y


def with_levels(rows, levels):
    (X, y), random = regression(rows, 10), np.random.default_rng(1)
    level = random.integers(levels, size=rows)
    frame = pd.DataFrame(X).rename(columns=str).assign(shop=pd.Categorical(level))
    return frame, y + random.standard_normal(levels)[level]


def with_text_and_dates(rows):
    (X, y), random = regression(rows, 5), np.random.default_rng(1)
    frame = pl.from_numpy(X).with_columns(
        town=pl.Series(random.integers(30, size=rows)).cast(pl.String),
        when=np.datetime64("2024-01-01", "ms") + random.integers(10**11, size=rows),
    )
    return frame, y


def scattered(rows):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, 20_000), density=1e-3, format="csr", rng=random)
    return X, X @ random.standard_normal(20_000) + random.standard_normal(rows)


def with_copies(rows):
    return tuple(np.repeat(part, 2, axis=0) for part in regression(rows // 2, 20))


def plain(rows):
    return regression(rows, 20)


def grouped(rows):
    return *plain(rows), None, np.arange(rows) // 7


def regressor(basis="linear", **settings):
    return rk.RidgeRegressor(basis, **settings)


def classifier(basis="linear", **settings):
    return rk.RidgeClassifier(basis, **settings)


# name: (model, data of a size, the smaller size, the growth of the arithmetic at ten times that)
FITS = {
    "leave-one-out": (regressor(), plain, 100_000, 10),
    "5 folds": (regressor(cv=5), plain, 100_000, 10),
    "evidence": (regressor(cv="evidence"), plain, 100_000, 10),
    "groups": (regressor(), grouped, 100_000, 10),
    "copied rows": (regressor(), with_copies, 100_000, 10),
    "a scorer": (regressor(scoring="neg_mean_absolute_error"), plain, 100_000, 10),
    "half the cells missing": (regressor(), with_gaps, 100_000, 10),
    "text and dates": (regressor(), with_text_and_dates, 100_000, 10),
    "sparse": (regressor(), scattered, 50_000, 10),
    "a 50,000-level category": (regressor(), lambda rows: with_levels(rows, 50_000), 100_000, 10),
    "more levels": (regressor(), lambda levels: with_levels(500_000, levels), 10_000, 10),
    "2,000 float32 columns": (
        regressor(),
        lambda rows: regression(rows, 2000, dtype=np.float32),
        100_000,
        10,
    ),
    "more columns, tall": (regressor(), lambda columns: regression(20_000, columns), 200, 100),
    "more columns, wide": (regressor(), lambda columns: regression(500, columns), 10_000, 10),
    "more targets": (regressor(alpha_per_target=True), lambda count: regression(5000, 200, count), 300, 10),
    "3 classes": (classifier(), classes, 100_000, 10),
    "100 classes": (classifier(), lambda rows: classes(rows, 100), 100_000, 10),
    # The calibration's Hessian has a row and a column for each class.
    "more classes": (classifier(), lambda count: classes(20_000, count), 100, 100),
    "logistic": (classifier(loss="logistic"), lambda rows: classes(rows, 2), 100_000, 10),
    "softmax": (classifier(loss="logistic"), classes, 50_000, 10),
    "squared hinge": (classifier(loss="squared_hinge"), classes, 50_000, 10),
    "Huber": (regressor(loss="huber"), plain, 100_000, 10),
    "quantile": (regressor(loss=rk.Quantile(0.9)), plain, 100_000, 10),
    "Poisson": (regressor(loss="poisson"), counts, 100_000, 10),
    "gradient descent": (regressor(alpha=1, solver=rk.GradientDescent(50)), plain, 50_000, 10),
    "banded": (regressor(penalty=rk.Banded([slice(10), slice(10, 20)])), plain, 100_000, 10),
    "polynomial": (regressor(rk.Polynomial(3)), curved, 50_000, 10),
    "spline": (regressor("spline"), curved, 50_000, 10),
    "RBF": (regressor(rk.RBF(200, 2.0)), curved, 50_000, 10),
    "Nyström": (regressor(rk.Kernel("gaussian", 2.0, 2000), alpha=1), curved, 50_000, 10),
    "exact kernel": (regressor(rk.Kernel("gaussian", 2.0, "rows"), alpha=1), curved, 1000, 1000),
    "default": (regressor("auto"), curved, 30_000, 10),
}


def grown(call_at, size, allowed):
    (short, small), (long, large) = (
        (timed(call)[0], peak_bytes(call)) for call in map(call_at, (size, 10 * size))
    )
    return (
        f"{duration(short)} to {duration(long)}, {long / short:.1f}× (arithmetic {allowed}×); "
        f"peak {small / 1e6:.0f} to {large / 1e6:.0f} MB, {large / small:.1f}×"
    )


def fit(model, data, size, allowed):
    return grown(lambda size: partial(model.fit, *data(size)), size, allowed)


def use(model, data, method):
    model.fit(*data(3000))
    return grown(lambda rows: partial(getattr(model, method), data(rows)[0]), 30_000, 10)


for name, (model, data, size, allowed) in FITS.items():
    job(f"fit, {name}, from {size:,}", model, data, size, allowed)(fit)
for basis in ("linear", "auto"):
    for method in ("predict", "predict_interval"):
        job(f"{method}, {basis}, from 30,000", regressor(basis), curved, method)(use)
    job(f"predict_proba, {basis}, from 30,000", classifier(basis), classes, "predict_proba")(use)


@job("fit, streamed CSV, from 200,000")
def streamed():
    with tempfile.TemporaryDirectory() as folder:

        def call_at(rows):
            pl.from_numpy(np.column_stack(plain(rows))).write_csv(path := Path(folder, "t.csv"))
            return lambda: regressor(memory="100MB").fit(path, "column_20")

        return grown(call_at, 200_000, 10)
