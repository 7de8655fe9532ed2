from sklearn.utils.estimator_checks import parametrize_with_checks

import ridgekit as rk

RANDOMISED = "a randomised search for widths cannot treat weights exactly as repeated rows"


def expected_failures(estimator):
    if estimator.basis == "linear":
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": RANDOMISED}


@parametrize_with_checks(
    [rk.RidgeRegressor(), rk.RidgeClassifier(), rk.RidgeRegressor("linear"), rk.RidgeClassifier("linear")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
