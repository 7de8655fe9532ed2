"""The penalty, as the user names it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from ridgekit.bases.specs import choices
from ridgekit.errors import RidgekitError

SEARCHED_RATIOS = (1.0, 0.9, 0.5, 0.1, 0.01)


@dataclass(frozen=True)
class ElasticNet:
    """R(θ) = Σ factorⱼ·((1 − ρ)·θⱼ² + 2ρ·|θⱼ|), where ρ is `l1_ratio`.

    l1_ratio: 1 is the lasso, and 0 is ridge. A list or "auto" is searched.
    factors: one for each feature, or a dict by column. 0 leaves a coefficient unpenalised.
    """

    l1_ratio: Any = 0.5
    factors: Any = None

    def __post_init__(self) -> None:
        if not self.ratios or not all(
            isinstance(ratio, Real) and 0 <= float(ratio) <= 1 for ratio in self.ratios
        ):
            raise RidgekitError(
                f"l1_ratio must lie from 0 to 1, or be a list or 'auto', not {self.l1_ratio!r}"
            )

    @property
    def ratios(self) -> list[Any]:
        searched = isinstance(self.l1_ratio, str) and self.l1_ratio == "auto"
        return list(SEARCHED_RATIOS if searched else choices(self.l1_ratio))
