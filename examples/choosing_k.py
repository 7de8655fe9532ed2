"""Held-out k-means distortion cannot choose k. Held-out prediction error can choose a number of centres."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.model_selection import KFold, cross_val_score

import ridgekit as rk

rng = np.random.default_rng(0)
X, _ = make_blobs(150, centers=[(-2, -2), (-2, 2), (2, -2), (2, 2)], cluster_std=0.8, random_state=0)
y = np.sin(X[:, 0]) * np.sin(X[:, 1]) + 0.3 * rng.normal(size=len(X))

counts = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
folds = KFold(5, shuffle=True, random_state=0)
distortions, errors = [], []
for k in counts:
    # The score of KMeans is minus the sum of squared distances to the nearest centre.
    distortions.append(-cross_val_score(KMeans(k, random_state=0), X, cv=folds).sum() / len(X))
    # α is held near 0, so that only the number of centres limits the fit.
    model = rk.RidgeRegressor(rk.RBF(centers=k, width=1.0), alpha=1e-4, standardize=False)
    errors.append(-cross_val_score(model, X, y, cv=folds, scoring="neg_mean_squared_error").mean())

fig, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, values in zip(panels, [distortions, errors]):
    ax.semilogx(counts, values, "o-", markersize=4)
    best = counts[np.argmin(values)]
    ax.plot(best, min(values), "C1*", markersize=14, label=f"lowest at k = {best}")
    ax.set_xticks([1, 2, 4, 8, 16, 32, 64], labels=[1, 2, 4, 8, 16, 32, 64])
    ax.set_xticks([], minor=True)
    ax.legend(loc="upper center")
panels[0].set_yscale("log")
panels[0].set_yticks([0.2, 0.5, 1, 2, 5, 10], labels=[0.2, 0.5, 1, 2, 5, 10])
panels[0].set(title="k-means on four clusters", xlabel="centres k", ylabel="held-out distortion")
panels[1].set(title="RBF regression on the same rows", xlabel="centres k", ylabel="held-out MSE")
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "choosing_k.png", dpi=90)
