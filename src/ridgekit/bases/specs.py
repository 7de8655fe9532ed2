"""The bases that users name. "auto" is tuned, a list is searched and a single value is used as given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.errors import RidgekitError, unknown

HIGHEST_DEGREE, MOST_KNOTS = 100, 500
OWN_KERNELS = ("precomputed", "tanimoto")


def choices(setting: Any) -> list[Any]:
    """The values to search: a list as it is, or a single value alone."""
    many = isinstance(setting, list | tuple | range) or (isinstance(setting, np.ndarray) and setting.ndim)
    return (setting.tolist() if isinstance(setting, np.ndarray) else list(setting)) if many else [setting]


def _require(name: str, setting: Any, valid: Callable[[Any], bool], expected: str) -> None:
    if not (values := choices(setting)) or not all(valid(value) for value in values):
        raise RidgekitError(f"{name} must be {expected}, or a list of those, not {setting!r}")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_width(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(width, Real) and float(width) > 0 for width in value.values())
    return (
        value in ("auto", "shared")
        if isinstance(value, str)
        else isinstance(value, Real) and 0 < float(value) < np.inf
    )


def _check_width(width: Any) -> None:
    _require("width", width, _is_width, "'auto', 'shared', a positive number or a dict of them by column")


def _check_centers(centers: Any) -> None:
    def valid(value: Any) -> bool:
        return value in ("auto", "rows") if isinstance(value, str) else _is_count(value)

    _require("centers", centers, valid, "'auto', 'rows' or a count")


class Basis:
    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def __str__(self) -> str:
        settings = [(field.name, getattr(self, field.name)) for field in fields(self)]  # type: ignore[arg-type]
        return ", ".join([self.name, *filter(None, (_phrase(*setting) for setting in settings))])


def _phrase(name: str, value: Any) -> str:
    if isinstance(value, str):
        return "" if value in ("auto", "rows") else value
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    if isinstance(value, Mapping):
        return "one width per feature"
    if name == "centers":
        return f"{value if _is_count(value) else len(value):,} centres"
    return f"{name} {value:.3g}" if isinstance(value, Real) else f"{name} {value}"


@dataclass(frozen=True)
class Linear(Basis):
    """The encoded columns themselves."""


@dataclass(frozen=True)
class Polynomial(Basis):
    """All products of columns up to a total degree."""

    degree: Any = "auto"

    def __post_init__(self) -> None:
        def valid(value: Any) -> bool:
            return value == "auto" if isinstance(value, str) else _is_count(value) and value <= HIGHEST_DEGREE

        _require("degree", self.degree, valid, f"'auto' or a whole number from 1 to {HIGHEST_DEGREE}")


@dataclass(frozen=True)
class Spline(Basis):
    """An additive model: one cubic spline for each column, each as smooth as the data ask.

    `knots` is their number in each curve. With "auto", a curve gets more for as long as it needs them.
    """

    knots: Any = "auto"

    def __post_init__(self) -> None:
        def valid(value: Any) -> bool:
            return value == "auto" if isinstance(value, str) else _is_count(value) and 1 < value <= MOST_KNOTS

        _require("knots", self.knots, valid, f"'auto' or a whole number from 2 to {MOST_KNOTS}")


@dataclass(frozen=True)
class RBF(Basis):
    """Gaussian bumps exp(−‖x − μ‖² / 2·width²) as features, with the penalty ‖θ‖².

    `centers` is a count (found by k-means), an array with one centre a row in the columns' own units, or
    "rows".
    """

    centers: Any = "auto"
    width: Any = "auto"

    def __post_init__(self) -> None:
        _check_width(self.width)
        if not self.has_given_centers:
            _check_centers(self.centers)

    @property
    def has_given_centers(self) -> bool:
        return hasattr(self.centers, "columns") or np.asarray(self.centers, dtype=object).ndim == 2


@dataclass(frozen=True)
class Kernel(Basis):
    """Kernel ridge, with the penalty θᵀKθ.

    `width` is the length scale: "auto" learns one per feature and "shared" tunes one for all. `centers` is
    "rows" for the exact fit, or a count for Nyström's approximation.

    `shape` may also be "tanimoto", a function of two matrices of rows, or "precomputed" where X holds the
    kernel's values against the training rows. Those have no width.
    """

    shape: Any = "auto"
    width: Any = "auto"
    centers: Any = "auto"

    def __post_init__(self) -> None:
        _require(
            "shape",
            self.shape,
            lambda value: isinstance(value, str) or callable(value),
            "a name or a function",
        )
        _check_width(self.width)
        _check_centers(self.centers)
        if self.is_own:
            if self.width != "auto" or not np.isscalar(self.centers):
                raise RidgekitError("a kernel of your own has no width, and takes one value of centers")
            return
        for shape in choices(self.shape):
            if callable(shape) or shape in OWN_KERNELS:
                raise RidgekitError(
                    "to compare kernels of your own, list a Kernel(...) for each as the basis"
                )
            if shape != "auto" and shape not in SHAPES:
                raise unknown("kernel shape", shape, [*SHAPES, *OWN_KERNELS])

    @property
    def is_own(self) -> bool:
        return callable(self.shape) or (isinstance(self.shape, str) and self.shape in OWN_KERNELS)

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.shape, str) and self.shape == "precomputed"


@dataclass(frozen=True)
class Trees(Basis):
    """Basis functions grown by boosting: the leaves of many small trees."""

    def __str__(self) -> str:
        return "boosted trees"


@dataclass(frozen=True)
class OnLogScale(Basis):
    """A basis that was fitted to the logarithm of the target. It is a result, never a setting."""

    member: Basis

    @property
    def name(self) -> str:
        return f"log {self.member.name}"

    def __str__(self) -> str:
        return f"{self.member}, on the log scale"


@dataclass(frozen=True)
class Blend(Basis):
    """A weighted sum of fitted models. It is a result, never a setting."""

    members: tuple[Basis, ...]
    weights: tuple[float, ...]

    def __str__(self) -> str:
        return "blend of " + " + ".join(
            f"{weight:.2f} × ({member})" for member, weight in zip(self.members, self.weights)
        )


@dataclass(frozen=True)
class ByTarget(Basis):
    """The bases of targets that were fitted apart, one for each. It is a result, never a setting."""

    members: tuple[Basis, ...]

    def __str__(self) -> str:
        return "a model for each target"


Named: TypeAlias = Linear | Polynomial | Spline | RBF | Kernel | Trees
BY_NAME: dict[str, type[Named]] = {
    kind.__name__.lower(): kind for kind in (Linear, Polynomial, Spline, RBF, Kernel, Trees)
}


def as_basis(setting: Any) -> Named:
    if isinstance(setting, Named):
        return setting
    if isinstance(setting, str) and setting in BY_NAME:
        return BY_NAME[setting]()
    if isinstance(setting, str) and setting in OWN_KERNELS:
        return Kernel(setting)
    raise unknown("basis", setting, ["auto", *BY_NAME, *OWN_KERNELS])
