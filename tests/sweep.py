"""Cases for the sweep: a choice for each option, the table that goes with it, and the refusals that apply."""

import re
from dataclasses import dataclass
from itertools import combinations, islice
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit

import ridgekit as rk

# The ordinary choice comes first.
OPTIONS = {
    "basis": ["linear", "auto", "polynomial", "spline", "rbf", "kernel", "nystrom", "list", "trees"],
    "target": ["number", "numbers", "two classes", "classes"],
    "loss": ["squared", "robust", "link", "quantile", "own"],
    "cv": ["auto", "loo", "gcv", "evidence", 3, "splitter", "repeats"],
    "source": ["frame", "array", "sparse", "files", "dask frame", "dask array", "chunks"],
    "table": ["plain", "constant", "few", "wide", "float32", "copies", "units"],
    "weights": ["none", "uneven", "zeros"],
    "groups": [False, True],
    "time": [False, True],
    "gaps": [False, True],
    "categories": [False, True],
    "dates": [False, True],
    "penalty": ["none", "factors", "banded", "own"],
    "alpha": ["auto", "fixed", "list", "per target"],
    "standardize": [True, False],
    "fit_intercept": [True, False],
    "scoring": [False, True],
    "blend": [True, False],
}
ARRAYS, STREAMS = ("array", "sparse", "dask array"), ("files", "dask frame", "dask array")
NEW_ROWS = 300
MOST_COST, QUICK_COST = 60, 10


class Case(SimpleNamespace):
    def __str__(self):
        unusual = (f"{name}={value}" for name, value in vars(self).items() if value != OPTIONS[name][0])
        return ",".join(unusual) or "ordinary"

    @property
    def classifies(self):
        return "classes" in self.target

    @property
    def closed_form(self):
        return self.loss == "squared" and self.penalty != "own"

    @property
    def is_possible(self):
        """Whether the interface can express it at all."""
        return not (
            (self.source in ARRAYS and (self.categories or self.dates))
            or (self.source == "chunks" and (self.basis != "linear" or self.time))
            or (self.loss == "quantile" and self.classifies)
            or (self.penalty == "factors" and self.basis in ("polynomial", "rbf"))
        )

    @property
    def cost(self):
        """In plain fits, roughly. Every step of an iterative fit reads a stream anew."""
        basis = "linear" if self.basis == "auto" and self.penalty != "none" else self.basis
        cost = {"linear": 1, "spline": 2, "list": 3, "nystrom": 4}.get(basis, 10)
        if self.source in STREAMS:
            cost *= (3 if self.closed_form else 10) * (1 + 9 * (self.table == "wide" and basis != "linear"))
        for slower in (self.time and self.groups, self.penalty == "banded", self.scoring and self.classifies):
            cost *= 3 if slower else 1
        if not self.closed_form:
            cost *= (1 if self.alpha == "fixed" else 3) * (1 + 4 * (self.penalty == "own"))
        return cost * (1 + 3 * (self.penalty == "own" and self.loss != "squared"))

    @property
    def refusals(self):
        """The messages that docs/limits.md allows for this case."""
        formula, listed = self.cv in ("gcv", "evidence"), self.cv in ("splitter", "repeats")
        streamed, chunks = self.source in STREAMS, self.source == "chunks"
        rules = {
            "need the rows in memory": streamed and listed,
            "in time need the table in memory": streamed and self.time,
            "has no closed form": streamed and self.groups and self.cv == "loo",
            "cannot keep to groups or to time": (self.time and (formula or self.cv == "loo"))
            or (self.groups and formula),
            "formula for the squared loss": formula and (self.scoring or not self.closed_form),
            "kernel.* penalty": self.basis in ("kernel", "nystrom") and self.penalty != "none",
            "Banded .* needs basis='linear'": self.penalty == "banded"
            and self.basis not in ("linear", "auto"),
            "the tree basis": self.basis == "trees"
            and (
                formula
                or self.cv == "loo"
                or self.alpha in ("fixed", "list")
                or self.penalty != "none"
                or not self.fit_intercept
            ),
            "which a sparse matrix cannot have": self.source == "sparse" and self.gaps,
            "partial_fit is exact": chunks and (not self.closed_form or self.penalty == "banded"),
            "partial_fit sees each row once": chunks and self.cv not in ("auto", 3),
        }
        return [re.compile(message) for message, applies in rules.items() if applies]


def random_cases(random, ordinary=0.3):
    """Without end. Each option keeps its ordinary choice with the given chance, and is otherwise drawn."""
    while True:
        draws = {name: random.integers(len(choices)) for name, choices in OPTIONS.items()}
        case = Case(**{name: OPTIONS[name][k * (random.random() >= ordinary)] for name, k in draws.items()})
        if case.is_possible:
            yield case


def drawn_cases(count):
    """Most refused cases and most slow ones are passed over, as they test little for their time."""
    random = np.random.default_rng(0)
    cases = (case for case in random_cases(random) if case.cost <= MOST_COST)
    return list(islice((c for c in cases if random.random() < (0.1 if c.refusals else 4 / c.cost)), count))


def covering_cases(pool=2000):
    """Few quick cases that between them hold each pair of choices, and each refusal, of a large draw."""
    cases = [case for case in drawn_cases(pool) if case.cost <= QUICK_COST]
    covers = [set(case.refusals or combinations(vars(case).items(), 2)) for case in cases]
    costs, chosen = np.array([case.cost + 2 for case in cases]), []
    while covers[best := np.argmax(list(map(len, covers)) / costs)]:
        chosen.append(cases[best])
        done = covers[best].copy()
        for cover in covers:
            cover -= done
    return chosen


class PseudoHuber:
    def value(self, y, f):
        return np.hypot(1, f - y) - 1

    def gradient(self, y, f):
        return (f - y) / np.hypot(1, f - y)

    def curvature(self, y, f):
        return np.hypot(1, f - y) ** -3


class SmoothL1:
    def value(self, theta):
        return np.hypot(0.1, theta).sum()

    def gradient(self, theta):
        return theta / np.hypot(0.1, theta)


def estimator(case):
    bases = {"nystrom": rk.Kernel("gaussian", "shared", centers=10), "list": ["linear", "spline"]}
    losses = {"robust": "huber", "link": "poisson", "quantile": rk.Quantile(0.6), "own": PseudoHuber()}
    if case.classifies:
        losses |= {"robust": "squared_hinge", "link": "logistic"}
    splitters = {
        "splitter": KFold(4, shuffle=True, random_state=0),
        "repeats": ShuffleSplit(3, test_size=0.3, random_state=0),
    }
    penalties = {"factors": {0: 0.0, 1: 3.0}, "banded": rk.Banded([slice(0, 2), slice(2, None)])}
    scorer = "neg_log_loss" if case.classifies else "neg_mean_absolute_error"
    return (rk.RidgeClassifier if case.classifies else rk.RidgeRegressor)(
        bases.get(case.basis, case.basis),
        loss=losses.get(case.loss, case.loss),
        cv=splitters.get(case.cv, case.cv),
        penalty=(penalties | {"own": SmoothL1()}).get(case.penalty),
        alpha={"fixed": 0.5, "list": [0.01, 1, 100]}.get(case.alpha, "auto"),
        alpha_per_target=case.alpha == "per target",
        standardize=case.standardize,
        fit_intercept=case.fit_intercept,
        scoring=scorer if case.scoring else None,
        blend=case.blend,
    )


@dataclass
class Table:
    """Training rows, then `NEW_ROWS` more. The signal is strong and linear."""

    X: pd.DataFrame
    y: pd.DataFrame
    roles: pd.DataFrame  # a column for each of the other arguments of `fit`

    @classmethod
    def of(cls, case, random):
        rows = {"few": 16, "wide": 36}.get(case.table, 90)
        count, latent = rows + NEW_ROWS, random.normal(size=(rows + NEW_ROWS, 3))
        signal = latent @ [0.8, -0.6, 0] + 0.2 * random.normal(size=count)
        X = cls._features(case, random, latent)
        y = cls._targets(case, random, signal, rows)
        if case.table == "copies":
            order = np.r_[np.arange(rows) % (2 * rows // 3), rows:count]
            X, y = (part.iloc[order].reset_index(drop=True) for part in (X, y))
        roles, number = pd.DataFrame(index=X.index), np.arange(count)
        if case.weights != "none":
            roles["sample_weight"] = random.lognormal(0, 0.5, count) * (
                (case.weights != "zeros") | (number % 7 < 6)
            )
        if case.groups:
            roles["groups"] = random.permutation(count) % (rows // 3) if rows > 20 else number % 7
        if case.time:
            roles["time"] = number // 2 / 100
        return cls(X, y, roles)

    @staticmethod
    def _features(case, random, latent):
        count = len(latent)
        if case.table == "wide":
            latent = np.c_[
                latent, latent @ random.normal(size=(3, 42)) + 0.3 * random.normal(size=(count, 42))
            ]
        if case.table == "constant":
            latent = np.c_[latent, np.full(count, 0.3), latent[:, 0], np.zeros(count)]
        if case.table == "units":
            latent = latent * [1e4, 1e-3, 1] + [0, 0, 1e6 * case.fit_intercept]
        X = pd.DataFrame(latent.astype("f4" if case.table == "float32" else "f8")).add_prefix("x")
        if case.gaps:
            X.loc[2::9, "x1"] = X.loc[3::5, "x2"] = np.nan
        if case.categories:
            X["kind"] = np.array(["a", "b", "c"])[np.r_[:3, random.integers(3, size=count - 3)]]
        if case.dates:
            X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(60, size=count), "D")
        return X

    @staticmethod
    def _targets(case, random, signal, rows):
        if case.classifies:
            edges = np.quantile(signal[:rows], [0.5] if case.target == "two classes" else [1 / 3, 2 / 3])
            return pd.DataFrame({"y": np.array(["low", "mid", "top"])[np.searchsorted(edges, signal)]})
        y = np.c_[signal, -signal + 0.2 * random.normal(size=len(signal))][
            :, : 1 + (case.target == "numbers")
        ]
        return pd.DataFrame(random.poisson(np.exp(1 + 0.7 * y)) if case.loss == "link" else y).add_prefix("y")

    def features(self, case, rows):
        X = self.X[rows]
        if case.source not in ARRAYS:
            return X
        return sparse.csr_array(X.to_numpy()) if case.source == "sparse" else X.to_numpy()

    def answers(self, rows):
        y = self.y[rows].to_numpy()
        return y[:, 0] if y.shape[1] == 1 else y

    def fitted(self, case, folder):
        model, past = estimator(case), slice(-NEW_ROWS)
        if case.source in ARRAYS:
            given = {"X": self.features(case, past), "y": self.answers(past)}
            given |= {name: column.to_numpy() for name, column in self.roles[past].items()}
            if case.source == "dask array":
                given = {
                    name: da.from_array(values, (25, -1)[: values.ndim]) for name, values in given.items()
                }
            return model.fit(**given)
        frame = pd.concat([self.X, self.y, self.roles], axis=1)[past]
        names = {"y": list(self.y) if self.y.shape[1] > 1 else self.y.columns[0]}
        names |= {name: name for name in self.roles}
        if case.time and case.source == "frame":
            names["time"] = frame.pop("time").to_numpy()  # as a column, it would be a feature too
        parts = [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), 3)]
        if case.source == "chunks":
            for part in parts:
                model.partial_fit(part, **names, classes=np.unique(self.y) if case.classifies else None)
            return model
        if case.source == "files":
            for number, part in enumerate(parts):
                part.to_parquet(folder / f"{number}.parquet", index=False)
            return model.fit(str(folder / "*.parquet"), **names)
        return model.fit(dd.from_pandas(frame, 3) if case.source == "dask frame" else frame, **names)
