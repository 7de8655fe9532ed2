"""The default fit and exact kernels."""

import numpy as np
from catboost import CatBoostRegressor
from harness import against, job, peak_bytes, real_table, regression, rmse, timed
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import KFold

import ridgekit as rk


def beside(ours, peer, theirs, X, y, X_test, y_test):
    (our_time, model), (their_time, other) = timed(lambda: ours.fit(X, y)), timed(lambda: theirs.fit(X, y))
    errors = f"test RMSE {rmse(model, X_test, y_test):.4g} against {rmse(other, X_test, y_test):.4g}"
    return f"{against(our_time, peer, their_time)}; {errors}"


def catboost():
    return CatBoostRegressor(verbose=False, allow_writing_files=False)


@job("default fit, 5,000 rows of pol", "pol")
@job("default fit, 5,000 rows of kin8nm", "kin8nm")
def default_fit(name):
    return beside(rk.RidgeRegressor(), "CatBoost", catboost(), *real_table(name, 5000))


@job("kernel grid, 1,500 rows, 5 widths × 20 α")
def grid():
    X, y, _, _ = real_table("kin8nm", 1500)
    widths, alphas, folds = [1.0, 1.5, 2.0, 3.0, 4.5], np.logspace(-4, 1, 20), KFold(5)

    def ours(cv):
        return rk.RidgeRegressor(rk.Kernel("gaussian", widths), alpha=alphas, cv=cv, standardize=False).fit(
            X, y
        )

    def theirs():
        settings = {"kernel": "rbf", "cv": folds, "fit_intercept": True}
        return [
            KernelRidgeCV(alphas, kernel_params={"gamma": 0.5 / w**2}, **settings).fit(X, y) for w in widths
        ]

    peer = timed(theirs)[0]
    return "; ".join(
        f"{name} {against(timed(lambda cv=cv: ours(cv))[0], 'himalaya', peer)}"
        for name, cv in [("5 folds", folds), ("leave-one-out", "loo")]
    )


@job("kernel with one width per feature, 2,000 rows of kin8nm")
def per_feature():
    kernel = ConstantKernel() * Matern(np.ones(8), nu=1.5) + WhiteKernel()
    peer = GaussianProcessRegressor(kernel, normalize_y=True)
    return beside(
        rk.RidgeRegressor(rk.Kernel("matern32")),
        "GaussianProcessRegressor",
        peer,
        *real_table("kin8nm", 2000),
    )


@job("kernel memory, 3,000 rows")
def memory():
    X, y = regression(3000, 8)
    peaks = [
        peak_bytes(lambda a=a: rk.RidgeRegressor(rk.Kernel("gaussian", 2.0), alpha=a).fit(X, y))
        for a in (1.0, "auto")
    ]
    return "peak {:.2f} matrices by Cholesky, {:.2f} by eigendecomposition".format(
        *np.array(peaks) / (8 * 3000**2)
    )
