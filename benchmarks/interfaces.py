"""The same work through each way in, and awkward shapes."""

import tempfile
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import torch
from harness import against, duration, job, regression, timed
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import BayesianRidge, LogisticRegression, RidgeClassifierCV, RidgeCV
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


def one_row_of_a_frame(text):
    """Ten numbers and ten categories, as a service gets them."""
    from catboost import CatBoostRegressor

    X, y = curved(2000)
    table = pd.DataFrame(X).add_prefix("x")
    named = list(table.columns[10:])
    table[named] = np.array(list("abcde"))[np.digitize(X[:, 10:], [-1, -0.3, 0.3, 1])]
    if text:
        table["x19"] = table[named].apply(lambda column: column + column.name).agg(" ".join, axis=1)
    peer = CatBoostRegressor(cat_features=named, verbose=False, allow_writing_files=False)
    ours, theirs = (partial(model.fit(table, y).predict, table[:1]) for model in (rk.RidgeRegressor(), peer))
    return against(seconds(ours), "CatBoost", seconds(theirs))


job("the default's one-row predict on a data frame", False)(one_row_of_a_frame)
job("the default's one-row predict on a data frame with text", True)(one_row_of_a_frame)


def tables_of(X):
    """The same numbers in each container. A "mixed" table has whole numbers too, and a column to spare."""
    names = [f"x{k}" for k in range(X.shape[1])]
    frame = pl.from_numpy(X, names)
    mixed = frame.with_columns(pl.col(names[::4]).cast(pl.Int64))
    return {
        "array": X,
        "pandas": pd.DataFrame(X, columns=names),
        "polars": frame,
        "mixed pandas": mixed.to_pandas(),
        "mixed polars": mixed,
        "tensor": torch.tensor(X),
        "sparse": sparse.csr_array(X * (np.abs(X) > 1.6)),
    }


def containers(rows):
    X, y = regression(rows, 20)
    X[:, ::4] = X[:, ::4].round()
    lines, floors = [], None
    for name, table in tables_of(X).items():
        fitting, model = timed(partial(linear().fit, table, y))
        classifier = rk.RidgeClassifier("linear").fit(table, np.digitize(y, [-1, 1]))
        if name.startswith("mixed"):
            table = table.assign(y=y) if name == "mixed pandas" else table.with_columns(y=y)
        uses = (model.predict, model.predict_interval, classifier.predict_proba)
        times = np.array([fitting, *(seconds(partial(use, table)) for use in uses)])
        floors = times if floors is None else floors
        shown = map(duration, times) if name == "array" else (f"{ratio:.2f}×" for ratio in times / floors)
        lines.append(f"{name} {' / '.join(shown)}")
    return "; ".join(lines)


def curved(rows):
    X, y = regression(rows, 20)
    return X, y + 3 * np.sin(2 * X[:, 0] * X[:, 1])


def beside(jobs):
    return "; ".join(
        f"{name} {against(seconds(ours), peer, seconds(theirs))}"
        for name, (ours, peer, theirs) in jobs.items()
    )


def linear_methods(rows):
    X, y = curved(rows)
    labels = np.digitize(y, [-1, 1])
    model, classifier = linear().fit(X, y), rk.RidgeClassifier("linear").fit(X, labels)
    ridge, bayes, logistic = (
        RidgeCV().fit(X, y),
        BayesianRidge().fit(X, y),
        LogisticRegression().fit(X, labels),
    )
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        return beside(
            {
                "predict": (lambda: model.predict(X), "RidgeCV", lambda: ridge.predict(X)),
                "intervals": (
                    lambda: model.predict_interval(X),
                    "BayesianRidge",
                    lambda: bayes.predict(X, True),
                ),
                "deviations": (
                    lambda: model.predict(X, True),
                    "BayesianRidge",
                    lambda: bayes.predict(X, True),
                ),
                "probabilities": (
                    lambda: classifier.predict_proba(X),
                    "LogisticRegression",
                    lambda: logistic.predict_proba(X),
                ),
                "save": (lambda: model.save(ours), "joblib", lambda: joblib.dump(ridge, theirs)),
                "load": (lambda: rk.load(ours), "joblib", lambda: joblib.load(theirs)),
            }
        )


def after_fit(model, X, *others):
    """The first save also does the work that the fit deferred."""
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "model"), time.perf_counter()
        model.save(path)
        times = {"first save": time.perf_counter() - start}
        jobs = {name: partial(getattr(model, name), X) for name in ("predict", *others)}
        jobs |= {"save": partial(model.save, path), "load": partial(rk.load, path)}
        jobs |= {"report": partial(model.report, Path(folder, "page.html"))}
        times |= {name: seconds(one) for name, one in jobs.items()}
    return "; ".join(f"{name} {duration(taken)}" for name, taken in times.items())


def methods(rows, basis):
    (X, y), new = curved(rows), curved(min(rows, 10_000))[0]
    fitting, model = timed(lambda: rk.RidgeRegressor(basis).fit(X, y))
    classifying, classifier = timed(lambda: rk.RidgeClassifier(basis).fit(X, np.digitize(y, [-1, 1])))
    return (
        f"fit {duration(fitting)}; {after_fit(model, new, 'predict_interval')}; fit of 3 classes "
        f"{duration(classifying)}; predict_proba {duration(seconds(lambda: classifier.predict_proba(new)))}"
    )


def pipeline(rows):
    X, y = regression(rows, 20)

    def validating(last):
        return lambda: cross_val_score(make_pipeline(StandardScaler(), last), X, y, n_jobs=2)

    def fitting(last):
        return lambda: make_pipeline(StandardScaler(), last).fit(X, y).predict(X)

    for last in [linear(), RidgeCV(ALPHAS)] * 2:
        validating(last)()  # the workers start, and import both
    ways = {"fit and predict": fitting, "cross_val_score(n_jobs=2)": validating}
    return beside({name: (way(linear()), "RidgeCV", way(RidgeCV(ALPHAS))) for name, way in ways.items()})


for size in SIZES:
    job(f"containers: fit / predict / intervals / probabilities, {size:,} × 20", size)(containers)
    job(f"linear methods beside peers, {size:,} × 20", size)(linear_methods)
    job(f"in a Pipeline, {size:,} × 20", size)(pipeline)
    job(f"methods of the linear basis, {size:,} × 20", size, "linear")(methods)
    job(f"methods of the default, {size:,} × 20", size, "auto")(methods)


@job("kernel beside peers: predictions for 10,000 rows from 3,000 centres")
def kernel_methods():
    (X, y), new = curved(3000), curved(10_000)[0]
    model = rk.RidgeRegressor(rk.Kernel("gaussian", 4.0), alpha=1).fit(X, y)
    ridge = KernelRidge(kernel="rbf", gamma=1 / 32).fit(X, y)
    process = GaussianProcessRegressor(RBF(4.0), alpha=1, optimizer=None).fit(X, y)
    peer = ("GaussianProcessRegressor", lambda: process.predict(new, return_std=True))
    return beside(
        {
            "predict": (lambda: model.predict(new), "KernelRidge", lambda: ridge.predict(new)),
            "intervals": (lambda: model.predict_interval(new), *peer),
            "deviations": (lambda: model.predict(new, return_std=True), *peer),
        }
    )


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


# The largest sizes at which the peers finish in a few minutes.
LARGEST = {
    "2,000 columns": 30_000,
    "100 classes": 10**6,
    "a 50,000-level category": 10**6,
    "half the cells missing": 10**6,
}
for kind, largest in LARGEST.items():
    for size in (100, 10_000, largest):
        job(f"shapes, linear basis: {kind}, {size:,} rows", kind, size, "linear")(shape)
    job(f"shapes, default basis: {kind}, 10,000 rows", kind, 10_000, "auto")(shape)


def uses(kind):
    X, y, _ = awkward(kind, 10_000)
    classes = kind == "100 classes"
    model = (rk.RidgeClassifier if classes else rk.RidgeRegressor)("linear").fit(X[:10_000], y[:10_000])
    return after_fit(model, X[:10_000], "predict_proba" if classes else "predict_interval")


for kind in LARGEST:
    job(f"shapes, methods of the linear basis: {kind}, 10,000 rows", kind)(uses)
