"""The lasso and generalised linear models. R's glmnet joins in where `Rscript`, or RSCRIPT, has it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from glum import GeneralizedLinearRegressor
from harness import against, job, regression, timed
from losses import glum
from sklearn.linear_model import ElasticNet, LassoCV, LogisticRegression, lasso_path
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold, PredefinedSplit

import ridgekit as rk

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


def in_r(code, X, y):
    """The numbers that `code` prints, given `x` and `y`."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, X]).T.tofile(path := Path(folder) / "rows")
        read = f'd <- matrix(readBin("{path}", "double", {X.size + len(y)}), {len(y)})'
        read += "; x <- d[, -1]; y <- d[, 1]"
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
    misses = " against ".join(f"{((one - truth) ** 2).sum():.3g}" for one in (model.coef_, coef))
    count = len(model.path_["alpha"])
    return f"{against(ours, peer, theirs)}; {count} values of α; the coefficients' squared error {misses}"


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


@job("conversions from glmnet")
def from_glmnet():
    if not RSCRIPT:
        return "needs R"
    X, y, _ = few_effects(200, 30)
    factors, weights, counts = np.linspace(0, 3, 30), np.linspace(0.5, 2, 200), np.round(np.exp(y / 6))
    tight, gaps = "lambda = 0.05 * 2^(6:0), control = list(thresh = 1e-20, maxit = 1e7)", {}
    given = (
        "penalty.factor = seq(0, 3, length = 30), weights = seq(0.5, 2, length = 200), offset = x[, 1] / 5"
    )
    scaled, lasso = factors * 30 / factors.sum(), rk.ElasticNet(1)
    for name, call, target, model, more in [
        ("lasso", "alpha = 1", y, rk.RidgeRegressor(penalty=lasso, alpha=10), {}),
        ("ridge", "alpha = 0", y, rk.RidgeRegressor("linear", alpha=10 / y.std()), {}),
        (
            "factors, weights and offset",
            f'"poisson", alpha = 0.5, {given}',
            counts,
            rk.RidgeRegressor(
                loss="poisson", penalty=rk.ElasticNet(0.5, scaled), alpha=0.025 * weights.sum()
            ),
            {"sample_weight": weights, "offset": X[:, 0] / 5},
        ),
        (
            "multinomial",
            '"multinomial", alpha = 0.5',
            np.digitize(y, [-2, 2]),
            rk.RidgeClassifier(loss="logistic", penalty=rk.ElasticNet(0.5), alpha=5),
            {},
        ),
    ]:
        theirs = in_r(f"b <- glmnet(x, y, {call}, {tight})$beta; for (k in c(b)) cat(k[, 7], '')", X, target)
        gaps[name] = model.fit(X, target, **more).coef_.ravel() - theirs
    folds = "foldid = rep(1:5, 40), standardize = FALSE"
    theirs = in_r(f"m <- cv.glmnet(x, y, {folds}, {tight}); cat(m$cvm, m$cvsd)", X, y)
    alphas, cv = 160 * 0.05 * 2.0 ** np.arange(6, -1, -1), PredefinedSplit(np.arange(200) % 5)
    results = rk.RidgeRegressor(penalty=lasso, alpha=alphas, cv=cv, standardize=False).fit(X, y).cv_results_
    gaps["cvm and cvsd"] = np.append(results["error"], results["error_std"]) - theirs
    return _largest(gaps)


@job("conversions from glum and scikit-learn")
def from_glum():
    (X, y, _), gaps = few_effects(200, 30), {}
    counts, offset, factors = np.round(np.exp(y / 6)), X[:, 0] / 5, np.linspace(0.5, 3, 30)
    for family, loss, target in [
        ("normal", "squared", y),
        ("poisson", "poisson", counts),
        ("gamma", "gamma", np.exp(y / 6)),
        ("tweedie (1.3)", rk.Tweedie(1.3), counts),
        ("binomial", "logistic", 1 * (y > 0)),
    ]:
        estimator = rk.RidgeClassifier if loss == "logistic" else rk.RidgeRegressor
        for ratio, scaled in [(0, False), (0.5, False), (0.5, True)]:
            theirs = GeneralizedLinearRegressor(
                family=family,
                alpha=0.05,
                l1_ratio=ratio,
                P1=factors,
                P2=factors,
                scale_predictors=scaled,
                gradient_tol=1e-10,
            ).fit(X, target, offset=offset)
            penalty = rk.ElasticNet(ratio, factors) if ratio else factors
            ours = estimator(
                loss=loss, penalty=penalty, alpha=10 if loss == "squared" else 5, standardize=scaled
            )
            gap = ours.fit(X, target, offset=offset).coef_.ravel() - theirs.coef_
            gaps[family] = np.append(gaps.get(family, []), gap)
    poisson, years = rk.RidgeRegressor("linear", loss="poisson", alpha=5, standardize=False), np.exp(offset)
    gaps["rates"] = poisson.fit(X, counts / years, years).coef_ - poisson.fit(X, counts, exposure=years).coef_
    theirs = LogisticRegression(C=0.1, l1_ratio=0.5, solver="saga", tol=1e-12, max_iter=10**5).fit(X, y > 0)
    ours = rk.RidgeClassifier(loss="logistic", penalty=rk.ElasticNet(0.5), alpha=5, standardize=False)
    gaps["saga"] = ours.fit(X, y > 0).coef_ - theirs.coef_
    alphas, theirs, _ = lasso_path(X, y, alphas=[1, 0.3, 0.1], tol=1e-13)
    ours = rk.RidgeRegressor(
        penalty=rk.ElasticNet(1), alpha=200 * alphas, standardize=False, fit_intercept=False
    )
    gaps["lasso_path"] = ours.fit(X, y).path_["coef"] - theirs.T
    theirs = LassoCV(alphas=alphas, cv=5, tol=1e-13).fit(X, y).mse_path_.mean(axis=1)
    gaps["LassoCV"] = (
        ours.set_params(alpha=160 * alphas, cv=KFold(5), fit_intercept=True).fit(X, y).path_["error"] - theirs
    )
    return _largest(gaps)


def _largest(gaps):
    return "; ".join(f"{name} within {np.abs(gap).max():.1e}" for name, gap in gaps.items())
