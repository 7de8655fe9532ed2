"""Gaussian bumps that are too narrow, right and too wide, each with its posterior band."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ridgekit as rk


def truth(x):
    return np.sin(1.5 * x[:, 0])


rng = np.random.default_rng(0)
X, grid = rng.uniform(0, 10, size=(60, 1)), np.linspace(0, 10, 400)[:, None]
y = truth(X) + 0.2 * rng.normal(size=len(X))

centres = np.linspace(0, 10, 10)[:, None]
models = {
    name: rk.RidgeRegressor(rk.RBF(centres, width), alpha=0.01, standardize=False).fit(X, y)
    for name, width in {"too narrow": 0.2, "right": 1.0, "too wide": 8.0}.items()
}

fig, panels = plt.subplots(1, 3, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, (name, model) in zip(panels, models.items()):
    mean, std = model.predict(grid, return_std=True)
    ax.plot(grid, mean, label="posterior mean")
    ax.fill_between(grid[:, 0], mean - 2 * std, mean + 2 * std, alpha=0.2, label="± 2 standard deviations")
    ax.plot(X, y, "k.", markersize=4, label="data")
    ax.set(title=f"{name}: width {model.basis_.width:g}\nheld-out MSE {model.cv_error_:.2f}", xlabel="x")
panels[0].set_ylabel("y")
fig.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "rbf_widths.png", dpi=80)
