"""Whether a fit has room to hold all of a table's rows encoded, with what it computes for each."""

from collections.abc import Mapping
from numbers import Integral

from ridgekit.bases.specs import Kernel, Linear, Named, choices
from ridgekit.data.loading import USUALLY_SAMPLED, EncodedSize
from ridgekit.linalg.memory import TRIVIAL_BYTES, Budget
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.tuning.training import MANY_TARGETS

# Numbers held for each row, as measured: for each column of the target, and besides.
PER_TARGET, PER_TARGET_WITH_CURVES, PER_ROW = 4, 16, 12
# The searches for widths and for copied rows each work on a copy of the columns, or of a sample.
COPIES_FOR_KERNELS, MOST_ROWS_COPIED = 4, 100_000
# The solver's matrices and blocks need the rest.
SHARE_FOR_ROWS = 0.7


def may_sample_classes(settings: Settings, bases: tuple[Named, ...]) -> bool:
    """Whether only α and the calibration are learnt from held-out predictions, so that a sample will do."""
    plain = settings.scorer is None and not (
        settings.is_iterative or settings.is_banded or settings.alpha_per_target
    )
    by_minimum = not (is_word(settings.alpha, "1se") or isinstance(settings.alpha, Mapping))
    squared = bases == (Linear(),) and is_word(settings.loss, "squared")
    return squared and plain and by_minimum and is_word(settings.cv, "auto")


def needs_parts(settings: Settings, bases: tuple[Named, ...], budget: Budget, size: EncodedSize) -> bool:
    # Very many targets are fitted in batches instead.
    if size.rows <= USUALLY_SAMPLED or (size.targets >= MANY_TARGETS and not size.classes):
        return False
    linear = bases == (Linear(),)
    numbers = size.made + size.targets * (PER_TARGET if linear else PER_TARGET_WITH_CURVES) + PER_ROW
    if settings.is_iterative or not is_word(settings.loss, "squared"):
        numbers += 2 * size.dense_columns + PER_TARGET_WITH_CURVES * size.targets
    kernels = any(isinstance(basis, Kernel) for basis in bases)
    copied = kernels * COPIES_FOR_KERNELS * min(size.rows, MOST_ROWS_COPIED) * size.dense_columns
    whole = 8 * (size.rows * numbers + copied)
    need = (whole + size.summary_bytes / 2) / SHARE_FOR_ROWS
    if whole < max(size.summary_bytes, TRIVIAL_BYTES) or budget.allows(need):
        return False
    exact = any(isinstance(basis, Kernel) and "rows" in choices(basis.centers) for basis in bases)
    return budget.allows(size.summary_bytes) and isinstance(settings.cv, str | Integral) and not exact
