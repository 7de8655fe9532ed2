"""The default on a folder of tables, beside published errors and beside one default CatBoost fit.

Usage: python benchmarks/tabarena.py FOLDER [--fold N] [--catboost SECONDS] [TABLE ...].
docs/benchmarks.md describes the folder.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import ridgekit as rk
from ridgekit.tuning import default
from ridgekit.tuning.final_model import assembled

RIVAL, TUNED_RIVAL, ANCHOR = "CatBoost (default)", "CatBoost (tuned + ensemble)", "RandomForest (default)"
COMPARED = {"error": "error", "fit": "fit", "predict": "predict", "quick": "error", "quick fit": "fit"}


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") and len(model.classes_) else model.predict(X)


def error(metric, model, predicted, y):
    if metric == "roc_auc":
        return 1 - roc_auc_score(y == model.classes_[1], predicted[:, 1])
    if metric == "rmse":
        return root_mean_squared_error(y, predicted)
    return log_loss(y, predicted, labels=model.classes_)


def estimator(table, **settings):
    return (rk.RidgeRegressor if table["metric"] == "rmse" else rk.RidgeClassifier)(**settings)


def quick(table, X, y, new, actual):
    fit_time, model = seconds(estimator(table, effort="quick").fit, X, y)
    return {"quick": error(table["metric"], model, outputs(model, new), actual), "quick fit": fit_time}


def ours(table, X, y, new, actual):
    model = estimator(table)
    with patch.object(default, "_combined", wraps=default._combined) as combined:
        fit_time = seconds(model.fit, X, y)[0]
    predict_time, predicted = seconds(outputs, model, new)
    found = {
        "error": error(table["metric"], model, predicted, actual),
        "fit": fit_time,
        "predict": predict_time,
    }
    if table["metric"] == "rmse":
        low, high = model.predict_interval(new[:5000])
        found["stated/real"] = model.cv_error_**0.5 / found["error"]
        found["coverage"] = np.mean((low <= actual[:5000]) & (actual[:5000] <= high))
    # The same candidates' fits, blended again.
    training, fits = combined.call_args_list[0].args
    others = [fit for fit in fits if fit.member.basis != rk.Trees()]
    model._model = assembled(training, default._combined(training, others), None)
    return found | {"without trees": error(table["metric"], model, outputs(model, new), actual)}


def catboost(table, limit, X, y, new, actual):
    """A fit that is stopped at the `limit` gives times that are too short, and no error."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    texts = list(X.select_dtypes(exclude=["number", "bool"]))
    X, new = (
        rows.assign(**{name: rows[name].astype(object).fillna("") for name in texts}) for rows in (X, new)
    )
    kind = CatBoostRegressor if table["metric"] == "rmse" else CatBoostClassifier
    model, end = (
        kind(cat_features=texts, verbose=False, allow_writing_files=False),
        time.perf_counter() + limit,
    )
    in_time = SimpleNamespace(after_iteration=lambda _: time.perf_counter() < end)
    fit_time = seconds(lambda: model.fit(X, y, callbacks=[in_time]))[0]
    predict_time, predicted = seconds(outputs, model, new)
    found = error(table["metric"], model, predicted, actual) if fit_time < limit else np.nan
    return {"its error": found, "its fit": fit_time, "its predict": predict_time}


def measured(table, arguments):
    types = dict.fromkeys(table["categorical"], "category")
    rows = pd.read_csv(
        arguments.folder / f"{table['name']}.csv.gz",
        dtype=types,
        keep_default_na=False,
        na_values=["", "NA"],
        low_memory=False,
    )
    tested, y = rows.pop("fold") == arguments.fold, rows.pop(table["target"]).to_numpy()
    split = rows[~tested], y[~tested], rows[tested], y[tested]
    found = ours(table, *split) | quick(table, *split)
    found |= catboost(table, arguments.catboost, *split) if arguments.catboost else {}
    print(table["name"], json.dumps(found), flush=True)
    return found


def elo(errors):
    """Bradley-Terry ratings, as a logistic regression on every pair's result on every table."""
    count = errors.shape[1]
    first, second = np.triu_indices(count, 1)
    # An entry without a result on a table does not play there.
    ours, theirs = errors.to_numpy()[:, first], errors.to_numpy()[:, second]
    won, lost = (
        (one < other).sum(axis=0) + (one == other).sum(axis=0) / 2
        for one, other in [(ours, theirs), (theirs, ours)]
    )
    pairs = np.eye(count)[first] - np.eye(count)[second]
    fit = LogisticRegression(C=1e4, fit_intercept=False, tol=1e-8, max_iter=1000).fit(
        np.vstack([pairs, pairs]), np.repeat([1, 0], len(pairs)), np.append(won, lost)
    )
    ratings = pd.Series(fit.coef_[0] * 400 / np.log(10), errors.columns)
    return ratings + 1000 - ratings[ANCHOR]


def report(results, tables, published):
    rivals = {
        name: min(tables[name]["rivals"].values()) if "rivals" in tables[name] else published.loc[name, RIVAL]
        for name in results.index
    }
    ranked = results.index.intersection(published.index)
    for column in results.columns.intersection(["error", "without trees", "quick"]):
        ratios = results[column] / pd.Series(rivals)
        print(f"\n{column} over the rival's:\n{ratios.round(3).to_string()}")
        print(
            ratios.groupby(lambda name: tables[name]["suite"]).agg(
                median="median", worst="max", won=lambda one: (one < 1).mean()
            )
        )
        ratings = elo(published.loc[ranked].assign(ridgekit=results[column]))
        print(ratings[["ridgekit", RIVAL, TUNED_RIVAL]].round().to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="TABLE")
    parser.add_argument("--fold", type=int, default=0, help="the published errors belong to fold 0")
    parser.add_argument("--catboost", type=float, metavar="SECONDS", help="time it too, for at most so long")
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    tables = {table["name"]: table for table in json.loads((arguments.folder / "manifest.json").read_text())}
    results = pd.DataFrame({name: measured(tables[name], arguments) for name in arguments.names or tables}).T
    large = results[[tables[name]["rows"] >= 1000 for name in results.index]]
    for column, its in COMPARED.items() if arguments.catboost else ():
        ratios = large[column] / large[f"its {its}"]
        print(f"{column} over CatBoost's: median {ratios.median():.2f}, worst {ratios.max():.2f}")
    if arguments.fold == 0:
        report(results, tables, pd.read_csv(arguments.folder / "published.csv", index_col=0).T)


if __name__ == "__main__":
    main()
