"""Ridge regression that tunes itself.

Names are imported when first used, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ridgekit.version import VERSION

if TYPE_CHECKING:
    from ridgekit.bases.column_groups import Banded
    from ridgekit.bases.specs import RBF, Kernel, Linear, Polynomial, Spline, Trees
    from ridgekit.errors import (
        ConvergenceError,
        ConvergenceWarning,
        ModelFileError,
        RidgekitError,
        RidgekitWarning,
        TooLargeError,
    )
    from ridgekit.estimators.fitted import load
    from ridgekit.estimators.ridge import RidgeClassifier, RidgeRegressor
    from ridgekit.losses.regression import Huber, Quantile
    from ridgekit.losses.tweedie import Tweedie
    from ridgekit.report import plot
    from ridgekit.solvers.elastic.elastic_net import ElasticNet
    from ridgekit.solvers.smooth.gradient_descent import GradientDescent

__version__ = VERSION
__all__ = [
    "RBF",
    "Banded",
    "ConvergenceError",
    "ConvergenceWarning",
    "ElasticNet",
    "GradientDescent",
    "Huber",
    "Kernel",
    "Linear",
    "ModelFileError",
    "Polynomial",
    "Quantile",
    "RidgeClassifier",
    "RidgeRegressor",
    "RidgekitError",
    "RidgekitWarning",
    "Spline",
    "TooLargeError",
    "Trees",
    "Tweedie",
    "load",
    "plot",
]

_MODULES = {
    "bases.column_groups": ("Banded",),
    "bases.specs": ("RBF", "Kernel", "Linear", "Polynomial", "Spline", "Trees"),
    "errors": (
        "ConvergenceError",
        "ConvergenceWarning",
        "ModelFileError",
        "RidgekitError",
        "RidgekitWarning",
        "TooLargeError",
    ),
    "estimators.fitted": ("load",),
    "estimators.ridge": ("RidgeClassifier", "RidgeRegressor"),
    "losses.regression": ("Huber", "Quantile"),
    "losses.tweedie": ("Tweedie",),
    "solvers.elastic.elastic_net": ("ElasticNet",),
    "solvers.smooth.gradient_descent": ("GradientDescent",),
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("ridgekit.report.plot")
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"ridgekit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'ridgekit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
