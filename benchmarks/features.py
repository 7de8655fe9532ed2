"""Each basis and loss beside scikit-learn's way to the same model, on small and large tables."""

import numpy as np
from growth import classes, curved, plain, scattered
from harness import against, job, timed
from sklearn import linear_model as peers
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import ridgekit as rk

ALPHAS = np.logspace(-1, 6, 30)


def documents(rows, count):
    X, y = scattered(rows)
    return X, np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def embeddings(rows):
    random = np.random.default_rng(0)
    centres, y = random.standard_normal((1000, 512), dtype=np.float32) / 7, random.integers(1000, size=rows)
    return centres[y] + random.standard_normal((rows, 512), dtype=np.float32), y


def logistic():
    return rk.RidgeClassifier("linear", loss="logistic")


def tuned_logistic(tol=1e-4):
    return peers.LogisticRegressionCV(scoring="neg_log_loss", n_jobs=2, tol=tol)


# name: (ours, the peer, data of a size, the sizes)
PAIRS = {
    "a fixed α": (rk.RidgeRegressor("linear", alpha=1), peers.Ridge(), plain, (100, 10_000, 10**6)),
    "cubic polynomial": (
        rk.RidgeRegressor(rk.Polynomial(3)),
        make_pipeline(PolynomialFeatures(3), peers.RidgeCV(ALPHAS)),
        curved,
        (100, 10_000, 300_000),
    ),
    "spline": (
        rk.RidgeRegressor("spline"),
        make_pipeline(SplineTransformer(25), peers.RidgeCV(ALPHAS)),
        curved,
        (100, 10_000, 300_000),
    ),
    "a fixed kernel": (
        rk.RidgeRegressor(rk.Kernel("gaussian", 2.0, "rows"), alpha=1),
        KernelRidge(kernel="rbf", gamma=1 / 8),
        curved,
        (100, 10_000),
    ),
    "Huber, a fixed α": (
        rk.RidgeRegressor("linear", loss="huber", alpha=1),
        peers.HuberRegressor(alpha=1),
        plain,
        (100, 10_000, 10**6),
    ),
    "softmax, 3 classes": (logistic(), tuned_logistic(), classes, (100, 10_000, 10**6)),
    "softmax, 100 classes": (logistic(), tuned_logistic(), lambda rows: classes(rows, 100), (10_000,)),
    # At its default tolerance the peer stops early, with a quarter more log loss.
    "sparse logistic": (logistic(), tuned_logistic(1e-5), lambda rows: documents(rows, 2), (10_000, 100_000)),
    "1,000 classes of 512 columns": (
        rk.RidgeClassifier("linear"),
        peers.RidgeClassifier(),
        embeddings,
        (100_000,),
    ),
    "sparse, 20 classes": (
        rk.RidgeClassifier("linear"),
        peers.RidgeClassifierCV(ALPHAS[::3], cv=5),
        lambda rows: documents(rows, 20),
        (10_000,),
    ),
}


def pair(ours, peer, data, rows):
    X, y = data(rows)
    name = type(peer[-1] if hasattr(peer, "steps") else peer).__name__
    return against(timed(lambda: ours.fit(X, y))[0], name, timed(lambda: peer.fit(X, y))[0])


for name, (ours, peer, data, sizes) in PAIRS.items():
    for size in sizes:
        job(f"{name}, {size:,} rows", ours, peer, data, size)(pair)
