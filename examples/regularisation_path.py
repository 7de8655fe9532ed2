"""As α grows, ‖θ‖² falls steadily, though a single coefficient may grow or change sign on the way."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

import ridgekit as rk

X, y = load_diabetes(return_X_y=True)
X = scale(X)  # Now the coefficients in the columns' own units are the θ that α penalises.

model = rk.RidgeRegressor("linear", alpha=np.logspace(-2, 5, 57)).fit(X, y)
alphas, coefs = model.path_["alpha"], model.path_["coef"]
squared_norms = np.sum(coefs**2, axis=1)

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
rk.plot.path(model, left)
right.semilogx(alphas, squared_norms)
right.axvline(model.alpha_, color="grey", linestyle=":", label="chosen α")
right.set(xlabel="penalty α", ylabel="‖θ‖²")
right.legend()
fig.savefig(sys.argv[1] if len(sys.argv) > 1 else "regularisation_path.png", dpi=90)
