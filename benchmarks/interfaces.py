"""The same work through each way in, and awkward shapes."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import torch
from harness import against, duration, job, regression, timed
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ridgekit as rk

ALPHAS = np.logspace(-1, 6, 30)
SIZES = (100, 10_000, 1_000_000)


def seconds(function):
    return timed(function)[0]


def linear():
    return rk.RidgeRegressor("linear")


@job("one-row predict on an array")
def one_row():
    X, y = regression(1000, 20)
    ours, theirs = linear().fit(X, y), RidgeCV().fit(X, y)
    return against(seconds(lambda: ours.predict(X[:1])), "RidgeCV", seconds(lambda: theirs.predict(X[:1])))


def containers(rows):
    X, y = regression(rows, 20)
    names = [f"x{k}" for k in range(20)]
    tables = {"array": X, "pandas": pd.DataFrame(X, columns=names), "polars": pl.from_numpy(X, names)}
    tables |= {"tensor": torch.tensor(X), "sparse": sparse.csr_array(X * (np.abs(X) > 1.6))}
    lines, floors = [], None
    for name, table in tables.items():
        fitting, model = timed(lambda table=table: linear().fit(table, y))
        times = np.array([fitting, seconds(lambda table=table, model=model: model.predict(table))])
        floors = times if floors is None else floors
        shown = map(duration, times) if name == "array" else (f"{ratio:.2f}×" for ratio in times / floors)
        lines.append("{} {} and {}".format(name, *shown))
    return "; ".join(lines)


def methods(rows, basis):
    X, y = regression(rows, 20)
    y = y + 3 * np.sin(2 * X[:, 0] * X[:, 1])
    fitting, model = timed(lambda: rk.RidgeRegressor(basis).fit(X, y))
    new = X[:10_000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        jobs = {"predict": lambda: model.predict(new), "intervals": lambda: model.predict_interval(new)}
        jobs |= {
            "save": lambda: model.save(path),
            "load": lambda: rk.load(path),
            "pickle": lambda: pickle.dumps(model),
        }
        jobs |= {"report": lambda: model.report(Path(folder, "page.html"))}
        return "; ".join(
            [f"fit {duration(fitting)}", *(f"{name} {duration(seconds(one))}" for name, one in jobs.items())]
        )


for size in SIZES:
    job(f"containers: fit and predict, {size:,} × 20", size)(containers)
for size in SIZES:
    job(f"methods of the linear basis, {size:,} × 20", size, "linear")(methods)
    job(f"methods of the default, {size:,} × 20", size, "auto")(methods)


@job("in a Pipeline under cross_val_score(n_jobs=2), 10,000 × 200")
def pipeline():
    X, y = regression(10_000, 200)
    ours, theirs = (
        seconds(lambda last=last: cross_val_score(make_pipeline(StandardScaler(), last), X, y, n_jobs=2))
        for last in (linear(), RidgeCV(ALPHAS))
    )
    return against(ours, "RidgeCV", theirs)


def awkward(kind, rows):
    X, y = regression(rows + 5000, 2000 if kind == "2,000 columns" else 20, noise=0.5)
    random, peer = np.random.default_rng(1), RidgeCV(ALPHAS)
    if kind == "100 classes":
        return X, (X @ random.standard_normal((20, 100))).argmax(axis=1), RidgeClassifierCV(ALPHAS)
    if kind == "half the cells missing":
        return (
            np.where(random.random(X.shape) < 0.5, np.nan, X),
            y,
            make_pipeline(SimpleImputer(add_indicator=True), peer),
        )
    if kind == "a 50,000-level category":
        level = (50_000 ** random.random(len(X))).astype(int)
        frame = pd.DataFrame(X, columns=[f"x{k}" for k in range(20)]).assign(shop=pd.Categorical(level))
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["shop"]), remainder="passthrough", sparse_threshold=1
        )
        return (
            frame,
            y + random.standard_normal(50_000)[level],
            make_pipeline(columns, RidgeCV(ALPHAS[::3], cv=5)),
        )
    return X, y, peer


def shape(kind, rows, basis):
    X, y, peer = awkward(kind, rows)
    classes = kind == "100 classes"
    if basis == "auto" and not hasattr(X, "columns"):
        peer = HistGradientBoostingClassifier() if classes else HistGradientBoostingRegressor()
    ours = (rk.RidgeClassifier if classes else rk.RidgeRegressor)(basis)
    times = [seconds(lambda model=model: model.fit(X[:rows], y[:rows])) for model in (ours, peer)]
    scores = " against ".join(f"{model.score(X[rows:], y[rows:]):.3f}" for model in (ours, peer))
    name = type(peer[-1] if hasattr(peer, "steps") else peer).__name__
    return f"{against(times[0], name, times[1])}; test score {scores}"


# The largest sizes at which the peers finish in about a minute.
LARGEST = {
    "2,000 columns": 30_000,
    "100 classes": 10**6,
    "a 50,000-level category": 200_000,
    "half the cells missing": 10**6,
}
for kind, largest in LARGEST.items():
    for size in (100, 10_000, largest):
        job(f"shapes, linear basis: {kind}, {size:,} rows", kind, size, "linear")(shape)
    job(f"shapes, default basis: {kind}, 10,000 rows", kind, 10_000, "auto")(shape)
