"""From settings and inputs to a model."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from ridgekit.data.dataset import Dataset
from ridgekit.data.loading import Loading, with_dataset
from ridgekit.data.rows import Inputs
from ridgekit.data.target_gaps import by_pattern
from ridgekit.data.targets import Task
from ridgekit.linalg.backend import free_device_bytes, is_tensor, on_gpu, without_autocast
from ridgekit.linalg.memory import SHARE_OF_FREE, Budget
from ridgekit.linalg.threads import using_threads
from ridgekit.model.model import Model
from ridgekit.tuning.default import recipe_for
from ridgekit.tuning.footprint import needs_parts
from ridgekit.tuning.joining import joined_models
from ridgekit.tuning.later import with_later_test
from ridgekit.tuning.losses import chosen_loss
from ridgekit.tuning.noise_scale import run_with_scale
from ridgekit.tuning.plan import planned
from ridgekit.tuning.result import assembled
from ridgekit.tuning.spec import Spec
from ridgekit.tuning.training import Training


def fit(spec: Spec, inputs: Inputs, task: Task | None) -> Model:
    """With no task given, the target decides."""
    budget = Budget.parse(spec.memory)
    too_large = partial(needs_parts, spec, recipe_for(spec).bases, budget)
    loading = Loading(task, budget, too_large, spec.class_weight, spec.device, spec.seed())
    with using_threads(spec.threads()), without_autocast():
        return with_dataset(inputs, loading, partial(_fitted, spec, seed=loading.seed))


def _fitted(spec: Spec, dataset: Dataset, seed: int) -> Model:
    if isinstance(spec.cv, Iterator):
        # The splits may be wanted more than once.
        spec = replace(spec, cv=list(spec.cv))
    if dataset.has_target_gaps:
        parts = [
            (places, _fitted(spec.of_targets(dataset.target.labels, places), some, seed))
            for places, some in by_pattern(dataset)
        ]
        return joined_models(dataset.target, dataset.source.count, parts)
    recipe, loss = recipe_for(spec, dataset), chosen_loss(spec.loss, dataset)
    training = Training.of(spec, dataset, recipe.bases, loss, _budget(spec, dataset), seed)
    on_torch = spec.device or (dataset.in_memory and is_tensor(training.block.X))
    # torch runs threads of its own.
    with using_threads(1) if on_torch else nullcontext():
        plan = planned(training, recipe)
        if spec.announce is not None:
            spec.announce(str(plan))
        plan, selection = run_with_scale(plan) if loss.lacks_scale else (plan, plan.run())
        return with_later_test(plan.training, plan.recipe, assembled(plan.training, selection, plan.unknown))


def _budget(spec: Spec, dataset: Dataset) -> Budget:
    if spec.memory is None and dataset.in_memory and on_gpu(X := dataset.source.resident.block.X):
        return Budget(int(SHARE_OF_FREE * free_device_bytes(X)))
    return Budget.parse(spec.memory)
