"""The linear engine, on the same alphas and folds as its peers."""

import numpy as np
from fastridge import RidgeLOOCV
from harness import against, fastest, job, peak_bytes, regression, timed
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import ridgekit as rk

ALPHAS = np.logspace(-1, 6, 30)
FOLDS = KFold(5)


def compared(X, y, peers, alphas=ALPHAS, **settings):
    ours, model = timed(
        lambda: rk.RidgeRegressor("linear", alpha=alphas, standardize=False, **settings).fit(X, y)
    )
    peer, theirs, chosen = fastest(**peers)
    defaults = settings | ({"cv": "auto"} if settings["cv"] == "loo" else {})
    default = timed(lambda: rk.RidgeRegressor("linear", **defaults).fit(X, y))[0]
    line = f"{against(ours, peer, theirs)}; same α {np.isclose(model.alpha_, chosen).mean():.0%}"
    line += f"; defaults take {default / ours:.2f}×"
    if sparse.issparse(X):
        return line
    floor = timed(lambda: X.T @ X if len(X) > X.shape[1] else X @ X.T)[0]
    return f"{line}; {ours / floor:.1f} Gram products"


@job("linear leave-one-out 200 × 10", 200, 10)
@job("linear leave-one-out 1,500 × 20,000", 1500, 20_000)
@job("linear leave-one-out 10,000 × 1,000", 10_000, 1000)
@job("linear leave-one-out 100,000 × 200", 100_000, 200)
@job("linear leave-one-out 500,000 × 20", 500_000, 20)
def leave_one_out(rows, columns):
    X, y = regression(rows, columns)
    peers = {
        "RidgeCV": lambda: RidgeCV(ALPHAS).fit(X, y).alpha_,
        "RidgeCV(svd)": lambda: RidgeCV(ALPHAS, gcv_mode="svd").fit(X, y).alpha_,
        "fastridge": lambda: RidgeLOOCV(alphas=ALPHAS, normalize=False).fit(X, y).alpha_,
    }
    return compared(X, y, peers, cv="loo")


@job("linear 5 folds 500,000 × 20")
def folds():
    X, y = regression(500_000, 20)
    peer = RidgeCV(ALPHAS, cv=FOLDS, scoring="neg_mean_squared_error")
    return compared(X, y, {"RidgeCV": lambda: peer.fit(X, y).alpha_}, cv=FOLDS)


@job("linear 5 folds, 2,000 targets", FOLDS)
@job("linear leave-one-out, 2,000 targets", "loo")
def many_targets(cv):
    (X, y), alphas = regression(5000, 500, 2000, np.float32), np.logspace(0, 6, 20)
    peers = {
        "RidgeCV": lambda: RidgeCV(alphas, alpha_per_target=True).fit(X, y).alpha_,
        "RidgeCV(svd)": lambda: RidgeCV(alphas, alpha_per_target=True, gcv_mode="svd").fit(X, y).alpha_,
    }
    if cv != "loo":
        peers = {
            "himalaya": lambda: HimalayaRidgeCV(alphas, cv=cv, fit_intercept=True).fit(X, y).best_alphas_
        }
    return compared(X, y, peers, alphas, cv=cv, alpha_per_target=True)


@job("linear sparse 50,000 × 100,000, 5 folds")
def sparse_folds():
    random = np.random.default_rng(0)
    X = sparse.random_array((50_000, 100_000), density=5e-4, format="csr", rng=random)
    y = X @ random.standard_normal(100_000) + random.standard_normal(50_000)
    peer = RidgeCV(ALPHAS, cv=FOLDS, scoring="neg_mean_squared_error")
    return compared(X, y, {"RidgeCV": lambda: peer.fit(X, y).alpha_}, cv=FOLDS)


@job("linear growth and memory")
def growth():
    lines = []
    for cv in ("loo", 5):
        times = []
        for rows in (200_000, 2_000_000):
            X, y = regression(rows, 50)
            times.append(timed(lambda X=X, y=y, cv=cv: rk.RidgeRegressor("linear", cv=cv).fit(X, y))[0])
        peak = peak_bytes(lambda X=X, y=y, cv=cv: rk.RidgeRegressor("linear", cv=cv).fit(X, y))
        lines.append(
            f"cv={cv}: 10× the rows take {times[1] / times[0]:.1f}×, peak {peak / X.nbytes:.2f} of X"
        )
    return "; ".join(lines)
