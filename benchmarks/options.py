"""Options and methods on a table of numbers, categories and text, as a data frame and as a file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import against, duration, job, timed
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LassoCV, PoissonRegressor, RidgeClassifier, RidgeCV
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import ridgekit as rk

SIZES, NUMBERS, ALPHAS = (100, 10_000, 1_000_000), [f"x{k}" for k in range(10)], np.logspace(-1, 4, 6)


def table(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(X := random.standard_normal((rows, 10)), columns=NUMBERS)
    town, words = random.integers(20, size=rows), (2000 ** random.random((rows, 4))).astype(int)
    vocabulary = np.array(["".join(random.choice(list("aeioubdgklmnprst"), 6)) for _ in range(2000)], object)
    y = X[:, 0] + np.sin(X[:, 1] * X[:, 2]) + town / 10 + random.standard_normal(rows)
    return frame.assign(
        town=np.char.add("town", town.astype(str)),
        note=(vocabulary[words] + " ").sum(axis=1),
        y=y + random.standard_normal(2000)[words].mean(axis=1),
        sold=y > 2,
        claims=random.poisson(np.exp(y / 4)),
        years=random.uniform(0.5, 1, rows),
        day=np.arange(rows),
    )


def encoded(last, text=False):
    parts = [(OneHotEncoder(sparse_output=text, handle_unknown="ignore"), ["town"])]
    parts += [
        (TfidfVectorizer(), "note"),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)), "note"),
    ] * text
    return make_pipeline(make_column_transformer(*parts, remainder="passthrough"), last)


def booster(**settings):
    return encoded(HistGradientBoostingRegressor(max_iter=1000, early_stopping=True, **settings))


linear = partial(rk.RidgeRegressor, "linear")
# name: (ours, the peer, the target, further features, columns by their role)
FITS = {
    "text": (linear(), encoded(RidgeCV(ALPHAS, cv=5), text=True), "y", ["note"], {}),
    "trees": (rk.RidgeRegressor("trees"), booster(), "y", [], {}),
    "quick": (rk.RidgeRegressor(effort="quick"), booster(), "y", [], {}),
    "monotone": (
        rk.RidgeRegressor("spline", monotone={"x0": 1}),
        booster(monotonic_cst=[0] * 20 + [1] + [0] * 9),
        "y",
        [],
        {},
    ),
    "lasso": (linear(penalty=rk.ElasticNet(1.0)), encoded(LassoCV()), "y", [], {}),
    "exposure": (
        linear(loss="poisson"),
        encoded(GridSearchCV(PoissonRegressor(solver="newton-cholesky"), {"alpha": ALPHAS / 1e4})),
        "claims",
        [],
        {"exposure": "years"},
    ),
    "time": (linear(), encoded(RidgeCV(ALPHAS, cv=TimeSeriesSplit())), "y", [], {"time": "day"}),
    "threshold": (
        rk.RidgeClassifier("linear", threshold="f1"),
        encoded(TunedThresholdClassifierCV(RidgeClassifier(), scoring="f1")),
        "sold",
        [],
        {},
    ),
}


def fits(rows, ours, peer, target, further, roles):
    frame, features = table(rows), [*NUMBERS, "town", *further]
    frame = frame[[*features, target, *roles.values()]]
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder, "table.parquet"))
        in_memory, stored = (timed(partial(ours.fit, X, target, **roles))[0] for X in (frame, path))
    theirs = np.inf
    # BLAS's threads and OpenMP's get in each other's way in some peers.
    for threads in (1, None) if rows <= SIZES[1] else (None,):
        with threadpool_limits(threads):
            theirs = min(theirs, timed(partial(peer.fit, frame[features], frame[target]))[0])
    return f"{against(in_memory, type(peer[-1]).__name__, theirs)}; from a file {stored / in_memory:.2f}×"


def methods(rows, basis):
    X, known = (table(count)[[*NUMBERS, "town", "y"]] for count in (rows, 2000))
    model = rk.RidgeRegressor(basis).fit(known, "y")
    names = ["predict", "predict_interval", "check"] + ["explain"] * (basis == "linear" or rows <= 100)
    return "; ".join(f"{name} {duration(timed(partial(getattr(model, name), X))[0])}" for name in names)


for size in SIZES:
    for name, setting in FITS.items():
        # The peer for text makes 31 iterative fits.
        rows = min(size, 100_000) if name == "text" else size
        job(f"{name}, {rows:,} rows", rows, *setting)(fits)
    for basis in ("linear", "auto"):
        job(f"methods, {basis} basis, {size:,} rows", size, basis)(methods)
