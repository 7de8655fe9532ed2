"""A degree-14 polynomial at several α. Held-out error can choose α; training error cannot."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ridgekit as rk


def truth(x):
    return np.sin(3 * x[:, 0])


def fitted(alpha, cv="loo"):
    return rk.RidgeRegressor(rk.Polynomial(degree=14), alpha=alpha, cv=cv, standardize=False).fit(X, y)


rng = np.random.default_rng(2)
X, grid = np.linspace(-1, 1, 21)[:, None], np.linspace(-1, 1, 300)[:, None]
y = truth(X) + 0.25 * rng.normal(size=len(X))

alphas = np.logspace(-9, 3, 49)
loo, five_fold = fitted(alphas), fitted(alphas, cv=5)
fits = {"too weak": fitted(1e-9), "chosen": loo, "too strong": fitted(10)}

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for (name, model), style in zip(fits.items(), ["C1--", "C0-", "C2-."]):
    left.plot(grid, model.predict(grid), style, label=f"{name}: α = {model.alpha_:.2g}")
left.plot(X, y, "k.")
left.set(xlabel="x", ylabel="y", ylim=(-2, 2))
left.legend(loc="lower right")
right.loglog(loo.path_["alpha"], loo.path_["error"], "k-", label="leave-one-out")
right.loglog(five_fold.path_["alpha"], five_fold.path_["error"], "C4--", label="5-fold")
right.loglog(loo.path_["alpha"], loo.path_["train_error"], "C7-.", label="training")
right.axvline(loo.alpha_, color="grey", linestyle=":", label="chosen α")
right.set(xlabel="penalty α", ylabel="MSE")
right.legend()
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "polynomial.png", dpi=80)
