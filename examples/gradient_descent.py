"""Gradient descent approaches the closed form at a rate that the step size sets."""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np

import ridgekit as rk

ALPHA, STEPS = 5.0, 200


def fitted(solver):
    model = rk.RidgeRegressor("linear", alpha=ALPHA, solver=solver, standardize=False, fit_intercept=False)
    return model.fit(X, y)


rng = np.random.default_rng(0)
X = rng.normal(size=(100, 5)) + 0.8 * rng.normal(size=(100, 1))
y = X @ [3, -2, 1, 0, 2] + rng.normal(size=100)

exact = fitted("auto")
minimum = np.sum((y - exact.predict(X)) ** 2) + ALPHA * np.sum(exact.coef_**2)

# The Hessian is 2(XᵀX + αI). A step above 2 / L diverges, where L is its largest eigenvalue.
L = 2 * (np.linalg.norm(X, 2) ** 2 + ALPHA)
step_sizes = {"0.1 / L": 0.1 / L, "0.4 / L": 0.4 / L, "auto": "auto", "1.99 / L": 1.99 / L}
with warnings.catch_warnings(action="ignore", category=rk.ConvergenceWarning):  # Two stop short on purpose.
    models = {name: fitted(rk.GradientDescent(STEPS, size)) for name, size in step_sizes.items()}
gaps = {name: model.objective_history_ - minimum for name, model in models.items()}

try:
    fitted(rk.GradientDescent(STEPS, 2.1 / L))
except rk.ConvergenceError as error:
    divergence = str(error)
    print(f"At 2.1 / L: {divergence}")

fig, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
for (name, gap), style in zip(gaps.items(), [":", "--", "-", "-."]):
    ax.semilogy(gap, style, label=name)
ax.set(xlabel="step", ylabel="objective above the closed form's", xlim=(0, STEPS), ylim=(1e-9, 1e4))
ax.legend(title="step size")
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "gradient_descent.png", dpi=90)
