"""A CUDA card, beside scikit-learn and himalaya on the same card, and beside ridgekit on the processor."""

import os
from unittest.mock import patch

import numpy as np
import torch
from harness import against, duration, job, regression, rmse, timed, waves

import ridgekit as rk

ALPHAS = np.logspace(0, 6, 20)


def finished(function):
    def call():
        result = function()
        torch.cuda.synchronize()
        return result

    call()
    return timed(call)


def on_card(*arrays):
    return [torch.tensor(array, device="cuda") for array in arrays]


def scikit_learn(X, y, per_target):
    from sklearn import config_context
    from sklearn.linear_model import RidgeCV

    with config_context(array_api_dispatch=True):
        return RidgeCV(ALPHAS, alpha_per_target=per_target).fit(X, y)


def linear(rows, columns, targets):
    X, y = regression(rows, columns, targets, np.float32)
    estimator = rk.RidgeRegressor(
        "linear", alpha=ALPHAS, cv="loo", standardize=False, alpha_per_target=bool(targets)
    )
    processor, errors = timed(lambda: estimator.fit(X, y).cv_errors_)
    X, y = on_card(X, y)
    ours, on_gpu = finished(lambda: estimator.fit(X, y).cv_errors_)
    line = against(ours, "RidgeCV on the card", finished(lambda: scikit_learn(X, y, bool(targets)))[0])
    return (
        f"{line}; {duration(processor)} on the processor, "
        f"whose errors differ by {np.abs(on_gpu / errors - 1).max():.0e}"
    )


def folds():
    from himalaya.backend import set_backend
    from himalaya.ridge import RidgeCV

    X, y = on_card(*regression(10_000, 2000, 20_000, np.float32))
    set_backend("torch_cuda")
    peer = RidgeCV(ALPHAS, cv=5, fit_intercept=True)
    ours = rk.RidgeRegressor("linear", alpha=ALPHAS, cv=5, standardize=False, alpha_per_target=True)
    line = against(
        finished(lambda: ours.fit(X, y))[0], "himalaya on the card", finished(lambda: peer.fit(X, y))[0]
    )
    set_backend("numpy")
    return line


def kernel(rows, basis, alpha):
    (X, y), test = waves(rows, 0), waves(20_000, 1)
    ours, model = finished(lambda: rk.RidgeRegressor(basis, alpha=alpha, device="cuda").fit(X, y))
    processor, other = timed(lambda: rk.RidgeRegressor(basis, alpha=alpha).fit(X, y))
    return (
        f"{against(ours, 'the processor', processor)}; "
        f"test RMSE {rmse(model, *test):.4f} against {rmse(other, *test):.4f}"
    )


def large_kernel(rows, basis, alpha):
    """Too large to repeat on the processor."""
    (X, y), test = waves(rows, 0), waves(20_000, 1)

    def line():
        seconds, model = finished(lambda: rk.RidgeRegressor(basis, alpha=alpha, device="cuda").fit(X, y))
        return f"{duration(seconds)}, test RMSE {rmse(model, *test):.4f}"

    with patch("ridgekit.bases.fused.FEWEST_VALUES", np.inf):
        plain = line()
    return f"{line()}; without Triton {plain}"


def many_classes(rows, columns, classes):
    random = torch.Generator("cuda").manual_seed(0)
    y = torch.randint(classes, (rows,), generator=random, device="cuda")
    X = torch.randn(rows, columns, generator=random, device="cuda")
    X += 0.1 * torch.randn(classes, columns, generator=random, device="cuda")[y]
    seconds, model = finished(lambda: rk.RidgeClassifier("linear").fit(X[20_000:], y[20_000:]))
    return f"{duration(seconds)}, test accuracy {model.score(X[:20_000], y[:20_000]):.4f}"


if not torch.cuda.is_available():
    raise SystemExit("torch finds no CUDA card")
# scikit-learn works on tensors only with this set before SciPy is imported.
os.environ["SCIPY_ARRAY_API"] = "1"
job("GPU leave-one-out, 2,000,000 × 200", 2_000_000, 200, None)(linear)
job("GPU leave-one-out, 10,000 × 2,000, 20,000 targets", 10_000, 2000, 20_000)(linear)
job("GPU 5 folds, 10,000 × 2,000, 20,000 targets")(folds)
job("GPU Nyström, 1,000,000 × 12, 4,000 centres", 10**6, rk.Kernel("gaussian", 3.0, 4000), 0.02)(kernel)
job("GPU default fit, 5,000 × 12", 5000, "auto", "auto")(kernel)
job("GPU default fit, 40,000 × 12", 40_000, "auto", "auto")(kernel)
job("GPU default fit, 1,000,000 × 12", 10**6, "auto", "auto")(large_kernel)
job("GPU Nyström, 10,000,000 × 12, 20,000 centres", 10**7, rk.Kernel("gaussian", 3.0, 20_000), 0.02)(
    large_kernel
)
job("GPU linear classifier, 1,000,000 × 1,024, 1,000 classes", 1_020_000, 1024, 1000)(many_classes)
