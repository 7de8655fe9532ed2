"""The two scikit-learn estimators."""

import re
import sys
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from ridgekit.bases.specs import Linear
from ridgekit.data.offsets import Offset
from ridgekit.data.rows import Inputs
from ridgekit.data.targets import Task
from ridgekit.errors import ConvergenceWarning, RidgekitWarning
from ridgekit.estimators.fitted import Fitted, FittedClassifier, FittedRegressor
from ridgekit.estimators.scorers import as_scorer
from ridgekit.model.model import Model
from ridgekit.report.progress import progress_bar
from ridgekit.report.wording import table_notices
from ridgekit.tuning.fit import fit
from ridgekit.tuning.partial_fit import RowsSoFar, add_rows, model_of
from ridgekit.tuning.settings import Progress, Settings, is_word

SETTINGS = (
    *("basis", "alpha", "cv", "loss", "penalty", "monotone", "solver", "standardize", "fit_intercept"),
    *("alpha_per_target", "blend", "effort", "private", "device", "memory", "n_jobs", "random_state"),
)


def _is_linear(estimator: "_Ridge") -> bool:
    if not (is_word(estimator.basis, "linear") or isinstance(estimator.basis, Linear)):
        raise AttributeError("partial_fit needs basis='linear'")
    return True


class _Ridge(Fitted, BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[Task]

    def __init__(
        self,
        basis: Any = "auto",
        *,
        alpha: Any = "auto",
        cv: Any = "auto",
        scoring: Any = None,
        loss: Any = "squared",
        penalty: Any = None,
        monotone: Any = None,
        solver: Any = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        alpha_per_target: bool = False,
        blend: bool = True,
        effort: str = "normal",
        private: bool = False,
        device: str | None = None,
        memory: str | float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.cv = cv
        self.scoring = scoring
        self.loss = loss
        self.penalty = penalty
        self.monotone = monotone
        self.solver = solver
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.alpha_per_target = alpha_per_target
        self.blend = blend
        self.effort = effort
        self.private = private
        self.device = device
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Tune and fit. With named columns, every argument after X may be a column's name.

        With `time`, each row is judged by a fit to earlier ones. A column named so stays a feature.
        `offset` is added to the linear predictor, and so is the logarithm of `exposure`.
        """
        inputs = replace(self._inputs(X, y, sample_weight, groups), time=time)
        inputs = inputs.with_offset(Offset.given(offset, exposure))
        with progress_bar(self.verbose) as progress:
            self._model = fit(self._spec(progress), inputs, self._task)
        self.__dict__.pop("_seen", None)
        self._said: frozenset[str] = frozenset()
        self._warn(table_notices(self._model))
        if not self.converged_:
            message = f"{self.solver} stopped short of the minimum; take more steps, or set accelerate=True"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @available_if(_is_linear)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, classes: Any = None
    ) -> Self:
        """Add rows. The result is that of one `fit` on all rows so far with the same folds, α included."""
        spec, seen = self._spec(None), self.__dict__.get("_seen")
        if seen is None and "_model" in self.__dict__:
            seen = RowsSoFar.after_fit(spec, self._model)
        inputs = self._inputs(X, y, sample_weight, groups)
        self._seen, notices = add_rows(spec, seen, inputs, self._task, classes)
        self._warn(notices)
        # The model is made when it is next wanted, not after every chunk.
        self.__dict__.pop("_model", None)
        return self

    @property
    def model_(self) -> Model:
        if "_model" not in self.__dict__:
            if "_seen" not in self.__dict__:
                raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call `fit` first")
            self._model = model_of(self._spec(None), self._seen)
            self._warn(table_notices(self._model))
        return self._model

    def _warn(self, notices: list[str]) -> None:
        """Each once for a model, though its figures change as rows are added."""
        said = self.__dict__.get("_said", frozenset())
        kinds = {re.sub(r"\d+\.\d+", "", notice): notice for notice in notices}
        self._said = said.union(kinds)
        for kind, notice in kinds.items():
            if kind not in said:
                warnings.warn(notice, RidgekitWarning, stacklevel=3)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__ or "_seen" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_word(getattr(self.basis, "shape", self.basis), "precomputed")
        tags.target_tags.multi_output = self._task == "regression"
        return tags

    def _spec(self, progress: Progress | None) -> Settings:
        settings = {name: getattr(self, name) for name in SETTINGS}
        class_weight = getattr(self, "class_weight", None)
        announce = partial(print, file=sys.stderr) if self.verbose else None
        return Settings(
            announce=announce,
            **settings,
            class_weight=class_weight,
            threshold=getattr(self, "threshold", 0.5),
            scorer=as_scorer(self.scoring),
            progress=progress,
        )

    def _inputs(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Inputs:
        if self._task == "classification" and isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        return Inputs(X, y, sample_weight, groups)


class RidgeRegressor(FittedRegressor, RegressorMixin, _Ridge):  # type: ignore[misc]
    """Ridge regression that chooses its basis, α and every width by held-out error.

    For each setting, "auto" is tuned, a list is searched and a single value is used as given.

    basis: "linear", "polynomial", "spline", "rbf", "kernel", "trees", a basis object, or a list to compare.
    alpha: the α of Σ w·loss + α‖θ‖². A dict fixes one for each target. "1se" takes the strongest
        within one standard error of the best.
    cv: "loo", "gcv", "evidence", a number of folds, a splitter, or (train, test) index pairs.
    scoring: a scikit-learn scorer or its name, to tune by in place of the loss.
    loss: "squared", "huber", "poisson", "gamma", `Tweedie(power)`, `Quantile(q)`, or an object with `value`,
        `gradient` and `curvature`, which may name its `link`.
    penalty: a factor for each feature, `ElasticNet(l1_ratio)`, `Banded(groups)`, or an object with `value`
        and `gradient`.
    monotone: a dict of columns, with 1 where the prediction must never fall and -1 where never rise.
    solver: "auto" or `GradientDescent(...)`.
    blend: whether the bases that were compared may be mixed.
    effort: "normal" or "quick": how much the default basis tries.
    private: whether a kernel must have made-up centres, so that the model holds no training row.
    device, memory, n_jobs: "cuda"; a budget such as "2GB"; the number of threads.
    """

    _task = "regression"


class RidgeClassifier(FittedClassifier, ClassifierMixin, _Ridge):  # type: ignore[misc]
    """Classification by ridge on ±1 codes, with probabilities calibrated on held-out scores.

    The settings are those of `RidgeRegressor`, except:

    loss: "squared", "logistic", "squared_hinge", or an object with `value`, `gradient` and `curvature`.
    class_weight: "balanced", or a dict of weights by class.
    threshold: of two classes, the second is predicted above this probability. "f1", "f2", "accuracy" or
        "balanced_accuracy" tunes it.
    """

    _task = "classification"

    def __init__(
        self,
        basis: Any = "auto",
        *,
        alpha: Any = "auto",
        cv: Any = "auto",
        scoring: Any = None,
        loss: Any = "squared",
        penalty: Any = None,
        monotone: Any = None,
        solver: Any = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        alpha_per_target: bool = False,
        blend: bool = True,
        effort: str = "normal",
        private: bool = False,
        class_weight: Any = None,
        threshold: float | str = 0.5,
        device: str | None = None,
        memory: str | float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in (*SETTINGS, "scoring", "verbose")})
        self.class_weight = class_weight
        self.threshold = threshold
