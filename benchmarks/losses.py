"""Other losses and penalties."""

import numpy as np
from glum import GeneralizedLinearRegressorCV
from harness import against, fastest, job, regression, timed
from himalaya.ridge import GroupRidgeCV
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, mean_poisson_deviance, r2_score

import ridgekit as rk

TRAIN = 50_000


def glum(family, X, y):
    return GeneralizedLinearRegressorCV(family=family, l1_ratio=0, n_alphas=20, min_alpha_ratio=1e-6).fit(
        X, y
    )


@job("logistic loss, tuned, 50,000 × 100")
def logistic():
    X, scores = regression(2 * TRAIN, 100, noise=0)
    y = np.random.default_rng(1).uniform(size=len(X)) < 1 / (1 + np.exp(-2 * scores))
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y.astype(int), 2)
    ours, model = timed(lambda: rk.RidgeClassifier("linear", loss="logistic").fit(X, y))
    peer, theirs, predicted = fastest(
        LogisticRegressionCV=lambda: (
            LogisticRegressionCV(Cs=20, scoring="neg_log_loss").fit(X, y).predict_proba(X_test)
        ),
        glum=lambda: glum("binomial", X, y).predict(X_test),
    )
    ratio = log_loss(y_test, model.predict_proba(X_test)) / log_loss(y_test, predicted)
    return f"{against(ours, peer, theirs)}; test log loss {ratio:.4f} of the peer's"


@job("Poisson loss, tuned, 50,000 × 100")
def poisson():
    X, scores = regression(2 * TRAIN, 100, noise=0)
    y = np.random.default_rng(1).poisson(np.exp(0.7 * scores))
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y, 2)
    ours, model = timed(lambda: rk.RidgeRegressor("linear", loss="poisson").fit(X, y))
    theirs, peer = timed(lambda: glum("poisson", X, y))
    ratio = mean_poisson_deviance(y_test, model.predict(X_test)) / mean_poisson_deviance(
        y_test, peer.predict(X_test)
    )
    return f"{against(ours, 'glum', theirs)}; test deviance {ratio:.4f} of the peer's"


@job("banded ridge, 3,000 rows, 4 × 250 columns, 200 targets")
def banded():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(4), 250)
    X = random.standard_normal((6000, 1000))
    coef = random.standard_normal((1000, 200)) * np.sqrt(random.dirichlet([0.4] * 4, 200).T[groups] / 250)
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(X @ coef + random.standard_normal((6000, 200)), 2)
    ours, model = timed(
        lambda: rk.RidgeRegressor("linear", penalty=rk.Banded(groups), alpha_per_target=True).fit(X, y)
    )
    theirs, peer = timed(
        lambda: GroupRidgeCV(groups, random_state=0, solver_params={"progress_bar": False}).fit(X, y)
    )
    scores = f"test R² {model.score(X_test, y_test):.4f} against {r2_score(y_test, peer.predict(X_test)):.4f}"
    return f"{against(ours, 'himalaya', theirs)}; {scores}"
