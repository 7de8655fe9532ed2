"""A fit that judged only a sample of its rows still gives every row's held-out scores, when asked."""

from collections.abc import Callable
from dataclasses import replace

from ridgekit.data.dataset import Dataset
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.linalg.backend import Floats
from ridgekit.linalg.memory import Budget
from ridgekit.model.deferred import Deferred
from ridgekit.model.model import Model
from ridgekit.tuning.footprint import PER_TARGET
from ridgekit.tuning.settings import Settings


def with_all_rows_later(
    fit: Callable[[Settings, Dataset], Model], settings: Settings, dataset: Dataset, model: Model
) -> Model:
    if not isinstance(source := dataset.source, ClassSource):
        return model
    # The copy leaves the resident sample behind.
    source, X = replace(source), source.numbered.block.X
    dataset, checksum = replace(dataset, source=source), float(X.sum())
    alpha = float(model.predictor.leader.alpha[0])
    settings = replace(settings, alpha=alpha, progress=None, announce=None)

    def predictions() -> Floats | None:
        """None if they are too large, or if the user has since changed X in place."""
        fits = Budget.parse(settings.memory).allows(8 * PER_TARGET * source.count * source.target.count)
        if not fits or abs(float(X.sum()) - checksum) > 1e-6 * (abs(checksum) + source.count):
            return None
        return fit(settings, replace(dataset, source=source.in_full())).record.predictions

    validation = f"{model.record.validation}, on a sample of {len(source.sampled):,} rows"
    return replace(
        model, record=replace(model.record, validation=validation, later_predictions=Deferred(predictions))
    )
