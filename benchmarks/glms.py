"""The lasso and generalised linear models. R's glmnet joins in where `Rscript`, or RSCRIPT, has it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import against, job, regression, timed
from losses import glum
from sklearn.linear_model import ElasticNet, LassoCV
from sklearn.metrics import mean_tweedie_deviance

import ridgekit as rk

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


def in_r(code, X, y):
    """The numbers that `code` prints, given `x` and `y`."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, X]).T.tofile(path := Path(folder) / "rows")
        read = f'd <- matrix(readBin("{path}", "double", {X.size + len(y)}), {len(y)}); x <- d[, -1]; y <- d[, 1]'
        program = f"suppressMessages(library(glmnet)); options(digits = 17); {read}; {code}"
        done = subprocess.run([RSCRIPT, "-e", program], capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), dtype=float)


def few_effects(rows, columns):
    random = np.random.default_rng(0)
    X, coef = random.standard_normal((rows, columns)), np.zeros(columns)
    coef[:20] = random.standard_normal(20)
    return X, X @ coef + 3 * random.standard_normal(rows), coef


@job("lasso path, 5 folds, 50,000 × 200", 50_000, 200)
@job("lasso path, 5 folds, 500 × 20,000", 500, 20_000)
def lasso(rows, columns):
    X, y, truth = few_effects(rows, columns)
    ours, model = timed(lambda: rk.RidgeRegressor("linear", penalty=rk.ElasticNet(1), cv=5).fit(X, y))
    peers = {}
    # On the wide table LassoCV takes several times as long as glmnet.
    if rows > columns or not RSCRIPT:
        peers["LassoCV"] = timed(lambda: LassoCV(cv=5).fit(X, y).coef_)
    if RSCRIPT:
        code = 'cat(system.time(m <- cv.glmnet(x, y, nfolds = 5))[3], coef(m, s = "lambda.min")[-1])'
        found = in_r(code, X, y)
        peers["cv.glmnet"] = found[0], found[1:]
    peer, (theirs, coef) = min(peers.items(), key=lambda item: item[1][0])
    errors = f"squared error of the coefficients {((model.coef_ - truth) ** 2).sum():.3g} against {((coef - truth) ** 2).sum():.3g}"
    return f"{against(ours, peer, theirs)}; {len(model.path_['alpha'])} values of α; {errors}"


@job("Tweedie loss, tuned, 50,000 × 100")
def tweedie():
    (X, scores), random = regression(100_000, 100, noise=0), np.random.default_rng(1)
    y = random.gamma(2 * random.poisson(np.exp(0.35 * scores)), np.exp(0.35 * scores) / 2)
    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y, 2)
    ours, model = timed(lambda: rk.RidgeRegressor("linear", loss=rk.Tweedie(1.5)).fit(X, y))
    theirs, peer = timed(lambda: glum("tweedie (1.5)", X, y))
    deviances = [mean_tweedie_deviance(y_test, one.predict(X_test), power=1.5) for one in (model, peer)]
    return f"{against(ours, 'glum', theirs)}; test deviance {deviances[0] / deviances[1]:.4f} of the peer's"


@job("unpenalised GLMs against statsmodels")
def against_statsmodels():
    import statsmodels.api as sm

    (X, scores), random = regression(2000, 8, noise=0), np.random.default_rng(1)
    offset, weights, log = random.normal(0, 0.5, 2000), random.uniform(0.5, 2, 2000), sm.families.links.Log()
    counts, gaps = random.poisson(mean := np.exp(0.5 * scores + offset)), []
    for loss, family, y in [
        ("poisson", sm.families.Poisson(), counts),
        ("gamma", sm.families.Gamma(log), random.gamma(2, mean / 2)),
        (rk.Tweedie(1.5), sm.families.Tweedie(log, 1.5), random.gamma(2 * counts, 0.5)),
        ("logistic", sm.families.Binomial(), np.minimum(counts, 1)),
    ]:
        estimator = rk.RidgeClassifier if loss == "logistic" else rk.RidgeRegressor
        ours = estimator("linear", loss=loss, alpha=0).fit(X, y, weights, offset=offset)
        theirs = sm.GLM(y, sm.add_constant(X), family, offset=offset, var_weights=weights).fit(tol=1e-13)
        errors = np.append(ours.intercept_std_, ours.coef_std_)
        gaps.append([np.append(ours.intercept_, ours.coef_) - theirs.params, errors / theirs.bse - 1])
    coef, errors = np.abs(gaps).max(axis=(0, 2))
    return f"coefficients within {coef:.1e}, standard errors within {errors:.1e} of their size"


def _gap(ours, theirs):
    same = "the same" if ((ours.ravel() == 0) == (theirs == 0)).all() else "OTHER"
    return f"within {np.abs(ours.ravel() - theirs).max():.1e}, {same} {np.count_nonzero(theirs == 0)} zeros"


@job("elastic net against scikit-learn and glmnet, 500 × 60", 500, 60)
@job("elastic net against scikit-learn and glmnet, 100 × 400", 100, 400)
def against_glmnet(rows, columns):
    X, y, _ = few_effects(rows, columns)
    X, ratio, strength = (X + X[:, :1] / 2) * np.linspace(0.5, 3, columns), 0.6, 0.05
    theirs = ElasticNet(0.3, l1_ratio=ratio, tol=1e-13, max_iter=10**6).fit(X, y).coef_
    ours = rk.RidgeRegressor(penalty=rk.ElasticNet(ratio), alpha=0.3 * rows, standardize=False).fit(X, y)
    lines = [f"scikit-learn {_gap(ours.coef_, theirs)}"]
    mixed = ratio + (1 - ratio) / y.std()
    for family, target, loss, own_ratio, alpha in [
        ("gaussian", y, "squared", ratio / mixed, rows * strength * mixed),
        ("binomial", 1.0 * (y > 0), "logistic", ratio, rows * strength / 2),
        ("poisson", np.round(np.exp(y / 6)), "poisson", ratio, rows * strength / 2),
    ] * bool(RSCRIPT):
        path = f"lambda = {strength} * 2^(6:0), alpha = {ratio}, control = list(thresh = 1e-20, maxit = 1e7)"
        theirs = in_r(f'cat(glmnet(x, y, "{family}", {path})$beta[, 7])', X, target)
        estimator = rk.RidgeClassifier if loss == "logistic" else rk.RidgeRegressor
        ours = estimator(loss=loss, penalty=rk.ElasticNet(own_ratio), alpha=alpha).fit(X, target)
        lines.append(f"glmnet's {family} {_gap(ours.coef_, theirs)}")
    return "; ".join(lines)
