"""From settings and inputs to a model."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from ridgekit.data.dataset import Dataset
from ridgekit.data.loading import EncodedSize, Loading, with_dataset
from ridgekit.data.rows import Inputs
from ridgekit.data.target_gaps import by_pattern
from ridgekit.data.targets import Task
from ridgekit.diagnostics.class_threshold import check_threshold
from ridgekit.linalg.backend import free_device_bytes, is_tensor, on_gpu, to_device, without_autocast
from ridgekit.linalg.memory import SHARE_OF_FREE, Budget
from ridgekit.linalg.threads import using_threads
from ridgekit.model.model import Model
from ridgekit.tuning.default import recipe_for
from ridgekit.tuning.final_model import assembled
from ridgekit.tuning.footprint import may_sample_classes, needs_parts
from ridgekit.tuning.joined_targets import joined_models
from ridgekit.tuning.later_dates import with_later_test
from ridgekit.tuning.loss_choice import chosen_loss
from ridgekit.tuning.noise_scale import run_with_scale
from ridgekit.tuning.offset_fit import check_offset
from ridgekit.tuning.plan import planned
from ridgekit.tuning.sampled_classes import with_all_rows_later
from ridgekit.tuning.settings import Settings
from ridgekit.tuning.standard_errors import with_inference
from ridgekit.tuning.training import Training


def fit(settings: Settings, inputs: Inputs, task: Task | None) -> Model:
    """With no task given, the target decides."""
    if isinstance(settings.cv, Iterator):
        # The splits may be wanted more than once.
        settings = replace(settings, cv=list(settings.cv))
    budget = Budget.parse(settings.memory)
    bases, card = recipe_for(settings).bases, _card_budget(settings)

    def too_large(size: EncodedSize) -> bool:
        # A card holds a copy of the encoded rows, unless they are sparse.
        is_dense = size.dense_columns == size.columns
        if card and is_dense and needs_parts(settings, bases, card, replace(size, made=size.columns)):
            return True
        return needs_parts(settings, bases, budget, size)

    loading = Loading(
        task, budget, too_large, settings.class_weight, settings.device, settings.seed(), settings.private
    )
    loading = replace(loading, may_sample_classes=may_sample_classes(settings, bases))
    with using_threads(settings.threads()), without_autocast():
        return with_dataset(inputs, loading, partial(_fitted, settings, seed=loading.seed))


def _fitted(settings: Settings, dataset: Dataset, seed: int) -> Model:
    check_threshold(settings.threshold, dataset.target)
    if dataset.has_target_gaps:
        parts = [
            (places, _fitted(settings.of_targets(dataset.target.labels, places), some, seed))
            for places, some in by_pattern(dataset)
        ]
        return joined_models(dataset.target, dataset.source.count, parts)
    loss = chosen_loss(settings.loss, dataset)
    check_offset(settings, dataset, loss)
    recipe = recipe_for(settings, dataset, loss)
    training = Training.of(settings, dataset, recipe.bases, loss, _budget(settings, dataset), seed)
    on_torch = settings.device or (dataset.is_held and is_tensor(training.block.X))
    # torch runs threads of its own.
    with using_threads(1) if on_torch else nullcontext():
        plan = planned(training, recipe)
        if settings.announce is not None:
            settings.announce(str(plan))
        plan, selection = run_with_scale(plan) if loss.lacks_scale else (plan, plan.run())
        model = with_inference(plan.training, assembled(plan.training, selection, plan.unknown))
        model = with_all_rows_later(partial(_fitted, seed=seed), settings, dataset, model)
        return with_later_test(plan.training, plan.recipe, model)


def _budget(settings: Settings, dataset: Dataset) -> Budget:
    if settings.memory is None and dataset.is_held and on_gpu(X := dataset.source.resident.block.X):
        return Budget(int(SHARE_OF_FREE * free_device_bytes(X)))
    host, card = Budget.parse(settings.memory), None if dataset.in_memory else _card_budget(settings)
    return card if card and card.bytes < host.bytes else host


def _card_budget(settings: Settings) -> Budget | None:
    if settings.device is None or not on_gpu(probe := to_device([], settings.device)):
        return None
    return Budget.parse(settings.memory or int(SHARE_OF_FREE * free_device_bytes(probe)))
