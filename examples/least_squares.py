"""Least squares breaks down with collinear columns, or with more columns than rows. Ridge mends both."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ridgekit as rk

rng = np.random.default_rng(0)


def fitted(X, y, alpha):
    return rk.RidgeRegressor("linear", alpha=alpha).fit(X, y)


# Two nearly equal columns, each with a true coefficient of 1, in 25 samples of 40 rows.
coefs = {"least squares": [], "ridge": []}
for _ in range(25):
    X = rng.normal(size=(40, 1)) + 0.02 * rng.normal(size=(40, 2))
    y = X.sum(axis=1) + rng.normal(size=40)
    coefs["least squares"].append(fitted(X, y, alpha=0).coef_)
    coefs["ridge"].append(fitted(X, y, alpha=1).coef_)

# Ever more columns, each a noisy reading of one signal. 40 rows train and the rest test.
signal = rng.normal(size=2000)
X = signal[:, None] + 2 * rng.normal(size=(2000, 80))
y = 2 * signal + rng.normal(size=2000)
counts = [2, 5, 10, 20, 30, 35, 38, 41, 45, 50, 60, 80]
errors = {
    name: [np.mean((fitted(X[:40, :d], y[:40], alpha).predict(X[40:, :d]) - y[40:]) ** 2) for d in counts]
    for name, alpha in [("least squares", 0), ("ridge", "auto")]
}

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name, style in [("least squares", "C1s"), ("ridge", "C0o")]:
    left.plot(*np.transpose(coefs[name]), style, markersize=5, label=name)
    right.semilogy(counts, errors[name], f"{style}-", markersize=5, label=name)
left.plot(1, 1, "k+", markersize=24, zorder=1, label="truth")
left.set(title="Collinear columns: one dot per sample", xlabel="θ₁", ylabel="θ₂")
left.legend()
right.axvline(40, color="grey", linestyle=":", label="columns = rows")
right.set(title="More and more columns, 40 rows", xlabel="columns", ylabel="test MSE")
right.legend()
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "least_squares.png", dpi=90)
