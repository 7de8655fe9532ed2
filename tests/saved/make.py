"""Writes a small model of each kind, and what it predicts, into the folder of the current format version.

Run it once for each new version. The folders of released versions are never written again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import ridgekit as rk
from ridgekit.model.format.archive import VERSION

MODELS = {
    "linear": (rk.RidgeRegressor("linear"), "amount"),
    "polynomial": (rk.RidgeRegressor(rk.Polynomial(2)), "amount"),
    "spline": (rk.RidgeRegressor("spline"), "amount"),
    "rbf": (rk.RidgeRegressor(rk.RBF(8, 2.0)), "amount"),
    "kernel": (rk.RidgeRegressor(rk.Kernel("laplace", 2.0)), "amount"),
    "nystrom": (rk.RidgeRegressor(rk.Kernel("gaussian", 2.0, centers=9)), "amount"),
    "trees": (rk.RidgeRegressor("trees"), "amount"),
    "default": (rk.RidgeRegressor(), "amount"),
    "classifier": (rk.RidgeClassifier(["linear", "polynomial"]), "label"),
    "poisson": (rk.RidgeRegressor("linear", loss="poisson"), "count"),
    "banded": (rk.RidgeRegressor(penalty=rk.Banded([["a", "b"], ["kind", "day"]])), "amount"),
    "apart": (rk.RidgeRegressor("linear"), ["amount", "partial", "count"]),
}


def table():
    """From formulas alone, as a generator's stream may change between NumPy's releases."""
    k = np.arange(60)
    a, b, noise = np.sin(k * 1.7) * 2, np.cos(k * k * 0.37), np.sin(k**3 * 0.11)
    amount = np.sin(2 * a) + a * b + (k % 3 == 0) + 0.1 * noise
    frame = pd.DataFrame({"a": a, "b": np.where(k % 13, b, np.nan), "kind": np.array(["p", "q", "r"])[k % 3]})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(k * 7 % 61 * 7, "D")
    return frame.assign(
        amount=amount,
        label=np.array(["low", "mid", "top"])[np.digitize(amount, [-0.3, 0.8])],
        count=np.round(np.exp(amount)),
        partial=np.where(k % 5, a - amount, np.nan),
    )


def fitted(name):
    estimator, target = MODELS[name]
    return estimator.fit(table()[["a", "b", "kind", "day", *np.atleast_1d(target).tolist()]], target)


def outputs(model):
    rows = table()[:9].assign(a=np.linspace(-4, 4, 9))
    if hasattr(model, "classes_"):
        return model.predict_proba(rows)
    return np.column_stack([model.predict(rows), *model.predict_interval(rows)])


if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{VERSION}"
    folder.mkdir()
    for name in MODELS:
        model = fitted(name)
        model.save(folder / f"{name}.ridge")
        np.save(folder / f"{name}.npy", outputs(model))
