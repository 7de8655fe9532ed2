"""A classifier's measures against scikit-learn's, its threshold, and its probabilities in the tail."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

import ridgekit as rk
from ridgekit.cli import run
from ridgekit.diagnostics.class_probabilities import calibrated
from ridgekit.report import tables
from ridgekit.report.answer import answer
from ridgekit.report.classes import Tradeoff


def fraud(rows, seed=0):
    """About 6% of the rows. The amount's long tail gives a few rows very high scores."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    y = random.random(rows) < expit(-3.6 + X[:, 0] + X[:, 1])
    X[:, 0] = np.exp(X[:, 0])
    return X, y.astype(int)


X, Y = fraud(4000)


def reference(y, chances, predicted, weight=None):
    two = chances.shape[1] == 2
    ranked, actual = (chances[:, 1], y) if two else (chances, np.eye(chances.shape[1])[y])
    options = {"average": "binary" if two else "macro", "sample_weight": weight, "zero_division": 0}
    return dict(
        zip(("precision", "recall", "f1"), metrics.precision_recall_fscore_support(y, predicted, **options))
    ) | {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=weight),
        "log_loss": metrics.log_loss(y, chances, sample_weight=weight),
        "auc": metrics.roc_auc_score(actual, ranked, sample_weight=weight),
        "average_precision": metrics.average_precision_score(actual, ranked, sample_weight=weight),
    }


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_measures_are_scikit_learns_and_leave_out_class_weights(classes, class_weight, tmp_path, capsys):
    y, weight = Y + (classes == 3) * (X[:, 2] > 0), np.random.default_rng(1).uniform(0.5, 2, len(Y))
    frame = pd.DataFrame(X.round(), columns=list("abc")).assign(y=y, w=weight)
    model = rk.RidgeClassifier("linear", class_weight=class_weight).fit(frame, "y", "w")
    assert model.cv_measures_ == pytest.approx(
        reference(y, model.cv_probabilities_, model.cv_predictions_, weight)
    )
    expected = reference(y, model.predict_proba(frame), model.predict(frame), weight)
    assert model.score(frame, "y", "w", measure="auc") == pytest.approx(expected["auc"])
    model.save(saved := str(tmp_path / "m"))
    frame[:1000].to_parquet(tmp_path / "0.parquet", index=False)
    frame[1000:].to_parquet(tmp_path / "1.parquet", index=False)
    for arguments, wanted in [
        (["score", saved, str(tmp_path / "*.parquet"), "--weight", "w"], expected),
        (["show", saved], model.cv_measures_),
    ]:
        assert run([*arguments, "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)


def test_probabilities_hold_in_the_tail_and_keep_the_scores_order(tmp_path):
    rk.RidgeClassifier("linear").fit(X, Y).save(tmp_path / "m")
    model, (new, y) = rk.load(tmp_path / "m"), fraud(200_000, 1)
    chances = model.predict_proba(new)[:, 1]
    for low, high in [(0, 0.02), (0.02, 0.1), (0.1, 0.3), (0.3, 0.45), (0.45, 1)]:
        rows = (low < chances) & (chances <= high)
        assert chances[rows].mean() == pytest.approx(y[rows].mean(), rel=0.25)
    assert (np.diff(chances[np.argsort(model.raw_scores(new))]) >= 0).all()


@pytest.mark.parametrize(("rows", "sureness"), [(40, 1), (5000, 1), (5000, 3)])
def test_logits_change_only_as_the_rows_demand(rows, sureness):
    random = np.random.default_rng(0)
    logits = random.normal(-2, 1.5, (rows, 1))
    y = (random.random(rows) < expit(logits[:, 0])).astype(int)
    found = calibrated(sureness * logits, y, np.ones(rows), np.arange(rows) % 5, 0, are_logits=True)
    assert np.abs(found.calibration.logits(sureness * logits) - logits).mean() < 0.3


@pytest.mark.parametrize("threshold", [0.2, "f1", "balanced_accuracy"])
def test_the_threshold_decides_and_is_saved(threshold, tmp_path):
    model = rk.RidgeClassifier("linear", threshold=threshold).fit(X, Y)
    model.save(tmp_path / "m")
    chances = model.cv_probabilities_[:, 1]
    assert_array_equal(rk.load(tmp_path / "m").predict(X), model.predict_proba(X)[:, 1] > model.threshold_)
    assert_array_equal(model.cv_predictions_, chances > model.threshold_)
    assert model.cv_error_ == pytest.approx(np.mean(model.cv_predictions_ != Y))
    if isinstance(threshold, str):
        measure = getattr(metrics, f"{threshold}_score")
        assert measure(Y, model.cv_predictions_) >= max(
            measure(Y, chances > cut) for cut in np.arange(2, 50, 2) / 100
        )
    else:
        assert model.threshold_ == threshold


def test_candidates_are_compared_at_the_models_threshold():
    model = rk.RidgeClassifier(["linear", rk.Polynomial(2)], threshold=0.05).fit(X, Y)
    assert all(one.error == pytest.approx(model.cv_error_, abs=0.1) for one in model.model_.record.candidates)
    assert model.cv_error_ > 0.2


def test_a_rare_class_is_the_one_sought_however_its_name_sorts():
    plain = rk.RidgeClassifier("linear", threshold="f1").fit(X, Y)
    named = rk.RidgeClassifier("linear", threshold="f1").fit(X, np.where(Y, "fraud", "genuine"))
    assert named.cv_measures_ == pytest.approx(plain.cv_measures_, rel=0.02)
    assert named.threshold_ == pytest.approx(1 - plain.threshold_, abs=0.01)
    assert "Predicting 'fraud' above" in named.summary()


def test_a_rare_class_is_judged_by_its_ranking_and_gets_a_table_of_thresholds():
    model = rk.RidgeClassifier("linear").fit(X, Y)
    told, chances = answer(model.model_), model.cv_probabilities_[:, 1]
    assert f"{model.cv_measures_['auc']:.0%} of the time" in told.sentence
    assert "no better" not in model.summary() + "".join(told.details) and "AUC" in model.summary()
    rows = tables.thresholds(model.model_, Tradeoff.of(model.model_)).rows
    assert len(rows) >= 6
    for cut, *shares, _ in rows:
        flagged = chances > float(cut.split()[0])
        expected = flagged.mean(), Y[flagged].mean(), flagged[Y == 1].mean()
        assert_allclose([float(share[:-1]) / 100 for share in shares], expected, atol=6e-4)


def test_thresholds_that_mean_nothing_are_refused():
    for threshold, y, message in [
        (1, Y, "between 0 and 1"),
        ("auc", Y, "'f1'"),
        (0.3, np.arange(4000) % 3, "two classes"),
    ]:
        with pytest.raises(rk.RidgekitError, match=message):
            rk.RidgeClassifier("linear", threshold=threshold).fit(X, y)
