"""Squared loss on ±1 codes bounds the zero-one loss, so making it small makes a classifier."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import ridgekit as rk

X, labels = make_moons(150, noise=0.25, random_state=0)
model = rk.RidgeClassifier(rk.Kernel("gaussian", width=0.8), alpha=1).fit(X, labels)

# For y = ±1, (y − f)² = (1 − yf)², which is at least 1 wherever f has the wrong sign.
margins = (2 * labels - 1) * model.raw_scores(X)
squared_loss, zero_one_loss = (1 - margins) ** 2, margins <= 0

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
span = np.linspace(-1, 2, 200)
left.plot(span, (1 - span) ** 2, "C2", label=f"squared loss: mean {squared_loss.mean():.2f}")
left.plot([-1, 0, 0, 2], [1, 1, 0, 0], "k--", label=f"zero-one loss: mean {zero_one_loss.mean():.2f}")
left.plot(margins, np.full(len(margins), -0.2), "|", color="grey", label="training rows")
left.set(xlabel="margin y·f(x)", ylabel="loss")
left.legend()

x1, x2 = np.meshgrid(np.linspace(-1.5, 2.5, 100), np.linspace(-1.3, 1.5, 100))
scores = model.raw_scores(np.column_stack([x1.ravel(), x2.ravel()])).reshape(x1.shape)
right.contourf(x1, x2, scores, levels=[-np.inf, 0, np.inf], colors=["C0", "C1"], alpha=0.12)
right.contour(x1, x2, scores, levels=[0], colors="k")
right.plot(*X[labels == 0].T, "C0o", markersize=4, label="y = −1")
right.plot(*X[labels == 1].T, "C1s", markersize=4, label="y = +1")
right.set(title="The boundary f(x) = 0", xlabel="x₁", ylabel="x₂")
right.legend(loc="lower right")
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "squared_loss_classifier.png", dpi=90)
