"""The plan names the solver that then runs, and the default's recipe takes another candidate."""

import numpy as np
import pytest
import slow
from scipy import sparse

import ridgekit as rk
from ridgekit.tuning import default, search
from ridgekit.tuning.candidates.rbf import rbf


@pytest.mark.parametrize(
    ("settings", "shape", "route", "solver"),
    [
        ({"basis": "linear"}, (40, 3), "primal", "Primal"),
        ({"basis": "linear"}, (10, 30), "dual", "Wide"),
        ({"basis": "linear", "alpha": 1}, (2600, 2600), "Lanczos", "Krylov"),
        ({"basis": rk.Polynomial(2), "loss": rk.Huber(1.0)}, (40, 1), "Newton", "SmoothSolver"),
        ({"basis": rk.Kernel("gaussian", 1.0)}, (40, 2), "exact", "ExactKernel"),
        ({"basis": rk.Kernel("gaussian", 1.0, 9)}, (40, 2), "9 centres, primal", "Primal"),
        (
            {"basis": rk.Kernel("gaussian", 1.0, 1501), "alpha": 1},
            (1800, 2),
            "conjugate gradients",
            "Nystrom",
        ),
    ],
)
def test_verbose_prints_the_route_that_is_taken(settings, shape, route, solver, capsys, monkeypatch):
    X = sparse.random_array(shape, density=1e-3, rng=0) if shape[1] > 100 else slow.table(*shape)[0]
    used, solved = [], search.solved
    monkeypatch.setattr(search, "solved", lambda *given: used.append(given[2]) or solved(*given))
    model = rk.RidgeRegressor(**settings, verbose=True).fit(X, np.sin(np.arange(shape[0]) ** 2))
    printed = capsys.readouterr().err
    assert printed.count("Plan") == 1 and route in printed
    assert f"Validation: {model.model_.record.validation}" in printed
    assert {type(one).__name__ for one in used} == {solver}


def test_a_quiet_fit_prints_nothing(capsys):
    rk.RidgeRegressor("linear").fit(*slow.table(20, 2))
    assert capsys.readouterr() == ("", "")


def test_one_more_line_in_the_recipe_adds_a_candidate(monkeypatch):
    usual = default._candidates
    monkeypatch.setattr(
        default, "_candidates", lambda training: [*usual(training), rbf(training, rk.RBF(5, 1.0))]
    )
    model = rk.RidgeRegressor().fit(*slow.table(40, 2))
    assert set(model.cv_results_["basis"]) == {"linear", "polynomial", "spline", "kernel", "rbf"}
