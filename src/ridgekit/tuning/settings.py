"""The settings of a fit, checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ridgekit.bases.column_groups import Banded
from ridgekit.bases.specs import Linear, Named, Polynomial, as_basis, choices
from ridgekit.diagnostics.held_out_scores import Scorer
from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.linalg.threads import usable_cores
from ridgekit.solvers.elastic.elastic_net import ElasticNet
from ridgekit.solvers.smooth.gradient_descent import GradientDescent

CRITERIA = ("gcv", "evidence")
"""The values of `cv` that are formulas, and hold nothing out."""

Progress = Callable[[str, float], None]
"""Told what is being done, and the share of the work that lies behind."""


@dataclass(frozen=True)
class Settings:
    basis: Any = "auto"
    alpha: Any = "auto"
    cv: Any = "auto"
    scorer: Scorer | None = None
    loss: Any = "squared"
    penalty: Any = None
    monotone: Any = None
    solver: Any = "auto"
    standardize: bool = True
    fit_intercept: bool = True
    alpha_per_target: bool = False
    blend: bool = True
    effort: str = "normal"
    private: bool = False
    class_weight: Any = None
    threshold: Any = 0.5
    device: str | None = None
    memory: str | float | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: Progress | None = None
    announce: Callable[[str], None] | None = None  # told the plan, before anything is fitted

    def __post_init__(self) -> None:
        for name in ("standardize", "fit_intercept", "alpha_per_target", "blend", "private"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise RidgekitError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not is_word(self.effort, "normal", "quick"):
            raise RidgekitError(f"effort must be 'normal' or 'quick', not {self.effort!r}")
        if not is_word(self.solver, "auto") and not isinstance(self.solver, GradientDescent):
            raise RidgekitError(f"solver must be 'auto' or GradientDescent(...), not {self.solver!r}")
        if self.has_own_penalty != callable(getattr(self.penalty, "value", None)):
            raise RidgekitError("a penalty of your own needs both `value` and `gradient`")
        if is_word(self.alpha, "1se") and (self.scorer or self.is_banded or is_word(self.cv, *CRITERIA)):
            raise RidgekitError(
                "alpha='1se' goes by the held-out loss, so not with scoring, Banded, GCV or evidence"
            )
        if self.is_elastic:
            self._check_elastic()
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise RidgekitError(
                f"n_jobs must be a number of threads, −1 for all, or None, not {self.n_jobs!r}"
            )

    def _check_elastic(self) -> None:
        if not is_word(self.solver, "auto"):
            raise RidgekitError("an elastic net has corners, where gradient descent fails; use solver='auto'")
        if not all(isinstance(one, Linear | Polynomial) for one in self.bases()):
            raise RidgekitError("an elastic net selects terms, so it needs a linear or polynomial basis")

    @property
    def is_iterative(self) -> bool:
        """Whether the solver or the penalty rules out a closed form, whatever the loss."""
        return not is_word(self.solver, "auto") or self.has_own_penalty or self.is_elastic

    @property
    def is_elastic(self) -> bool:
        return isinstance(self.penalty, ElasticNet)

    @property
    def penalty_factors(self) -> Any:
        """As the user gave them, if at all."""
        if self.is_elastic:
            return self.penalty.factors
        return None if self.has_own_penalty or self.is_banded else self.penalty

    @property
    def has_own_penalty(self) -> bool:
        return callable(getattr(self.penalty, "gradient", None))

    @property
    def is_banded(self) -> bool:
        return isinstance(self.penalty, Banded)

    def bases(self) -> list[Named]:
        """Those that the user named; none for the default."""
        if is_word(self.basis, "auto"):
            return []
        if not (bases := [as_basis(basis) for basis in choices(self.basis)]):
            raise RidgekitError("the list of bases is empty; name at least one, or use 'auto'")
        return bases

    def threads(self) -> int | None:
        if self.n_jobs is None or self.n_jobs > 0:
            return self.n_jobs
        return max(usable_cores() + 1 + self.n_jobs, 1)

    def seed(self) -> int:
        if isinstance(self.random_state, Integral) and int(self.random_state) >= 0:
            return int(self.random_state)
        if self.random_state is None or isinstance(
            self.random_state, np.random.Generator | np.random.RandomState
        ):
            return int((self.random_state or np.random.default_rng()).random() * 2**31)
        raise RidgekitError(
            f"random_state must be a whole number from 0, a generator or None, not {self.random_state!r}"
        )

    def listed_alphas(self) -> Floats | None:
        """The values to search; None where α is tuned freely or fixed for each target."""
        if is_word(self.alpha, "auto", "1se") or isinstance(self.alpha, Mapping):
            return None
        return non_negative(
            "alpha", choices(self.alpha), "'auto', '1se', a number, a list to search or a dict by target"
        )

    def only_alpha(self) -> float | None:
        """The one α, if nothing needs a whole spectrum."""
        alphas = self.listed_alphas()
        return (
            float(alphas[0])
            if alphas is not None and len(alphas) == 1 and not is_word(self.cv, "evidence")
            else None
        )

    def of_targets(self, labels: Sequence[str], places: Indices) -> "Settings":
        """For a fit to only some of the targets."""
        if not isinstance(self.alpha, Mapping):
            return self
        alphas = by_name_or_position("alpha", self.alpha, labels, default=None)
        return replace(self, alpha=dict(enumerate(alphas[places].tolist())))


def is_word(setting: Any, *words: str) -> bool:
    return isinstance(setting, str) and setting in words


def non_negative(name: str, values: Sequence[Any], expected: str) -> Floats:
    if not len(values) or not all(issubclass(kind, Real) for kind in set(map(type, values))):
        raise RidgekitError(f"{name} must be {expected}, not {values[0] if len(values) == 1 else values!r}")
    numbers = np.array(values, dtype=np.float64)
    if not (valid := np.isfinite(numbers) & (numbers >= 0)).all():
        raise RidgekitError(f"{name} must be finite and not negative, but {numbers[~valid][0]:g} was given")
    return numbers


def by_name_or_position(
    what: str, values: Mapping[Any, Any], names: Sequence[str], default: float | None
) -> Floats:
    """One number for each of `names`, from a dict whose keys are names or positions."""
    places, result = {name: place for place, name in enumerate(names)}, np.full(len(names), np.nan)
    for key, value in zip(values, non_negative(what, list(values.values()), "numbers")):
        if key not in places and not (isinstance(key, Integral) and 0 <= int(key) < len(names)):
            raise unknown(f"{what} key", key, names)
        result[places.get(key, key)] = value
    if default is None and np.isnan(result).any():
        raise RidgekitError(f"the {what} dict has no value for {names[int(np.isnan(result).argmax())]!r}")
    return np.asarray(np.nan_to_num(result, nan=default or 0.0))
