"""Rare levels live on only as cells of an exact kernel's centres, which are the training rows anyway."""

from collections.abc import Callable
from dataclasses import replace

from ridgekit.bases.specs import Kernel
from ridgekit.data.dataset import Dataset
from ridgekit.data.loading import Loading, with_dataset
from ridgekit.data.rows import Inputs
from ridgekit.model.model import Model
from ridgekit.model.privacy import holds_every_row
from ridgekit.tuning.default import recipe_for
from ridgekit.tuning.routes.kernel_routes import EXACT_ROWS, LOGISTIC_ROWS
from ridgekit.tuning.settings import Settings


def with_rare_levels_if_held(
    settings: Settings, inputs: Inputs, loading: Loading, fitted: Callable[[Dataset], Model]
) -> Model:
    """A model that was given rare levels, and turns out not to hold its rows, is fitted again without."""

    def if_allowed(dataset: Dataset) -> Model | None:
        model = fitted(dataset)
        return None if dataset.has_rare_levels and not holds_every_row(model) else model

    if _may_hold_rows(settings):
        hopeful = replace(loading, most_centres={"regression": EXACT_ROWS, "classification": LOGISTIC_ROWS})
        if (model := with_dataset(inputs, hopeful, if_allowed)) is not None:
            return model
    return with_dataset(inputs, loading, fitted)


def _may_hold_rows(settings: Settings) -> bool:
    skips_kernels = not settings.bases() and (settings.effort == "quick" or settings.monotone)
    has_kernel = any(isinstance(basis, Kernel) for basis in recipe_for(settings).bases)
    return has_kernel and not (skips_kernels or settings.private)
